//! What the codecs share: how a body is put together, and what providers demand of its parts.

mod body;
mod content;
mod fields;
mod finish;
mod media;
mod names;
mod schema;
mod truncation;

pub(super) use body::{Round, Turns, dialect_hash, push_item, push_json, push_value, write_body};
pub(super) use content::{
    CONTINUE, NO_OUTPUT, NO_REPLY, split_at_count, split_instructions, with_room_for,
};
pub(super) use fields::{check_temperature, push_fields, settings_for};
pub(super) use finish::{MISSING_REASON, finished};
pub(super) use media::{PDF, cannot_take, media_type_of};
pub(super) use names::{IdForm, command_named_by_gemini, name_for_gemini};
pub(super) use schema::{SchemaForm, adapt_schema};
pub(super) use truncation::{OLLAMA_PORT, check_nothing_was_dropped};
