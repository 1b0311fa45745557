//! What the readers of both protocols do.

use crate::reply::{Failure, Listener, Reply};

/// Builds a reply in one protocol.
pub trait Assembler: Default {
    /// Whether an event with this name belongs to the protocol.
    fn knows_event(name: &str, data: &str) -> bool;

    /// Reads a reply that came as one JSON document.
    fn whole(self, json: &str, listener: &Listener<'_>) -> Result<Reply, Failure>;

    /// Takes the data of one event, and gives the reply if that was the last.
    fn event(&mut self, json: &str, listener: &Listener<'_>) -> Result<Option<Reply>, Failure>;

    /// Ends a stream in which no event was marked as the last.
    fn end(self, saw_done: bool) -> Result<Reply, Failure>;
}
