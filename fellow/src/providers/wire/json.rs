//! Writes JSON straight into a body.

use serde::Serialize;

/// Adds encoded values to the list that is open.
pub(crate) fn push_item(list: &mut Vec<u8>, item: &[u8]) {
    if !list.ends_with(b"[") {
        list.push(b',');
    }
    list.extend_from_slice(item);
}

/// Adds a value to the list that is open.
pub(crate) fn push_value(list: &mut Vec<u8>, value: &impl Serialize) {
    push_item(list, b"");
    push_json(list, value);
}

pub(crate) fn push_json(bytes: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(bytes, value).expect("texts and JSON values always serialize");
}

/// Writes turns that each hold a list, and joins those of one kind that follow each other.
pub(crate) struct Turns<'a, Kind> {
    body: &'a mut Vec<u8>,
    open: Option<Kind>,
}

impl<'a, Kind: PartialEq> Turns<'a, Kind> {
    pub(crate) fn new(body: &'a mut Vec<u8>) -> Self {
        Self { body, open: None }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_none()
    }

    /// The body, at the end of the list of a turn of this kind. `opening` starts a new one.
    pub(crate) fn list_of(&mut self, kind: Kind, opening: &str) -> &mut Vec<u8> {
        if self.open.as_ref() != Some(&kind) {
            self.close();
            push_item(self.body, opening.as_bytes());
            self.open = Some(kind);
        }
        self.body
    }

    pub(crate) fn close(&mut self) {
        if self.open.take().is_some() {
            self.body.extend_from_slice(b"]}");
        }
    }
}

/// Adds a field, which starts with a comma, to the object that ends just before `end`.
pub(crate) fn insert_field(bytes: &mut Vec<u8>, end: usize, field: &[u8]) {
    bytes.splice(end - 1..end - 1, field.iter().copied());
}
