//! Lets all who wait for new records share one look at the store.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::oneshot;

use crate::{error::Error, sync::lock};

/// The pause between two looks, and so the longest that a new record goes unnoticed.
const INTERVAL: Duration = Duration::from_millis(50);

/// The arguments of [`read_when_changed`](super::Store::read_when_changed). Watchers who have the
/// same ones share a read.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Watch {
    pub(crate) id: String,
    pub(crate) from: u64,
    pub(crate) known: u64,
}

pub(crate) type Read = Result<Vec<String>, Error>;

/// How a store looks at many conversations at once.
pub(crate) trait Poller: Send + 'static {
    /// For each watch in order, what was read, or `None` if it has to wait on.
    fn poll(&mut self, watches: &[Watch]) -> impl Future<Output = Vec<Option<Read>>> + Send;
}

/// The watchers of one store. A task polls for them for as long as there are any.
#[derive(Clone, Default)]
pub(crate) struct Watchers(Arc<Mutex<Waiting>>);

type Senders = Vec<oneshot::Sender<Read>>;

#[derive(Default)]
struct Waiting {
    senders: HashMap<Watch, Senders>,
    is_polled: bool,
}

impl Watchers {
    pub(crate) async fn wait<P: Poller>(&self, watch: Watch, poller: impl Fn() -> P) -> Read {
        loop {
            let (sender, receiver) = oneshot::channel();
            let was_polled = {
                let mut waiting = lock(&self.0);
                let senders = waiting.senders.entry(watch.clone()).or_default();
                senders.push(sender);
                mem::replace(&mut waiting.is_polled, true)
            };
            if !was_polled {
                tokio::spawn(Polling(self.clone()).run(poller()));
            }
            if let Ok(read) = receiver.await {
                return read;
            }
            // The task has ended, perhaps with its runtime, so the next round starts another.
            tokio::task::yield_now().await;
        }
    }
}

/// The one task that polls. However it ends, whoever still waits is made to ask again.
struct Polling(Watchers);

impl Polling {
    async fn run(self, mut poller: impl Poller) {
        let Self(Watchers(waiting)) = &self;
        loop {
            // Whoever comes during a look is left for the next, since this one may be out of date.
            let mut round = mem::take(&mut lock(waiting).senders);
            round.retain(|_, senders| {
                senders.retain(|sender| !sender.is_closed());
                !senders.is_empty()
            });
            if round.is_empty() {
                return;
            }
            let (watches, senders): (Vec<Watch>, Vec<Senders>) = round.into_iter().unzip();
            let reads = poller.poll(&watches).await;
            for ((watch, senders), read) in watches.into_iter().zip(senders).zip(reads) {
                let Some(read) = read else {
                    let mut waiting = lock(waiting);
                    waiting.senders.entry(watch).or_default().extend(senders);
                    continue;
                };
                for sender in senders {
                    // A watcher that has gone needs no answer.
                    let _ = sender.send(read.as_ref().map_err(copy_error).cloned());
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

impl Drop for Polling {
    fn drop(&mut self) {
        let Self(Watchers(waiting)) = self;
        *lock(waiting) = Waiting::default();
    }
}

/// The same answer for each of the watches, when the look as a whole has failed.
pub(crate) fn fail_all(watches: &[Watch], error: &Error) -> Vec<Option<Read>> {
    let fail = |_| Some(Err(copy_error(error)));
    watches.iter().map(fail).collect()
}

fn copy_error(error: &Error) -> Error {
    Error::new(error.kind(), error.message()).with_retryable(error.is_retryable())
}
