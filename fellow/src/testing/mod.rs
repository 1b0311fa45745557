//! Helps to test a program that uses Fellow, with no model and no network.

mod difference;
mod replay;
mod resumable;
mod scripted;
mod store;

pub use replay::{Recorder, Replay};
pub use resumable::check_resumable;
pub use scripted::{ScriptedClient, SentRequest};
pub use store::check_store;
