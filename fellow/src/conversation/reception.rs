//! Where letters reach a run, whether they come from its inbox or from its own process.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::{
    letter::{Content, Holder, Letter},
    prompt::check_prompt,
};
use crate::{error::Error, journal::Writer, message::Message, sync::lock};

pub(crate) struct Reception {
    pub(crate) writer: Arc<Writer>,
    /// Cancelled when the run is to end now.
    pub(crate) cancel: CancellationToken,
    /// Cancelled when the run is to end after the calls under way.
    pub(crate) stop: CancellationToken,
    /// Cancelled, after `stop`, when it is not to wait for the rest of a reply either.
    pub(crate) cut: CancellationToken,
    desk: Mutex<Desk>,
}

#[derive(Default)]
struct Desk {
    hours: Hours,
    arrivals: Arrivals,
    /// Who asked last that the run should end. A worker's wish does not replace the host's.
    ended_by: Option<EndedBy>,
    has_new_message: bool,
}

enum Hours {
    /// The run does not hold its conversation yet, and has been steered with these messages.
    Early(Vec<Message>),
    Open,
    Closed,
}

impl Default for Hours {
    fn default() -> Self {
        Self::Early(Vec::new())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EndedBy {
    Host,
    Drain,
}

/// How many letters a run has taken in.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Arrivals {
    all: u64,
    /// The decisions and signals, which may let a held call go on.
    pub(crate) answers: u64,
}

impl Reception {
    pub(crate) fn new(writer: Arc<Writer>) -> Arc<Self> {
        Arc::new(Self {
            writer,
            cancel: CancellationToken::new(),
            stop: CancellationToken::new(),
            cut: CancellationToken::new(),
            desk: Mutex::default(),
        })
    }

    /// Enters a letter, which may be this item of the inbox. `None` if the run takes none just now.
    pub(super) fn receive(&self, letter: &Letter, item: Option<&str>) -> Option<Result<(), Error>> {
        let mut desk = lock(&self.desk);
        if !matches!(desk.hours, Hours::Open) || self.writer.check().is_err() {
            return None;
        }
        Some(self.enter(&mut desk, letter, item))
    }

    fn enter(&self, desk: &mut Desk, letter: &Letter, item: Option<&str>) -> Result<(), Error> {
        // A start looks at the token under this lock, so none is added after a cancellation.
        let mut writing = self.writer.lock();
        let entries = letter.entries(writing.facts(), Holder::Run);
        let is_news = entries.as_ref().is_ok_and(|entries| !entries.is_empty());
        writing.add_from_host(entries, item)?;
        if !is_news {
            return Ok(());
        }
        desk.arrivals.all += 1;
        match letter.content {
            Content::Prompt { .. } | Content::Reminder(_) => {
                desk.has_new_message = true;
            }
            Content::Verdict(_) | Content::Signal(_) => desk.arrivals.answers += 1,
            Content::Metadata { .. } => {}
            Content::Stop => {
                desk.note_end_by_the_host();
                self.stop.cancel();
                self.cut.cancel();
            }
            Content::Cancel => {
                desk.note_end_by_the_host();
                // What comes after it is for whoever holds the conversation next.
                desk.hours = Hours::Closed;
                self.cancel.cancel();
            }
        }
        Ok(())
    }

    /// Enters a letter from this process, for a store that has no inbox. Says whether it has.
    #[cfg(feature = "ui")]
    pub(crate) async fn deliver(&self, content: Content) -> Result<bool, Error> {
        let Some(received) = self.receive(&Letter::new(content), None) else {
            return Ok(false);
        };
        received?;
        self.writer.sync().await.map(|()| true)
    }

    /// Gives the message back if it cannot be recorded.
    pub(crate) fn steer(&self, message: Message) -> Option<Message> {
        if check_prompt(&message).is_err() {
            return Some(message);
        }
        if let Hours::Early(early) = &mut lock(&self.desk).hours {
            early.push(message);
            return None;
        }
        match self.receive(&steering(message.clone()), None) {
            Some(Ok(())) => None,
            _ => Some(message),
        }
    }

    /// Ends this run through one of its tokens, on the host's word.
    pub(crate) fn end(&self, token: &CancellationToken) {
        lock(&self.desk).note_end_by_the_host();
        token.cancel();
    }

    /// Ends this run through one of its tokens, and leaves its work to another worker.
    pub(crate) fn drain(&self, token: &CancellationToken) {
        lock(&self.desk).ended_by.get_or_insert(EndedBy::Drain);
        token.cancel();
    }

    pub(crate) fn is_drained(&self) -> bool {
        lock(&self.desk).ended_by == Some(EndedBy::Drain)
    }

    /// Whether a message has come in this run, and the host has not ended the run since.
    pub(crate) fn has_new_message(&self) -> bool {
        lock(&self.desk).has_new_message
    }

    pub(crate) fn arrivals(&self) -> Arrivals {
        lock(&self.desk).arrivals
    }

    pub(super) fn open(&self) -> Result<(), Error> {
        let mut desk = lock(&self.desk);
        if let Hours::Early(early) = std::mem::replace(&mut desk.hours, Hours::Open) {
            for message in early {
                self.enter(&mut desk, &steering(message), None)?;
            }
            desk.has_new_message &= desk.ended_by != Some(EndedBy::Host);
        }
        Ok(())
    }

    /// Takes no more letters, unless one has come that the run has not seen. Says whether it has closed.
    pub(crate) fn close_unless_more_than(&self, seen: Arrivals) -> bool {
        let mut desk = lock(&self.desk);
        let has_early = matches!(&desk.hours, Hours::Early(early) if !early.is_empty());
        if has_early || desk.arrivals != seen {
            return false;
        }
        desk.hours = Hours::Closed;
        true
    }

    /// Takes no more letters, and gives the steering messages that were never recorded.
    pub(crate) fn close(&self) -> Vec<Message> {
        match std::mem::replace(&mut lock(&self.desk).hours, Hours::Closed) {
            Hours::Early(early) => early,
            Hours::Open | Hours::Closed => Vec::new(),
        }
    }
}

impl Desk {
    fn note_end_by_the_host(&mut self) {
        self.ended_by = Some(EndedBy::Host);
        self.has_new_message = false;
    }
}

fn steering(message: Message) -> Letter {
    Letter::new(Content::Prompt { message, key: None })
}
