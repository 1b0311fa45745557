//! The model's own messages in Responses.
//!
//! The opaque data of a reply is the list of its output items: reasoning items and those of the
//! server's own tools as they came,
//! `{"type": "message", "id", "phase", "bytes"}` for the next so many bytes of the text, and
//! `{"type": "function_call", "id"}` for the next call. What is damaged is left out.

mod decode;
mod encode;

pub(in crate::providers) use decode::ResponsesDecoder;
pub(super) use encode::push_reply;
