//! The JSON of OpenAI's wire protocols, for the `fellow` crate. Depend on `fellow` instead: nothing
//! here is stable.
//!
//! It has the types of [Chat Completions](chat) and of [Responses](responses), the assembly of
//! streamed [`Calls`], and the rules of [strict mode](strict_form). It does no I/O.
#![allow(
    missing_debug_implementations,
    reason = "the types hold what a server sent, which is never logged"
)]

mod calls;
pub mod chat;
mod json;
pub mod responses;
mod strict;
mod usage;

pub use calls::{Calls, Piece, StreamedCall};
pub use json::{Content, Text, Voice, arguments, text};
pub use strict::strict_form;
pub use usage::{Counts, dollars_at_venice};
