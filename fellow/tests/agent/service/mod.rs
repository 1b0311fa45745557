//! Runs that finish by themselves: the inbox, waits and the worker, on a paused clock.

mod halting;
mod inbox;
pub(crate) mod store;
mod waits;
mod worker;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{
    Agent, AgentBuilder, Client, Context, Conversation, Delta, Error, ErrorKind, Reply, Request,
    State, Stop, Worker, command, commands,
    policy::{Decision, Invocation},
};
use tokio::time::sleep;

use self::store::SharedStore;
use crate::fixtures::{Effects, Numbered, clerk, n};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);

/// Pays a bill in an hour.
#[command(resumable)]
async fn pay_later(
    args: Numbered,
    ctx: &Context,
    effects: State<Effects>,
) -> Result<String, Error> {
    effects.add("pass");
    ctx.sleep(HOUR).await?;
    Ok(ctx.call("pay", n(args.n)).await.to_string())
}

/// Waits an hour for the export.
#[command(resumable)]
async fn export(ctx: &Context) -> Result<String, Error> {
    Ok(format!(
        "{:?}",
        ctx.wait_for("export", HOUR).await?.map(|it| it.to_string())
    ))
}

fn desk(client: impl Client, effects: &Effects) -> AgentBuilder {
    clerk(client, effects).commands(commands![pay_later, export])
}

fn asks(decision: Decision) -> impl Fn(&Invocation, &Context) -> Decision {
    move |_, _| decision.clone()
}

/// A model that says its first word at once, and takes ten seconds for the rest.
struct Slow<C>(C);

#[fellow::async_trait]
impl<C: Client> Client for Slow<C> {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        request.emit(Delta::Text("Well"));
        sleep(10 * SECOND).await;
        self.0.complete(request).await
    }
}

type Ended = Result<Stop, ErrorKind>;

/// How a worker's runs have ended, each with its conversation's id.
#[derive(Clone, Default)]
struct Endings(Arc<Mutex<Vec<(String, Ended)>>>);

impl Endings {
    fn of(&self, worker: Worker) -> Worker {
        let endings = self.clone();
        worker.on_end(move |chat, ended| {
            let ended = ended.map(|it| it.stop()).map_err(|it| it.kind());
            endings
                .0
                .lock()
                .unwrap()
                .push((chat.id().unwrap().to_owned(), ended));
            async {}
        })
    }

    fn list(&self) -> Vec<Ended> {
        self.0
            .lock()
            .unwrap()
            .iter()
            .map(|(_, ended)| *ended)
            .collect()
    }

    fn ids(&self) -> Vec<String> {
        self.0
            .lock()
            .unwrap()
            .iter()
            .map(|(id, _)| id.clone())
            .collect()
    }
}

/// A worker in a process of its own.
fn worker(store: &SharedStore, agent: &Agent) -> Worker {
    let agent = agent.clone();
    Worker::new(store.in_another_process(), move |chat| agent.resume(chat))
}

fn payments(effects: &Effects) -> Vec<String> {
    let mut all = effects.list();
    all.retain(|effect| effect.starts_with("pay"));
    all
}

fn texts(chat: &Conversation) -> Vec<String> {
    chat.history()
        .iter()
        .map(|message| message.text().into_owned())
        .collect()
}
