//! The loop: decide from the journal what is next, do it, append what happened.

mod attempt;
mod builder;
mod calls;
mod check;
mod compaction;
mod decide;
mod dispatch;
mod ending;
mod engine;
mod handle;
mod main_loop;
mod meter;
mod model;
mod on_demand;
mod options;
mod refused;
mod request;
mod run;
mod run_states;
mod settings;
mod spawned;
mod state;
mod stream;
mod sub_agent;
mod summary;
mod task;
mod typed;
mod unusable;

pub use builder::AgentBuilder;
pub use check::Blocked;
pub use handle::Agent;
pub use run::Run;
pub(crate) use settings::Settings;
pub use spawned::{RunControl, SpawnedRun};
pub(crate) use state::AgentState;
pub use stream::Events;
