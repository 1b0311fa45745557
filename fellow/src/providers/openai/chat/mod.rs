//! The model's own messages in Chat Completions.
//!
//! The opaque data of a reply is an object with any of `reasoning_content`, `reasoning`,
//! `reasoning_details` and `extra_content` as they came, `thinking` (the text of such content
//! parts), `think` (the block in those tags with which the content began) and `calls` (each call's
//! `extra_content`). What is damaged is left out.

mod decode;
mod encode;

pub(in crate::providers) use decode::ChatDecoder;
pub(super) use encode::push_reply;
