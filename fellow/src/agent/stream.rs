//! A run as a stream of events.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_core::{FusedStream, Stream};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Event, Outcome, driver, event::Emitter, run::Order};
use crate::error::Error;

/// A run as a stream. Its last item is [`Event::End`], or the run's `Err`.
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
#[must_use = "a run makes progress only while its stream is polled"]
pub struct Events {
    /// The run, until it ends. In this set it is polled only when it has been woken.
    run: FuturesUnordered<BoxFuture<'static, Result<Outcome, Error>>>,
    queue: mpsc::UnboundedReceiver<Event>,
    last: Option<Result<Event, Error>>,
    token: CancellationToken,
}

impl Events {
    pub(super) fn new(order: Order) -> Self {
        let ((sender, queue), token) = (mpsc::unbounded_channel(), CancellationToken::new());
        let emitter = Emitter::new(move |event| drop(sender.send(event)));
        Self {
            run: FuturesUnordered::from_iter([driver::run(order, emitter, token.clone()).boxed()]),
            queue,
            last: None,
            token,
        }
    }

    /// The next event, without the need for a `StreamExt` trait.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        std::future::poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// Stops the run as [cancelled](crate::Stop::Cancelled). Read on for its outcome.
    pub fn cancel(&self) {
        self.token.cancel();
    }
}

impl Stream for Events {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        // The run goes on only when its events have been read, so they do not pile up.
        if self.queue.is_empty()
            && let Poll::Ready(Some(ended)) = self.run.poll_next_unpin(cx)
        {
            self.last = Some(ended.map(|outcome| Event::End {
                outcome: Box::new(outcome),
            }));
            self.queue.close();
        }
        match self.queue.poll_recv(cx) {
            Poll::Ready(Some(event)) => Poll::Ready(Some(Ok(event))),
            Poll::Ready(None) if self.run.is_empty() => Poll::Ready(self.last.take()),
            _ => Poll::Pending,
        }
    }
}

impl FusedStream for Events {
    fn is_terminated(&self) -> bool {
        self.run.is_empty() && self.last.is_none()
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
