//! Sorts the pieces of Chat tool calls into calls, whatever the server makes of `index` and `id`.

use std::collections::BTreeMap;

use serde_json::Value;

/// One entry of `tool_calls`.
pub struct Piece<'a> {
    /// Which call the server says that it belongs to.
    pub index: Option<i64>,
    /// The call's id.
    pub id: Option<&'a str>,
    /// The tool's name, or a piece of it.
    pub name: &'a str,
    /// A piece of the arguments.
    pub arguments: &'a str,
    /// What the server wants back with the call.
    pub extra_content: Option<Value>,
}

impl Piece<'_> {
    fn id(&self) -> &str {
        self.id.unwrap_or_default()
    }

    /// Whether it says nothing at all.
    pub fn is_blank(&self) -> bool {
        [self.id(), self.name, self.arguments] == [""; 3] && self.extra_content.is_none()
    }
}

/// The calls of one reply, as far as they have arrived.
#[derive(Default)]
pub struct Calls {
    calls: Vec<StreamedCall>,
    by_index: BTreeMap<i64, usize>,
    by_id: BTreeMap<String, usize>,
}

/// A call exactly as it came. Any text may be empty.
#[derive(Default)]
pub struct StreamedCall {
    /// Which call of the reply this is.
    pub position: usize,
    /// The id that its result must carry.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments, which need not be JSON.
    pub arguments: String,
    /// What the server wants back with the call, or null.
    pub extra_content: Value,
    nesting: Nesting,
}

impl Calls {
    /// Adds a piece to the call that it continues, or else starts a call with it, and gives that
    /// call. A piece that only repeats a whole call gives `None`.
    pub fn add(&mut self, piece: Piece<'_>) -> Option<&StreamedCall> {
        let position = match piece.index {
            Some(index) => self.by_index.get(&index).copied(),
            None => self
                .by_id
                .get(piece.id())
                .copied()
                .or(self.calls.len().checked_sub(1)),
        };
        match position {
            Some(position) if self.calls[position].is_repeated_by(&piece) => None,
            Some(position) if self.calls[position].is_continued_by(&piece) => {
                Some(self.calls[position].extend(piece))
            }
            _ => Some(self.start(piece)),
        }
    }

    /// Starts a call with this piece.
    pub fn start(&mut self, piece: Piece<'_>) -> &StreamedCall {
        let position = self.calls.len();
        if let Some(index) = piece.index {
            self.by_index.insert(index, position);
        } else if !piece.id().is_empty() {
            self.by_id.insert(piece.id().to_owned(), position);
        }
        let call = StreamedCall {
            position,
            ..StreamedCall::default()
        };
        self.calls.push_mut(call).extend(piece)
    }

    /// The calls, in the model's order.
    pub fn finish(self) -> Vec<StreamedCall> {
        self.calls
    }
}

impl StreamedCall {
    fn is_repeated_by(&mut self, piece: &Piece<'_>) -> bool {
        !self.id.is_empty()
            && (piece.id(), piece.name, piece.arguments) == (&self.id, &self.name, &self.arguments)
            && self.nesting.is_closed(&self.arguments)
    }

    fn is_continued_by(&mut self, piece: &Piece<'_>) -> bool {
        if piece.name.is_empty() || self.name.is_empty() {
            true
        } else if !self.id.is_empty() && !piece.id().is_empty() && piece.id() != self.id {
            false
        } else if piece.name == self.name {
            piece.arguments.is_empty() || !self.nesting.is_closed(&self.arguments)
        } else {
            // The name itself is coming in pieces.
            piece.id.is_none() && self.arguments.is_empty()
        }
    }

    fn extend(&mut self, piece: Piece<'_>) -> &Self {
        if self.id.is_empty() {
            self.id.push_str(piece.id());
        }
        if self.name != piece.name {
            self.name.push_str(piece.name);
        }
        self.arguments.push_str(piece.arguments);
        if let Some(extra_content) = piece.extra_content {
            self.extra_content = extra_content;
        }
        self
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
