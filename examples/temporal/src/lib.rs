//! Lets [Temporal](https://temporal.io) decide when and where a [`fellow::Worker`] takes a conversation
//! up. All else stays in the conversation's journal, so the same agent runs with or without it.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use fellow::{Agent, Conversation, Store, Worker};
//! use fellow_temporal::Temporal;
//!
//! async fn serve(client: temporalio_client::Client, store: impl Store + Clone, agent: Agent) -> Result<(), fellow::Error> {
//!     let temporal = Temporal::new(client, "billing");
//!
//!     // In any process. Whatever is sent through this store wakes the conversation's workflow.
//!     let chat = Conversation::open(temporal.store(store.clone()), "ada").await?;
//!     chat.push("Refund order 7.").await?;
//!
//!     // In each worker's process, in place of `spawn` and `drain`.
//!     let worker = Worker::new(store, move |chat| agent.resume(chat));
//!     temporal.work(worker, std::future::pending::<()>(), Duration::from_secs(25)).await
//! }
//! ```

mod activity;
mod store;
mod temporal;
mod workflow;

pub use store::TemporalStore;
pub use temporal::Temporal;
