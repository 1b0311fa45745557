//! A run as a stream of events.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_core::{FusedStream, Stream};
use futures_util::future::BoxFuture;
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
    run: Option<BoxFuture<'static, Result<Outcome, Error>>>,
    queue: mpsc::UnboundedReceiver<Event>,
    last: Option<Result<Event, Error>>,
    token: CancellationToken,
}

impl Events {
    pub(super) fn new(order: Order) -> Self {
        let ((sender, queue), token) = (mpsc::unbounded_channel(), CancellationToken::new());
        let emitter = Emitter::new(move |event| drop(sender.send(event)));
        Self {
            run: Some(Box::pin(driver::run(order, emitter, token.clone()))),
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
        if let Ok(event) = self.queue.try_recv() {
            return Poll::Ready(Some(Ok(event)));
        }
        let Some(run) = &mut self.run else { return Poll::Ready(self.last.take()) };
        if let Poll::Ready(ended) = run.as_mut().poll(cx) {
            self.last = Some(ended.map(|outcome| Event::End { outcome: Box::new(outcome) }));
            self.run = None;
            self.queue.close();
            return self.poll_next(cx);
        }
        match self.queue.poll_recv(cx) {
            Poll::Ready(Some(event)) => Poll::Ready(Some(Ok(event))),
            _ => Poll::Pending,
        }
    }
}

impl FusedStream for Events {
    fn is_terminated(&self) -> bool {
        self.run.is_none() && self.last.is_none()
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
