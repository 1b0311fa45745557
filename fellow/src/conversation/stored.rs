//! Where a conversation is stored, and the way to the stored format.

use std::sync::Arc;

use super::{
    inbox::enter_items,
    letter::{Holder, Letter},
};
use crate::{
    error::Error,
    journal::{Journal, Record},
    store::{InboxItem, Store},
};

pub(super) struct Stored {
    pub(super) store: Arc<dyn Store>,
    pub(super) id: String,
    pub(super) format: Format,
}

/// The fns that read and write what a store holds.
///
/// A run calls them through these pointers, and never by name. So the linker can leave serde's code
/// for the format out of a program that opens no stored conversation.
pub(super) struct Format {
    pub(super) line: fn(&Record) -> Result<String, Error>,
    pub(super) record: fn(&str) -> Result<Record, String>,
    pub(super) journal: fn(&str, Vec<String>) -> Result<Journal, Error>,
    pub(super) catch_up: fn(&mut Journal, &str, Vec<String>) -> Result<bool, Error>,
    pub(super) letter: fn(&InboxItem) -> Result<Letter, Error>,
    pub(super) enter_items: fn(&mut Journal, &[InboxItem], Holder) -> Result<(), Error>,
}

impl Stored {
    pub(super) fn new(store: Arc<dyn Store>, id: String) -> Self {
        let format = Format {
            line: Record::to_line,
            record: Record::from_line,
            journal: Journal::load,
            catch_up: Journal::catch_up,
            letter: Letter::from_item,
            enter_items,
        };
        Self { store, id, format }
    }
}
