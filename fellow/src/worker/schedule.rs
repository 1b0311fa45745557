//! A worker's loop: ask the store what is due, and take up as much of it as there is room for.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};
use tracing::instrument::WithSubscriber;

use super::{
    definition::Worker,
    queue::{Queue, Taken},
    turn::{Drain, take_turn},
};
use crate::{error::ErrorKind, host_code::host_code, journal::Time, metrics, store::DueQuery};

const MIN_PAGE: usize = 64;
const MAX_PAGE: usize = 1_000;
/// How many more it asks for at most, in place of those that it leaves alone for now.
const MAX_RESTING: usize = 10_000;
/// While it has a backlog, it spends at most one part in so many of its time on asking the store.
const PAUSE_PER_QUERY: u32 = 10;
const PAUSE_AFTER_AN_ERROR: Duration = Duration::from_secs(1);
/// How long cancelled runs have to record their ends.
const LAST_WRITES: Duration = Duration::from_secs(2);

pub(super) struct Schedule {
    worker: Arc<Worker>,
    drain: Arc<Drain>,
    queue: Queue,
    turns: JoinSet<(String, Taken)>,
    /// Whether the store may have something that the queue lacks.
    should_ask: bool,
    /// Whether the store had more than it was asked for.
    has_more: bool,
    /// Until then, the queue is recent enough.
    fresh_until: Instant,
}

impl Schedule {
    pub(super) fn new(worker: Worker, drain: Arc<Drain>) -> Self {
        Self {
            worker: Arc::new(worker),
            drain,
            queue: Queue::default(),
            turns: JoinSet::new(),
            should_ask: true,
            has_more: false,
            fresh_until: Instant::now(),
        }
    }

    /// Completes when the worker has been drained.
    pub(super) async fn run(mut self) {
        let drain = self.drain.clone();
        drain.begun.run_until_cancelled(self.work()).await;
        drain.is_over.run_until_cancelled(self.all_turns()).await;
        if timeout(LAST_WRITES, self.all_turns()).await.is_err() {
            self.turns.abort_all();
        }
    }

    async fn all_turns(&mut self) {
        while self.turns.join_next().await.is_some() {}
    }

    async fn work(&mut self) {
        let store = self.worker.store.clone();
        loop {
            // It is polled before the store is asked, so that it misses nothing that comes after.
            let mut news = store.wait_for_due();
            let has_news_already = (&mut news).now_or_never().is_some();
            self.should_ask = true;
            self.fill_up().await;
            if !has_news_already {
                self.keep_full_until(news).await;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn keep_full_until(&mut self, mut news: BoxFuture<'_, ()>) {
        loop {
            tokio::select! {
                biased;
                () = &mut news => return,
                Some(ended) = self.turns.join_next() => self.note_end(ended.ok()),
            }
            self.fill_up().await;
        }
    }

    fn note_end(&mut self, turn: Option<(String, Taken)>) {
        if let Some((id, taken)) = turn {
            // The store's last answer may have had it again, while its turn still counted as running.
            self.should_ask |= self.queue.was_passed_over(&id);
            self.queue.note_end(id, taken, Instant::now());
        }
    }

    /// Starts turns until there is no room or nothing is due.
    async fn fill_up(&mut self) {
        while let Some(ended) = self.turns.try_join_next() {
            self.note_end(ended.ok());
        }
        let is_full = self.turns.len() >= self.worker.concurrency;
        // A worker that is full needs no news, but that is just when its backlog matters.
        let is_watched = metrics::are_wanted();
        if is_full && !is_watched {
            return;
        }
        let must_ask = if self.queue.is_empty() && !is_full {
            self.should_ask || self.has_more
        } else {
            self.should_ask && self.fresh_until <= Instant::now()
        };
        if must_ask {
            self.ask_the_store().await;
        }
        while self.turns.len() < self.worker.concurrency
            && let Some(id) = self.queue.take()
        {
            let has_rested = self.queue.has_rested(&id);
            let turn = turn(self.worker.clone(), id, has_rested, self.drain.clone());
            self.turns.spawn(turn.with_current_subscriber());
        }
        if is_watched {
            let lag = self.queue.oldest().map(|due| Time::now().since(due.into()));
            metrics::record_worker(self.turns.len(), self.queue.len(), lag.unwrap_or_default());
        }
    }

    async fn ask_the_store(&mut self) {
        let worker = &self.worker;
        let page = worker
            .concurrency
            .saturating_mul(4)
            .clamp(MIN_PAGE, MAX_PAGE);
        let query = DueQuery {
            now: Time::now().into(),
            metadata: worker.metadata.clone(),
            turn_key: worker.turn_key.clone(),
            limit: page + self.queue.resting().min(MAX_RESTING),
        };
        let asked_at = Instant::now();
        match worker.store.due(&query).await {
            Ok(due) => {
                let now = Instant::now();
                self.queue.refill(&due, &worker.turn_key, now);
                self.should_ask = false;
                self.has_more = due.len() >= query.limit;
                self.fresh_until = now + (now - asked_at) * PAUSE_PER_QUERY;
            }
            Err(error) => {
                tracing::warn!(%error, "a worker could not ask its store what is due");
                sleep_until(asked_at + PAUSE_AFTER_AN_ERROR).await;
            }
        }
    }
}

async fn turn(
    worker: Arc<Worker>,
    id: String,
    has_rested: bool,
    drain: Arc<Drain>,
) -> (String, Taken) {
    // Even a store that panics must not cost the worker its count of what is running.
    let taken = match host_code(take_turn(&worker, &id, has_rested, &drain)).await {
        Ok(Ok(turn)) if turn.was_due => Taken::Ran,
        Ok(Err(error)) if error.kind() == ErrorKind::Busy => Taken::ByAnother,
        Ok(Err(error)) => {
            tracing::warn!(conversation = id, %error, "a worker could not take up a conversation");
            Taken::ForNothing
        }
        Ok(Ok(_)) | Err(_) => Taken::ForNothing,
    };
    (id, taken)
}
