//! The events of one run: a window on the journal, with the live events in their places.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard},
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::sync::{Notify, futures::OwnedNotified};

use super::{
    derive::{call_event, events_of},
    kinds::{Event, EventTime},
    outcome::Outcome,
};
use crate::{
    conversation::Conversation,
    error::Error,
    journal::{CallNode, Entry},
    sync::{lock, until},
};

/// A stream's run starts no call while its reader is behind, so this is room for one whole reply.
const KEPT_FOR_A_STREAM: usize = 64 << 20;
const KEPT_FOR_READERS: usize = 512 << 10;
/// A reader may not hold back a call that is running, so its nested calls wait only this long.
const NESTED_PATIENCE: Duration = Duration::from_millis(50);

/// Whether a run waits for its reader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    /// It has one reader, and starts no call until that has taken the earlier events.
    Reader,
    /// It has any number of readers, and waits for none.
    Own,
}

pub(crate) struct Feed {
    conversation: Conversation,
    pace: Pace,
    state: Mutex<State>,
    caught_up: Notify,
    has_ended: Notify,
}

#[derive(Default)]
struct State {
    window: Option<Window>,
    /// Each with the number of entries that come before it.
    live: VecDeque<(usize, Event)>,
    live_size: usize,
    /// How many live events there were before those.
    live_dropped: u64,
    /// Up to which entry the reader had taken everything when it last asked for more.
    taken: Option<usize>,
    /// Whether the reader has let a nested call wait in vain, and has not read since.
    is_stalled: bool,
    /// Where the run's entries end, once it adds no more.
    last_entry: Option<usize>,
    end: Option<Result<Outcome, Error>>,
}

/// Where the run begins in the journal.
struct Window {
    start: usize,
    time: EventTime,
    /// The position of the run's own prompt, which is no news to its host.
    prompt: Option<usize>,
    /// The calls that an earlier run has reported, and left open.
    open_calls: Vec<Arc<CallNode>>,
}

