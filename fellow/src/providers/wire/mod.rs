//! What the protocols share: how a body is put together, and what providers demand of its parts.

mod body;
mod content;
mod fields;
mod finish;
mod json;
mod media;
mod names;
mod string;
mod truncation;

pub(super) use body::{Body, BodyWriter, Round};
pub(super) use content::{CONTINUE, NO_OUTPUT, NO_REPLY, split_at_count};
pub(super) use fields::{Fields, check_temperature, nearest_effort, settings_for};
pub(super) use finish::{MISSING_REASON, finished};
pub(super) use json::{Turns, insert_field, push_item, push_json, push_value};
pub(super) use media::{PDF, cannot_take, media_type_of};
pub(super) use names::{IdForm, command_named_by_gemini, name_for_gemini};
pub(super) use string::push_string;
pub(super) use truncation::{OLLAMA_PORT, check_nothing_was_dropped};
