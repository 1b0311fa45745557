//! Sorts the pieces of Chat tool calls into calls, whatever the server makes of `index` and `id`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::reply::{Listener, ReplyCall};

pub(super) struct Piece<'a> {
    pub(super) index: Option<i64>,
    pub(super) id: Option<&'a str>,
    pub(super) name: &'a str,
    pub(super) arguments: &'a str,
    pub(super) extra_content: Option<Value>,
}

impl Piece<'_> {
    fn id(&self) -> &str {
        self.id.unwrap_or_default()
    }

    pub(super) fn is_blank(&self) -> bool {
        [self.id(), self.name, self.arguments] == [""; 3] && self.extra_content.is_none()
    }
}

#[derive(Debug, Default)]
pub(super) struct Calls {
    drafts: Vec<Draft>,
    by_index: BTreeMap<i64, usize>,
    by_id: BTreeMap<String, usize>,
}

#[derive(Debug, Default)]
struct Draft {
    call: ReplyCall,
    extra_content: Value,
    nesting: Nesting,
}

impl Calls {
    /// Adds a piece to the call that it continues, or else starts a call with it.
    pub(super) fn add(&mut self, piece: Piece<'_>, listener: &Listener<'_>) {
        let position = match piece.index {
            Some(index) => self.by_index.get(&index).copied(),
            None => self
                .by_id
                .get(piece.id())
                .copied()
                .or(self.drafts.len().checked_sub(1)),
        };
        let Some(position) = position else {
            return self.start(piece, listener);
        };
        let draft = &mut self.drafts[position];
        if draft.is_repeated_by(&piece) {
            return;
        }
        if draft.is_continued_by(&piece) {
            draft.extend(piece, position, listener)
        } else {
            self.start(piece, listener)
        }
    }

    pub(super) fn start(&mut self, piece: Piece<'_>, listener: &Listener<'_>) {
        let position = self.drafts.len();
        if let Some(index) = piece.index {
            self.by_index.insert(index, position);
        } else if !piece.id().is_empty() {
            self.by_id.insert(piece.id().to_owned(), position);
        }
        self.drafts
            .push_mut(Draft::default())
            .extend(piece, position, listener);
    }

    /// The calls, and the `extra_content` of each, which is null if it had none.
    pub(super) fn finish(self) -> (Vec<ReplyCall>, Vec<Value>) {
        self.drafts
            .into_iter()
            .map(|draft| (draft.call, draft.extra_content))
            .unzip()
    }
}

impl Draft {
    fn is_repeated_by(&mut self, piece: &Piece<'_>) -> bool {
        let ReplyCall {
            id,
            name,
            arguments,
        } = &self.call;
        !id.is_empty()
            && (piece.id(), piece.name, piece.arguments) == (id, name, arguments)
            && self.nesting.is_closed(arguments)
    }

    fn is_continued_by(&mut self, piece: &Piece<'_>) -> bool {
        let ReplyCall {
            id,
            name,
            arguments,
        } = &self.call;
        if piece.name.is_empty() || name.is_empty() {
            true
        } else if !id.is_empty() && !piece.id().is_empty() && piece.id() != id {
            false
        } else if piece.name == name {
            piece.arguments.is_empty() || !self.nesting.is_closed(arguments)
        } else {
            // The name itself is coming in pieces.
            piece.id.is_none() && arguments.is_empty()
        }
    }

    fn extend(&mut self, piece: Piece<'_>, position: usize, listener: &Listener<'_>) {
        if self.call.id.is_empty() {
            self.call.id.push_str(piece.id());
        }
        if self.call.name != piece.name {
            self.call.name.push_str(piece.name);
        }
        self.call.arguments.push_str(piece.arguments);
        if let Some(extra_content) = piece.extra_content {
            self.extra_content = extra_content;
        }
        listener(self.call.delta(position, piece.arguments));
    }
}

/// Tells whether a growing JSON text has closed its brackets, and reads each byte once.
#[derive(Debug, Default)]
struct Nesting {
    scanned: usize,
    depth: usize,
    opened: bool,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    fn is_closed(&mut self, json: &str) -> bool {
        for byte in json.bytes().skip(self.scanned) {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => {
                    self.depth += 1;
                    self.opened = true;
                }
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        self.scanned = json.len();
        self.opened && self.depth == 0
    }
}
