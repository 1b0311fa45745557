//! Helps to test a program that uses Fellow. Only a rehearsal needs a model.
//!
//! | To | Use |
//! | --- | --- |
//! | run an agent on replies that you write | [`ScriptedClient`] |
//! | record a real model once, and play it back | [`Recorder`] and [`Replay`] |
//! | see what a new prompt or model would do in recorded conversations | [`Rehearsal`] |
//! | check that a resumable command survives a crash | [`check_resumable`] |
//! | check a store of your own | [`check_store`] |
//!
//! ```
//! use fellow::{Agent, command, commands, testing::ScriptedClient};
//!
//! /// Doubles a number.
//! #[command(read_only)]
//! fn double(#[arg] number: u8) -> u16 {
//!     u16::from(number) * 2
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
//! let client = ScriptedClient::new().call("double", r#"{"number": 21}"#).text("It is 42.");
//! let agent = Agent::builder(client.clone()).commands(commands![double]).build()?;
//! agent.run("What is twice 21?").await?;
//! assert_eq!(client.requests()[1].last_text(), "42");
//! # Ok(()) }
//! ```

mod difference;
mod rehearsal;
mod replay;
mod resumable;
mod scripted;
mod store;

pub use rehearsal::{EffectChange, Rehearsal, RehearsalReport, RehearsedTurn};
pub use replay::{Recorder, Replay};
pub use resumable::check_resumable;
pub use scripted::{ScriptedClient, SentRequest};
pub use store::check_store;
