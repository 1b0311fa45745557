//! A run that goes on by itself.

use std::{fmt, marker::PhantomData, ops::Deref, sync::Arc};

use futures_util::future::BoxFuture;

use super::{options::RunOptions, stream::Events, task::feeding};
use crate::{
    call::RunState,
    conversation::Conversation,
    error::Error,
    event::{Feed, Outcome, Pace},
    message::Message,
};

/// A run on a task of its own. Await it for the [`Outcome`]. Dropping it leaves the run going.
///
/// It has all the methods of [`RunControl`], which is the part that other tasks can have.
///
/// ```
/// # use fellow::{Agent, testing::ScriptedClient};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), fellow::Error> {
/// # let agent = Agent::builder(ScriptedClient::new().text("About 30 metres.")).build()?;
/// let run = agent.run("How long is a blue whale?").spawn();
/// let mut events = run.events();
/// tokio::spawn(async move {
///     while let Some(event) = events.next().await {
///         println!("{event:?}");
///     }
/// });
/// run.steer("Use metric units.");
/// assert_eq!(run.await?.finished()?, "About 30 metres.");
/// # Ok(()) }
/// ```
pub struct SpawnedRun<T = ()> {
    control: RunControl,
    output: PhantomData<fn() -> T>,
}

/// Reads, steers and stops a [spawned](crate::Run::spawn) run, from any task. A clone is cheap.
///
/// ```
/// # use fellow::{Agent, Stop, testing::ScriptedClient};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), fellow::Error> {
/// # let agent = Agent::builder(ScriptedClient::new().text("Done.")).build()?;
/// let run = agent.run("Plan a trip.").spawn();
/// let control = run.control(); // Give this to whatever handles the stop button.
/// control.stop();
/// assert_eq!(run.await?.stop(), Stop::Stopped);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RunControl {
    pub(super) run: Arc<RunState>,
    pub(super) feed: Arc<Feed>,
}

impl<T> SpawnedRun<T> {
    pub(super) fn start(options: RunOptions) -> Self {
        let (control, running) = RunControl::of(options);
        tokio::spawn(running);
        Self {
            control,
            output: PhantomData,
        }
    }

    /// The part that can be cloned, for other tasks.
    pub fn control(&self) -> RunControl {
        self.control.clone()
    }
}

impl RunControl {
    /// Also gives the run itself, which has not begun.
    pub(super) fn of(options: RunOptions) -> (Self, BoxFuture<'static, ()>) {
        let feed = Feed::new(&options.conversation, Pace::Own);
        let run = options.run_state(Some(feed.clone()));
        let running = feeding(options, run.clone(), feed.clone());
        (Self { run, feed }, running)
    }

    /// The run's events from its start, however late you ask, and then each new one.
    ///
    /// Any number of readers can have one, and a slow one holds up nothing. One that falls behind
    /// loses only live events, and gets [`Event::Lagged`](crate::Event::Lagged) in their place.
    pub fn events(&self) -> Events {
        Events::new(self.feed.clone(), self.run.clone())
    }

    /// Records a user or system message, which the model reads before its next reply. The run does
    /// not finish until it has. If the run ends or waits first, it counts as a new prompt.
    ///
    /// If it comes too late, it is handed back. [`Conversation::push`] steers too, from any process, and
    /// is never too late.
    pub fn steer(&self, message: impl Into<Message>) -> Option<Message> {
        self.run.reception.steer(message.into())
    }

    /// Ends the run as [stopped](crate::Stop::Stopped), after the request or the innermost calls
    /// that are under way. Nothing is cut short, and a resume goes on from there.
    pub fn stop(&self) {
        let reception = &self.run.reception;
        reception.end(&reception.stop);
    }

    /// Ends the run now, as [cancelled](crate::Stop::Cancelled).
    pub fn cancel(&self) {
        let reception = &self.run.reception;
        reception.end(&reception.cancel);
    }

    /// The run's conversation.
    pub fn conversation(&self) -> &Conversation {
        &self.run.conversation
    }
}

#[cfg(feature = "ui")]
impl RunControl {
    pub(crate) fn has_ended(&self) -> bool {
        self.feed.has_ended()
    }

    pub(crate) async fn ended(&self) -> Result<Outcome, Error> {
        self.feed.ended().await
    }

    pub(crate) fn reception(&self) -> &crate::conversation::Reception {
        &self.run.reception
    }
}

impl<T> Deref for SpawnedRun<T> {
    type Target = RunControl;

    fn deref(&self) -> &RunControl {
        &self.control
    }
}

impl<T: 'static> IntoFuture for SpawnedRun<T> {
    type Output = Result<Outcome<T>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { Ok(self.control.feed.ended().await?.typed()) })
    }
}

impl<T> fmt::Debug for SpawnedRun<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SpawnedRun")
            .field(self.conversation())
            .finish()
    }
}

impl fmt::Debug for RunControl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunControl")
            .field(self.conversation())
            .finish()
    }
}
