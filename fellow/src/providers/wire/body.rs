//! Puts a request's body together, and takes over what the run's last body already holds.

use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use serde::Serialize;

use crate::{
    client::{LastBody, Request},
    error::Error,
    message::{Message, Role},
    sync::lock,
};

/// How many rounds at the end are written anew for each request. Claude's cache marks are in them.
const OPEN_ROUNDS: usize = 2;

/// A reply, with the results and prompts that follow it. What is before the first reply is a round
/// too. How a round is encoded does not depend on the others.
pub(crate) struct Round<'a> {
    pub(crate) messages: &'a [Message],
    pub(crate) is_first: bool,
    /// Whether this request or the one before it ends with this round.
    pub(crate) is_recent: bool,
    is_last: bool,
}

impl Round<'_> {
    /// Whether the request ends with a turn that another model left unfinished.
    pub(crate) fn ends_with_foreign_reply(&self, origin: &str) -> bool {
        let is_foreign =
            |message: &Message| message.has_opaque() && message.opaque(origin).is_none();
        self.is_last && self.messages.last().is_some_and(is_foreign)
    }
}

/// Writes `head`, which opens the list of messages, then each round, and then the rest of the body
/// after the list's closing bracket.
///
/// `dialect` is a hash of every setting that `write_round` depends on.
pub(crate) fn write_body(
    request: Request<'_>,
    messages: &[Message],
    dialect: u64,
    head: &[u8],
    write_round: impl Fn(&mut Vec<u8>, Round<'_>) -> Result<(), Error>,
    write_rest: impl FnOnce(&mut Vec<u8>),
) -> Result<Bytes, Error> {
    let last = request
        .scratch()
        .and_then(|scratch| lock(&scratch.last_body).take());
    let last = last.filter(|last| is_extended(last, dialect, head, messages));
    let is_taken_over = last.is_some();
    let (mut body, mut settled) = match last {
        Some(last) => (settled_start(last.bytes, last.settled_bytes), last.settled),
        None => (head.to_vec(), Vec::new()),
    };

    let rounds: Vec<_> = rounds(&messages[settled.len()..]).collect();
    let mut settled_bytes = body.len();
    for (index, &messages) in rounds.iter().enumerate() {
        let round = Round {
            messages,
            is_first: index == 0 && settled.is_empty(),
            is_recent: rounds.len() - index <= OPEN_ROUNDS,
            is_last: rounds.len() - index == 1,
        };
        let is_settled = !round.is_recent;
        write_round(&mut body, round)?;
        if !is_settled {
            continue;
        }
        settled.extend_from_slice(messages);
        settled_bytes = body.len();
        // This run will not ask for their bytes again. A later one that does keeps them.
        if is_taken_over {
            for message in messages {
                message.encodings().forget();
            }
        }
    }
    body.push(b']');
    write_rest(&mut body);
    body.push(b'}');

    let bytes = Bytes::from(body);
    if let Some(scratch) = request.scratch() {
        *lock(&scratch.last_body) = Some(LastBody {
            bytes: bytes.clone(),
            dialect,
            head_bytes: head.len(),
            settled,
            settled_bytes,
        });
    }
    Ok(bytes)
}

/// The start of the last body, with room for a rest that is somewhat longer than the last one.
fn settled_start(last: Bytes, settled_bytes: usize) -> Vec<u8> {
    let room = (last.len() - settled_bytes) * 3 / 2;
    // Unless the last request is still being sent, this copies nothing.
    let mut body = Vec::from(last);
    body.truncate(settled_bytes);
    // Doubling would leave a third of a waiting run's memory unused.
    if body.capacity() - body.len() < room {
        body.reserve_exact(room + body.len() / 8);
    }
    body
}

fn is_extended(last: &LastBody, dialect: u64, head: &[u8], messages: &[Message]) -> bool {
    let Some((old, new)) = messages.split_at_checked(last.settled.len()) else {
        return false;
    };
    let has_same_start = last.dialect == dialect
        && last.bytes[..last.head_bytes] == *head
        && old
            .iter()
            .zip(&last.settled)
            .all(|(now, then)| now.is_same_as(then));
    let has_open_rounds =
        new.first().is_some_and(is_reply) && rounds(new).nth(OPEN_ROUNDS - 1).is_some();
    has_same_start && (old.is_empty() || has_open_rounds)
}

fn rounds(messages: &[Message]) -> impl Iterator<Item = &[Message]> {
    messages.chunk_by(|before, next| {
        !(matches!(before.role(), Role::User | Role::Tool) && is_reply(next))
    })
}

/// Whether this is a message of the model that every protocol sends.
fn is_reply(message: &Message) -> bool {
    message.role() == Role::Assistant && !message.is_blank()
}

/// What an encoding that depends on `settings` is cached under.
pub(crate) fn dialect_hash(settings: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    settings.hash(&mut hasher);
    hasher.finish()
}

/// Adds encoded values to the list that is open.
pub(crate) fn push_item(list: &mut Vec<u8>, item: &[u8]) {
    if !list.is_empty() && !list.ends_with(b"[") {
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
