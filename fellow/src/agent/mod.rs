//! The loop: decide from the journal what is next, do it, append what happened.

mod builder;
mod calls;
mod compaction;
mod control;
mod decide;
mod dispatch;
mod driver;
mod engine;
mod handle;
mod main_loop;
mod model;
mod on_demand;
mod options;
mod refused;
mod request;
mod run;
mod settings;
mod spawned;
mod stream;
mod sub_agent;
mod summary;
mod task;
mod typed;
mod unusable;

pub use builder::AgentBuilder;
pub use handle::Agent;
pub use run::Run;
pub use spawned::{RunControl, SpawnedRun};
pub use stream::Events;
