//! Puts a request's body together, and takes over what the run's last body already holds.

use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::{fields::Fields, json::insert_field};
use crate::{
    client::CommandSpec,
    error::Error,
    message::{Message, Role},
    providers::{
        protocol::{Asked, Protocol},
        transport::Extras,
    },
    sync::lock,
};

/// Roughly what the keys of a message, or the fields after the list, add to a body.
const ROOM_FOR_KEYS: usize = 192;

/// The start of a body, up to a place in its list of messages.
#[derive(Clone, Default)]
pub(crate) struct Body {
    pub(crate) bytes: Vec<u8>,
    /// A hash of the content so far, if the protocol keeps one.
    pub(crate) digest: Option<u64>,
    /// Where the last two rounds want their cache marks. A mark moves on with each request, so
    /// the marks are put in last, and taken out again when the body is taken over.
    marks: [Option<usize>; 2],
}

impl Body {
    /// Asks for a cache mark in the object that ends just before `end`, for as long as this round
    /// is one of the last two.
    pub(crate) fn mark_round(&mut self, end: Option<usize>) {
        self.marks = [self.marks[1], end];
    }

    fn make_room_for(&mut self, messages: &[Message]) {
        let texts: usize = messages.iter().map(Message::size).sum();
        let room = texts + texts / 8 + (messages.len() + 1) * ROOM_FOR_KEYS;
        // Doubling would leave a third of a waiting run's memory unused.
        if self.bytes.capacity() - self.bytes.len() < room {
            self.bytes.reserve_exact(room + self.bytes.len() / 8);
        }
    }
}

/// A reply, with the results and prompts that follow it. What is before the first reply is a round
/// too. How a round is encoded does not depend on those after it.
pub(crate) struct Round<'a> {
    pub(crate) messages: &'a [Message],
    pub(crate) is_first: bool,
    /// Whether the request ends here, with a turn that another model left unfinished.
    pub(crate) ends_with_foreign_reply: bool,
}

/// Writes the bodies of one client in one protocol.
#[derive(Default)]
pub(crate) struct BodyWriter {
    /// What tells this writer's heads from those of other writers.
    identity: Arc<()>,
    /// The head that was written last. The next run most likely starts with the same.
    last_head: Mutex<Option<Arc<Head>>>,
}

/// Everything before the first message, with what it was made from.
struct Head {
    writer: Arc<()>,
    extras: Extras,
    instructions: Vec<Message>,
    commands: Vec<CommandSpec>,
    output: Option<CommandSpec>,
    body: Body,
}

/// A request as it was encoded, which a run keeps until its next one.
struct Encoded {
    head: Arc<Head>,
    messages: Vec<Message>,
    /// Its bytes are in `sent` meanwhile.
    body: Body,
    sent: Bytes,
    /// Where the list's closing bracket is in `sent`.
    list_end: usize,
}

impl BodyWriter {
    /// The body of a request, and its [digest](Body::digest).
    pub(in crate::providers) fn write(
        &self,
        protocol: &dyn Protocol,
        asked: &Asked<'_>,
    ) -> Result<(Bytes, Option<u64>), Error> {
        let scratch = asked.request.scratch();
        let last = scratch.and_then(|scratch| scratch.take::<Encoded>());
        let mut encoded = match last {
            Some(mut last) if self.fits(&last.head, asked) && last.is_start_of(asked.messages) => {
                last.reopen(protocol.cache_mark());
                last
            }
            _ => Encoded::new(self.head(protocol, asked)?),
        };
        encoded.extend(protocol, asked)?;
        let bytes = encoded.close(protocol, asked)?;
        let digest = encoded.body.digest;
        if let Some(scratch) = scratch {
            scratch.keep(encoded);
        }
        Ok((bytes, digest))
    }

    fn head(&self, protocol: &dyn Protocol, asked: &Asked<'_>) -> Result<Arc<Head>, Error> {
        let last = lock(&self.last_head).clone();
        if let Some(head) = last.filter(|head| self.fits(head, asked)) {
            return Ok(head);
        }
        let mut body = Body::default();
        protocol.write_head(&mut body, asked)?;
        let head = Arc::new(Head {
            writer: self.identity.clone(),
            extras: asked.extras,
            instructions: asked.instructions().cloned().collect(),
            commands: asked.request.commands().to_vec(),
            output: asked.output().cloned(),
            body,
        });
        if !asked.request.is_one_off() {
            *lock(&self.last_head) = Some(head.clone());
        }
        Ok(head)
    }

    fn fits(&self, head: &Head, asked: &Asked<'_>) -> bool {
        Arc::ptr_eq(&head.writer, &self.identity)
            && !asked.request.is_one_off()
            && head.extras == asked.extras
            && head.commands == asked.request.commands()
            && head.output.as_ref() == asked.output()
            && head.instructions.iter().eq(asked.instructions())
    }
}

impl Encoded {
    fn new(head: Arc<Head>) -> Box<Self> {
        Box::new(Self {
            body: head.body.clone(),
            head,
            messages: Vec::new(),
            sent: Bytes::new(),
            list_end: 0,
        })
    }

    /// Whether `messages` are these, and then only whole rounds.
    fn is_start_of(&self, messages: &[Message]) -> bool {
        let Some(new) = messages.strip_prefix(&*self.messages) else {
            return false;
        };
        match (self.messages.last(), new.first()) {
            (Some(before), Some(next)) => starts_round(before, next),
            _ => true,
        }
    }

    /// Takes the bytes back, without the cache marks and without what follows the last message.
    fn reopen(&mut self, mark: &[u8]) {
        // Unless the last request is still being sent, this copies nothing.
        let mut bytes = Vec::from(std::mem::take(&mut self.sent));
        bytes.truncate(self.list_end);
        for end in self.body.marks.into_iter().flatten() {
            bytes.drain(end - 1..end - 1 + mark.len());
        }
        self.body.bytes = bytes;
    }

    fn extend(&mut self, protocol: &dyn Protocol, asked: &Asked<'_>) -> Result<(), Error> {
        let is_foreign =
            |message: &Message| message.has_opaque() && message.opaque(asked.origin).is_none();
        let new = &asked.messages[self.messages.len()..];
        self.body.make_room_for(new);
        for messages in new.chunk_by(|before, next| !starts_round(before, next)) {
            let round = Round {
                messages,
                is_first: self.messages.is_empty(),
                // Only the last round can end with a reply.
                ends_with_foreign_reply: messages.last().is_some_and(is_foreign),
            };
            protocol.write_round(&mut self.body, round, asked)?;
            self.messages.extend_from_slice(messages);
        }
        Ok(())
    }

    fn close(&mut self, protocol: &dyn Protocol, asked: &Asked<'_>) -> Result<Bytes, Error> {
        let mut bytes = std::mem::take(&mut self.body.bytes);
        for end in self.body.marks.into_iter().rev().flatten() {
            insert_field(&mut bytes, end, protocol.cache_mark());
        }
        self.list_end = bytes.len();
        bytes.push(b']');
        let mut fields = Fields::new(&mut bytes, &asked.options.body_fields);
        protocol.write_fields(&mut fields, asked)?;
        fields.finish();
        bytes.push(b'}');
        self.sent = Bytes::from(bytes);
        Ok(self.sent.clone())
    }
}

/// A blank reply starts none, since some protocols do not send it.
fn starts_round(before: &Message, next: &Message) -> bool {
    before.role() != Role::Assistant && next.role() == Role::Assistant && !next.is_blank()
}
