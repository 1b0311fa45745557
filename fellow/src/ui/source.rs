//! Where a stream gets its news: from a run in this process while there is one, and otherwise from
//! the store, which has each reply only once it is whole.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::sleep};

use super::{
    chunk::Chunk,
    encoder::Encoder,
    page_copy::PageCopy,
    runs::Slot,
    shown::Shown,
    transcript::{KEY_PREFIX, Transcript},
};
use crate::{
    Conversation, ErrorKind, Event, Events, RunControl, conversation::Follower, journal::Journal,
};

/// How long a run in another process has, once it is stopped, to record what it had of its reply.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub(super) struct Source {
    encoder: Encoder,
    run: Option<Events>,
    /// `None` for a stream that ends with its run.
    stored: Option<Stored>,
}

struct Stored {
    chat: Conversation,
    follower: Option<Arc<Follower>>,
    runs: watch::Receiver<Option<RunControl>>,
    /// The key of a prompt that may still be in the inbox, so that the stream must wait for it.
    awaited: Option<String>,
    /// Whether a stop is recorded, and no end of a run since.
    is_stopping: bool,
    _slot: Arc<Slot>,
}

impl Source {
    pub(super) fn of_run(
        shown: Arc<Shown>,
        events: Events,
        beginning: Option<usize>,
        page: &PageCopy,
    ) -> Self {
        let chat = events.conversation().clone();
        let journal = chat.journal();
        let length = beginning
            .unwrap_or(journal.stored)
            .min(journal.entries.len());
        let transcript = Transcript::of(shown, &journal.entries[..length], &chat);
        Self {
            encoder: Encoder::start(transcript, page, None),
            run: Some(events),
            stored: None,
        }
    }

    /// Follows a conversation until it has nothing more to do for the message. `runs` has not seen
    /// any run that was started for this request.
    pub(super) fn of_chat(
        chat: Conversation,
        transcript: Transcript,
        page: &PageCopy,
        prompt: Option<String>,
        slot: Arc<Slot>,
        mut runs: watch::Receiver<Option<RunControl>>,
    ) -> Self {
        let is_stored = |id: &&String| {
            transcript
                .prompts()
                .iter()
                .any(|(_, prompt)| prompt.id == **id)
        };
        let awaited = prompt.as_ref().filter(|id| !is_stored(id));
        let awaited = awaited.map(|id| format!("{KEY_PREFIX}{id}"));
        let is_new = runs.has_changed().unwrap_or_default();
        let run = runs.borrow_and_update().clone();
        let run = run.filter(|run| is_new || !run.has_ended());
        let mut source = Self {
            encoder: Encoder::start(transcript, page, prompt),
            run: run.as_ref().map(RunControl::events),
            stored: Some(Stored {
                follower: chat.follower(),
                chat: chat.clone(),
                runs,
                awaited,
                is_stopping: false,
                _slot: slot,
            }),
        };
        if source.run.is_none() {
            source.catch_up(&chat.journal(), &chat);
        }
        source
    }

    pub(super) fn take_chunks(&mut self) -> Vec<Chunk> {
        self.encoder.take_chunks()
    }

    /// A stream that may own its run must read it to its end, since to drop it would cancel it.
    pub(super) fn has_ended(&self) -> bool {
        self.encoder.has_ended() && (self.stored.is_some() || self.run.is_none())
    }

    /// Takes in the next piece of news. It loses none if it is cancelled.
    pub(super) async fn advance(&mut self) {
        if self.run.is_some() {
            return self.hear_run().await;
        }
        let Some(Stored {
            chat,
            follower: Some(follower),
            runs,
            is_stopping,
            ..
        }) = &mut self.stored
        else {
            return self.encoder.finish();
        };
        let chat = chat.clone();
        let follower = follower.clone();
        tokio::select! {
            biased;
            Ok(()) = runs.changed() => {
                self.run = runs.borrow().as_ref().map(RunControl::events);
            }
            () = sleep(LAST_WORDS), if *is_stopping => self.encoder.finish(),
            reached = follower.reach(self.encoder.transcript.position) => match reached {
                Ok(()) => self.catch_up(&follower.journal(), &chat),
                Err(error) => {
                    tracing::warn!(conversation = chat.id(), %error, "a page's stream lost its store");
                    self.encoder.fail();
                }
            },
        }
    }

    async fn hear_run(&mut self) {
        let Some(events) = &mut self.run else { return };
        let item = events.next().await;
        let position = events.entries_read();
        let has_begun = position > 0;
        let chat = events.conversation().clone();
        let journal = chat.journal();
        self.apply(&journal, position, &chat);
        let error = match item {
            Some(Ok(Event::End { .. })) | None => None,
            Some(Ok(event)) => return self.encoder.hear(&event, position),
            Some(Err(error)) => Some(error),
        };
        self.run = None;
        self.encoder.void_draft();

        // Another process may go on where this one has lost the lease, and a failure that is
        // recorded has been taken in at its place.
        match (error.map(|error| error.kind()), &self.stored) {
            (None, None) => self.encoder.finish(),
            (Some(_), None) => self.encoder.fail(),
            (Some(ErrorKind::Busy), _) => {}
            (Some(kind), _) if kind == ErrorKind::Store || !has_begun => self.encoder.fail(),
            _ => self.catch_up(&journal, &chat),
        }
    }

    fn apply(&mut self, journal: &Journal, end: usize, chat: &Conversation) {
        let new = self.encoder.transcript.position..end.min(journal.stored);
        for entry in journal.entries.get(new).unwrap_or_default() {
            self.encoder.apply(entry, chat);
        }
    }

    /// Takes in all that this journal has, and ends the stream if no work is left.
    fn catch_up(&mut self, journal: &Journal, chat: &Conversation) {
        self.apply(journal, journal.stored, chat);
        let is_current = journal.stored == self.encoder.transcript.position;
        let Some(stored) = &mut self.stored else {
            return;
        };
        let awaited = stored.awaited.as_ref();
        let has_the_prompt = awaited.is_none_or(|key| journal.facts.prompt_keys.contains(key));
        let is_at_rest = is_current && has_the_prompt && !journal.facts.is_unfinished();
        stored.is_stopping = is_at_rest && self.encoder.transcript.is_stopping;
        if is_at_rest && !stored.is_stopping {
            self.encoder.finish();
        }
    }
}
