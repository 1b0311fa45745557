//! A run as a stream of events.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_core::{FusedStream, Stream};
use futures_util::StreamExt;

use super::{
    options::RunOptions,
    task::{OwnedTask, feeding},
};
use crate::{
    call::RunState,
    error::Error,
    event::{Cursor, Event, Feed, Pace},
};

/// A run's events, from [`Run::stream`](crate::Run::stream) or
/// [`RunControl::events`](crate::RunControl::events). The last item is [`Event::End`], or the run's
/// `Err`.
///
/// ```
/// # use fellow::{Agent, Event, testing::ScriptedClient};
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let agent = Agent::builder(ScriptedClient::new().text("Hello.")).build()?;
/// let mut events = agent.run("Say hello.").stream();
/// while let Some(event) = events.next().await {
///     match event? {
///         Event::Text { text, .. } => print!("{text}"),
///         Event::End { outcome, .. } => println!("\n{}", outcome.stop()),
///         _ => {}
///     }
/// }
/// # Ok(()) }
/// ```
#[must_use = "a stream gives events only while it is polled"]
pub struct Events {
    cursor: Cursor,
    feed: Arc<Feed>,
    state: Arc<RunState>,
    run: OwnRun,
    has_ended: bool,
}

/// The run, if it belongs to this stream.
enum OwnRun {
    NotStarted(Box<RunOptions>),
    Started { _task: OwnedTask },
    None,
}

impl Events {
    pub(super) fn of_own_run(options: RunOptions) -> Self {
        let feed = Feed::new(&options.conversation, Pace::Reader);
        let mut events = Self::new(feed.clone(), options.run_state(Some(feed)));
        events.run = OwnRun::NotStarted(Box::new(options));
        events
    }

    pub(super) fn new(feed: Arc<Feed>, state: Arc<RunState>) -> Self {
        Self {
            cursor: Cursor::new(feed.clone()),
            feed,
            state,
            run: OwnRun::None,
            has_ended: false,
        }
    }

    /// The next event, without the need for a `StreamExt` trait.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        StreamExt::next(self).await
    }

    /// Stops the run as [cancelled](crate::Stop::Cancelled). Read on for its outcome.
    pub fn cancel(&self) {
        let reception = &self.state.reception;
        reception.end(&reception.cancel);
    }

    /// How many entries come before the run's own. `None` if the run never began.
    #[cfg(feature = "ui")]
    pub(crate) async fn beginning(&mut self) -> Option<usize> {
        self.start();
        self.feed.beginning().await
    }

    /// How many entries come before the last item that this gave.
    #[cfg(feature = "ui")]
    pub(crate) fn entries_read(&self) -> usize {
        self.cursor.entries_read(self.has_ended)
    }

    #[cfg(feature = "ui")]
    pub(crate) fn conversation(&self) -> &crate::Conversation {
        &self.state.conversation
    }

    fn start(&mut self) {
        self.run = match std::mem::replace(&mut self.run, OwnRun::None) {
            OwnRun::NotStarted(options) => OwnRun::Started {
                _task: OwnedTask::spawn(feeding(*options, self.state.clone(), self.feed.clone())),
            },
            other => other,
        };
    }
}

impl Stream for Events {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        self.start();
        let item = ready!(self.cursor.poll_next(cx));
        self.has_ended = matches!(item, Ok(Event::End { .. }) | Err(_));
        Poll::Ready(Some(item))
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        if let OwnRun::Started { .. } = self.run
            && !self.has_ended
        {
            self.cancel();
        }
    }
}

impl FusedStream for Events {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