impl Feed {
    pub(crate) fn new(conversation: &Conversation, pace: Pace) -> Arc<Self> {
        Arc::new(Self {
            conversation: conversation.clone(),
            pace,
            state: Mutex::default(),
            caught_up: Notify::new(),
            has_ended: Notify::new(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn journal_length(&self) -> usize {
        self.conversation.journal().entries.len()
    }

    pub(crate) fn begin(
        &self,
        start: usize,
        prompt: Option<usize>,
        open_calls: Vec<Arc<CallNode>>,
    ) {
        self.state().window = Some(Window {
            start,
            time: EventTime::now(),
            prompt,
            open_calls,
        });
        self.conversation.changed().notify_waiters();
    }

    pub(crate) fn emit(&self, event: Event) {
        let position = self.journal_length();
        let mut state = self.state();
        if state.end.is_some() {
            return;
        }
        state.live_size += event.size();
        state.live.push_back((position, event));
        let limit = match self.pace {
            Pace::Reader => KEPT_FOR_A_STREAM,
            Pace::Own => KEPT_FOR_READERS,
        };
        while state.live_size > limit && state.live.len() > 1 {
            state.pop_live();
        }
        drop(state);
        self.conversation.changed().notify_waiters();
    }

    /// Notes that later entries are another run's.
    pub(crate) fn seal(&self) {
        let length = self.journal_length();
        self.state().last_entry.get_or_insert(length);
    }

    /// Ends the feed, once the run has stored all that it will and has let go of the conversation.
    pub(crate) fn end(&self, ended: Result<Outcome, Error>) {
        self.seal();
        self.state().end.get_or_insert(ended);
        self.has_ended.notify_waiters();
        self.conversation.changed().notify_waiters();
    }

    /// The time of the run's last entry, as a watcher has it.
    fn time_of_end(&self, state: &State) -> EventTime {
        let journal = self.conversation.journal();
        let entries = journal.entries.iter().take(state.last_entry.unwrap_or(0));
        let end = entries
            .rev()
            .find(|(record, _)| matches!(record.entry, Entry::RunEnded(_)));
        EventTime(end.and_then(|(record, _)| record.time))
    }

    /// Completes when the run may start this call.
    pub(crate) async fn reader_is_ready_for(&self, call: &CallNode) {
        if self.pace == Pace::Own {
            return;
        }
        let length = self.journal_length();
        let caught_up = until(&self.caught_up, || match self.state().taken {
            Some(taken) if taken >= length => Some(()),
            _ => None,
        });
        if call.parent.is_none() {
            return caught_up.await;
        }
        let is_stalled = self.state().is_stalled;
        if !is_stalled
            && tokio::time::timeout(NESTED_PATIENCE, caught_up)
                .await
                .is_err()
        {
            self.state().is_stalled = true;
        }
    }

    /// How many entries come before this run's own, with its prompt. `None` if the run never began.
    #[cfg(feature = "ui")]
    pub(crate) async fn beginning(&self) -> Option<usize> {
        until(self.conversation.changed(), || {
            let state = self.state();
            match (&state.window, &state.end) {
                (Some(window), _) => {
                    Some(Some(window.prompt.map_or(window.start, |last| last + 1)))
                }
                (None, Some(_)) => Some(None),
                (None, None) => None,
            }
        })
        .await
    }

    #[cfg(feature = "ui")]
    pub(crate) fn has_ended(&self) -> bool {
        self.state().end.is_some()
    }

    /// Completes with how the run ended.
    pub(crate) async fn ended(&self) -> Result<Outcome, Error> {
        until(&self.has_ended, || {
            Some(duplicate(self.state().end.as_ref()?))
        })
        .await
    }
}

impl State {
    fn pop_live(&mut self) -> Option<Event> {
        let (_, event) = self.live.pop_front()?;
        self.live_size -= event.size();
        self.live_dropped += 1;
        Some(event)
    }
}

fn duplicate(ended: &Result<Outcome, Error>) -> Result<Outcome, Error> {
    ended.as_ref().cloned().map_err(Error::duplicate)
}

/// One reader of a feed.
pub(crate) struct Cursor {
    feed: Arc<Feed>,
    place: Place,
    change: Pin<Box<OwnedNotified>>,
    /// Whether there is nothing to read until `change` completes.
    is_waiting: bool,
}

/// How far a reader has come.
#[derive(Default)]
struct Place {
    /// `None` until the run has begun.
    next_entry: Option<usize>,
    next_live: u64,
    derived: VecDeque<Event>,
}

impl Cursor {
    pub(crate) fn new(feed: Arc<Feed>) -> Self {
        Self {
            change: Box::pin(feed.conversation.next_change()),
            feed,
            place: Place::default(),
            is_waiting: false,
        }
    }

    /// How many entries come before the last event that it gave, or before the end of the run. It is 0
    /// if the run never began.
    #[cfg(feature = "ui")]
    pub(crate) fn entries_read(&self, has_ended: bool) -> usize {
        match self.place.next_entry {
            Some(read) if has_ended => self.feed.state().last_entry.unwrap_or(read),
            read => read.unwrap_or(0),
        }
    }

    /// The next event. After [`Event::End`] or an `Err`, it gives the same again.
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Event, Error>> {
        loop {
            if self.is_waiting {
                ready!(self.change.as_mut().poll(cx));
                self.is_waiting = false;
                // Made before the look, so that it sees a change that comes in between.
                self.change.set(self.feed.conversation.next_change());
            }
            if let Some(item) = self.place.try_next(&self.feed) {
                return Poll::Ready(item);
            }
            self.is_waiting = true;
        }
    }
}

impl Place {
    fn try_next(&mut self, feed: &Feed) -> Option<Result<Event, Error>> {
        let mut state = feed.state();
        if let (None, Some(window)) = (self.next_entry, &state.window) {
            self.next_entry = Some(window.start);
            let open_calls = window.open_calls.iter();
            self.derived
                .extend(open_calls.map(|call| call_event(call, window.time)));
        }
        loop {
            if let Some(event) = self.derived.pop_front() {
                return Some(Ok(event));
            }
            if let Some(event) =
                self.next_live_event(feed.pace, &mut state, self.next_entry.unwrap_or(0))
            {
                return Some(Ok(event));
            }
            if !self.derive_next_entry(&feed.conversation, &state) {
                break;
            }
        }
        if state.end.is_some()
            && let Some(event) = self.next_live_event(feed.pace, &mut state, usize::MAX)
        {
            return Some(Ok(event));
        }
        if let Some(ended) = &state.end {
            return Some(duplicate(ended).map(|outcome| Event::End {
                time: feed.time_of_end(&state),
                outcome: Box::new(outcome),
            }));
        }
        if state.taken != self.next_entry {
            state.taken = self.next_entry;
            state.is_stalled = false;
            feed.caught_up.notify_waiters();
        }
        None
    }

    /// The next live event, if no more than `entries` entries come before it.
    fn next_live_event(&mut self, pace: Pace, state: &mut State, entries: usize) -> Option<Event> {
        if self.next_live < state.live_dropped {
            let missed = state.live_dropped - self.next_live;
            self.next_live = state.live_dropped;
            return Some(Event::Lagged {
                missed,
                time: EventTime::now(),
            });
        }
        let index = usize::try_from(self.next_live - state.live_dropped).ok()?;
        let (position, event) = state.live.get(index)?;
        if *position > entries {
            return None;
        }
        self.next_live += 1;
        match pace {
            Pace::Reader => state.pop_live(),
            Pace::Own => Some(event.clone()),
        }
    }

    /// False if there is no further stored entry of this run.
    fn derive_next_entry(&mut self, conversation: &Conversation, state: &State) -> bool {
        let (Some(position), Some(window)) = (self.next_entry, &state.window) else {
            return false;
        };
        let journal = conversation.journal();
        let end = state.last_entry.unwrap_or(usize::MAX);
        if position >= end.min(journal.stored) {
            return false;
        }
        let entry = &journal.entries[position];
        let is_the_end = entry.0.agent.is_none()
            && matches!(entry.0.entry, Entry::RunEnded(_) | Entry::RunFailed { .. });
        // The end is reported when the conversation is free for the next run.
        if is_the_end {
            return false;
        }
        if window.prompt != Some(position) {
            self.derived.extend(events_of(entry, conversation));
        }
        self.next_entry = Some(position + 1);
        true
    }
}
