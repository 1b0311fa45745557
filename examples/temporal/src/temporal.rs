//! A host's handle to Temporal.

use std::{fmt, time::Duration};

use fellow::{Error, ErrorKind, Store, Worker};
use temporalio_client::{Client, WorkflowStartOptions};
use temporalio_sdk::{Runtime, WorkerOptions};
use tokio::sync::watch;

use crate::{
    activity::{HEARTBEAT_INTERVAL, Turns},
    store::TemporalStore,
    workflow::FellowConversation,
};

/// A task queue whose workflows each look after one conversation. A clone is cheap.
#[derive(Clone)]
pub struct Temporal {
    client: Client,
    task_queue: String,
}

impl Temporal {
    /// The id of a conversation's workflow is the name of this queue, a `/`, and the conversation's id.
    pub fn new(client: Client, task_queue: impl Into<String>) -> Self {
        let task_queue = task_queue.into();
        Self { client, task_queue }
    }

    /// The store through which hosts open conversations, so that what they send wakes a workflow.
    pub fn store<S: Store>(&self, store: S) -> TemporalStore<S> {
        TemporalStore::new(self.clone(), store)
    }

    /// Has a worker look at this conversation. Call it once for each that was due or waiting before
    /// Temporal took over, and whenever one has been changed through another store than [this](Self::store).
    pub async fn wake(&self, id: &str) -> Result<(), Error> {
        self.signal(id, false).await
    }

    pub(crate) async fn signal(&self, id: &str, expects_an_item: bool) -> Result<(), Error> {
        let workflow_id = format!("{}/{id}", self.task_queue);
        let options = WorkflowStartOptions::new(&self.task_queue, workflow_id).build();
        let signalling = self.client.signal_with_start_workflow(
            FellowConversation::run,
            (id.to_owned(), false),
            FellowConversation::wake,
            expects_an_item,
            options,
        );
        let failed = |error| {
            Error::new(ErrorKind::Store, "cannot wake the conversation's workflow")
                .with_source(error)
        };
        signalling.await.map(drop).map_err(failed)
    }

    /// Takes up the conversations that Temporal hands this process, until `shutdown` completes.
    ///
    /// Then each run ends after its request or its calls under way, and goes on in another process. One
    /// that takes longer than `drain_time` is cut short. Temporal decides how many run at once and in
    /// which order, so the worker's `concurrency` and `take_turns_by` have no effect.
    pub async fn work(
        &self,
        worker: Worker,
        shutdown: impl Future,
        drain_time: Duration,
    ) -> Result<(), Error> {
        let (begin_drain, is_draining) = watch::channel(false);
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(cannot_work)?;
        let options = WorkerOptions::new(&self.task_queue)
            .register_workflow::<FellowConversation>()
            .map_err(cannot_work)?
            .register_activities(Turns {
                worker,
                is_draining,
            })
            // Otherwise the SDK holds heartbeats back for 8 of the 10 seconds, and a short stall ends a turn.
            .max_heartbeat_throttle_interval(HEARTBEAT_INTERVAL)
            .graceful_shutdown_period(drain_time);
        let worker = temporalio_sdk::Worker::new(&runtime, self.client.clone(), options.build());
        let mut worker = worker.map_err(cannot_work)?;

        let shut_down = worker.shutdown_handle();
        let draining = async {
            shutdown.await;
            shut_down();
            begin_drain.send_replace(true);
            std::future::pending().await
        };
        tokio::select! {
            ended = worker.run() => ended.map_err(cannot_work),
            ended = draining => ended,
        }
    }
}

fn cannot_work(error: impl fmt::Display) -> Error {
    Error::new(
        ErrorKind::Setup,
        format!("Temporal's worker failed: {error}"),
    )
}

impl fmt::Debug for Temporal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Temporal").field(&self.task_queue).finish()
    }
}
