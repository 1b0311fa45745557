//! Follows a conversation's recorded events, from any process.

use std::{
    collections::VecDeque,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_core::Stream;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};

use super::{derive::events_of, kinds::Event};
use crate::{
    conversation::{Conversation, Follower},
    error::Error,
    sync::until,
};

impl Conversation {
    /// The recorded events after this position, and then each new one, whichever process runs the
    /// conversation. Position 0 is the start. It holds no lease.
    ///
    /// Each event comes with its position. To reconnect, watch from the last one that you got.
    ///
    /// ```
    /// # use fellow::{Agent, Conversation, Event, testing::ScriptedClient};
    /// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
    /// # let agent = Agent::builder(ScriptedClient::new().text("Hello.")).build()?;
    /// let chat = Conversation::new();
    /// agent.run("Say hello.").conversation(&chat).spawn();
    ///
    /// let mut seen = chat.watch(0);
    /// while let Some(item) = seen.next().await {
    ///     match item? {
    ///         (position, Event::Replied { text, .. }) => println!("{position}: {text}"),
    ///         (_, Event::End { .. }) => break,
    ///         _ => {}
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub fn watch(&self, position: u64) -> Watch {
        let watcher = Watcher {
            conversation: self.clone(),
            stored: self.follower(),
            next_entry: 0,
            derived: VecDeque::new(),
            counted: 0,
            after: position,
        };
        let items = stream::try_unfold(watcher, |mut watcher| async move {
            Ok(Some((watcher.next().await?, watcher)))
        });
        Watch(Box::pin(items.fuse()))
    }

    /// The position of the last event that this handle knows of. Watch from here for only what
    /// comes after its [`history`](Self::history).
    pub fn position(&self) -> u64 {
        self.recorded_events().len() as u64
    }

    /// What [`Self::watch`] gives from the start, as far as this handle knows it.
    pub(crate) fn recorded_events(&self) -> Vec<Event> {
        let journal = self.journal();
        let stored = journal.entries[..journal.stored].iter();
        stored.flat_map(|entry| events_of(entry, self)).collect()
    }
}

/// A conversation's recorded events, each with its position. See [`Conversation::watch`].
///
/// It ends only after an `Err`, as when the store fails or the conversation is deleted.
#[must_use = "a watch gives events only while it is polled"]
pub struct Watch(BoxStream<'static, Result<(u64, Event), Error>>);

impl Watch {
    /// The next event, without the need for a `StreamExt` trait.
    pub async fn next(&mut self) -> Option<Result<(u64, Event), Error>> {
        self.0.next().await
    }
}

impl Stream for Watch {
    type Item = Result<(u64, Event), Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}

struct Watcher {
    conversation: Conversation,
    /// `None` if the conversation is in memory.
    stored: Option<Arc<Follower>>,
    next_entry: usize,
    derived: VecDeque<Event>,
    counted: u64,
    after: u64,
}

impl Watcher {
    async fn next(&mut self) -> Result<(u64, Event), Error> {
        loop {
            let Some(event) = self.derived.pop_front() else {
                self.derive_next_entry().await?;
                continue;
            };
            self.counted += 1;
            if self.counted > self.after {
                return Ok((self.counted, event));
            }
        }
    }

    async fn derive_next_entry(&mut self) -> Result<(), Error> {
        let conversation = &self.conversation;
        let position = self.next_entry;
        let events = match &self.stored {
            None => {
                until(conversation.changed(), || {
                    let journal = conversation.journal();
                    Some(events_of(journal.entries.get(position)?, conversation))
                })
                .await
            }
            Some(stored) => {
                stored.reach(position).await?;
                events_of(&stored.journal().entries[position], conversation)
            }
        };
        self.derived.extend(events);
        self.next_entry += 1;
        Ok(())
    }
}
