//! A worker, and the commands that start, approve and show its runs. See `docs/temporal.md`.

mod agent;
mod glue;

use std::{env, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fellow::{Conversation, PendingCall, PostgresStore};
use glue::{AgentRun, Decision, HEARTBEAT_INTERVAL, HEARTBEAT_TIMEOUT, Steps, Task};
use temporalio_client::{Client, ClientOptions, WorkflowHandle, WorkflowStartOptions};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

const USAGE: &str = "usage: fellow-temporal COMMAND
  worker                       takes steps, until Ctrl-C
  start ID PROMPT [MAX_STEPS]  starts a run in the conversation ID
  show ID                      prints the conversation, and the calls that wait
  approve ID CALL              lets a waiting call run
  deny ID CALL REASON          refuses it
  wait ID                      waits for the run's end, and prints why it stopped";

const DEFAULT_MAX_STEPS: usize = 200;
/// How long a step may go on after Ctrl-C. Then it is cancelled, and left to another worker.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<String> = env::args_os()
        .skip(1)
        .map(|arg| arg.display().to_string())
        .collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["worker"] => work().await,
        ["start", id, prompt] => start(id, prompt, DEFAULT_MAX_STEPS).await,
        ["start", id, prompt, steps] => {
            start(
                id,
                prompt,
                steps.parse().context("MAX_STEPS must be a whole number")?,
            )
            .await
        }
        ["show", id] => show(id).await,
        ["approve", id, call] => {
            let revision = waiting(id, call).await?.revision();
            let call = call.to_owned();
            decide(id, Decision::Approve { call, revision }).await
        }
        ["deny", id, call, reason] => {
            let call = waiting(id, call).await?.id().to_owned();
            let reason = reason.to_owned();
            decide(id, Decision::Deny { call, reason }).await
        }
        ["wait", id] => {
            println!(
                "{}",
                workflow(id).await?.get_result(Default::default()).await?
            );
            Ok(())
        }
        _ => bail!(USAGE),
    }
}

async fn work() -> Result<()> {
    let runtime = Runtime::from_current_tokio(Default::default())?;
    let options = WorkerOptions::new(task_queue())
        .register_workflow::<AgentRun>()?
        .register_activities(Steps {
            agent: agent::build()?,
            store: store().await?,
        })
        .max_heartbeat_throttle_interval(HEARTBEAT_INTERVAL)
        .graceful_shutdown_period(SHUTDOWN_GRACE);
    let mut worker = Worker::new(&runtime, temporal().await?, options.build())?;
    let shut_down = worker.shutdown_handle();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| shut_down()) });
    Ok(worker.run().await?)
}

async fn start(id: &str, prompt: &str, max_steps: usize) -> Result<()> {
    let task = Task {
        prompt: Some(prompt.into()),
        decisions: Vec::new(),
        max_steps,
    };
    let options = WorkflowStartOptions::new(task_queue(), id).build();
    temporal()
        .await?
        .start_workflow(AgentRun::run, task, options)
        .await?;
    Ok(())
}

/// A signal gets no answer, so this is where a mistyped id can be told.
async fn waiting(id: &str, call: &str) -> Result<PendingCall> {
    let pending = Conversation::open(store().await?, id).await?.pending();
    let found = pending.into_iter().find(|waiting| waiting.id() == call);
    found.with_context(|| format!("no call {call:?} waits in {id:?}"))
}

async fn decide(id: &str, decision: Decision) -> Result<()> {
    Ok(workflow(id)
        .await?
        .signal(AgentRun::decide, decision, Default::default())
        .await?)
}

/// What the model wrote is quoted, so that it cannot drive the terminal.
async fn show(id: &str) -> Result<()> {
    let chat = Conversation::open(store().await?, id).await?;
    ensure!(
        !chat.is_empty(),
        "conversation {id:?} is empty: has a worker taken its first step?"
    );
    let pending = chat.pending();
    for message in chat.history() {
        if !message.text().is_empty() {
            println!("{:?}: {:?}", message.role(), message.text());
        }
        for call in message.calls() {
            println!("Call: {} {:?}", call.name(), call.arguments());
        }
    }
    for call in pending {
        println!("Waiting: {} {:?}", call.id().escape_debug(), call.reason());
    }
    Ok(())
}

async fn store() -> Result<PostgresStore> {
    let url = env::var("DATABASE_URL").context("DATABASE_URL must be set")?;
    Ok(PostgresStore::builder()
        .lease_time(HEARTBEAT_TIMEOUT)
        .connect(url)
        .await?)
}

/// The server that `TEMPORAL_ADDRESS` and Temporal's other variables name.
async fn temporal() -> Result<Client> {
    let (connection, client) =
        ClientOptions::load_from_config(Default::default()).map_err(|error| anyhow!("{error}"))?;
    Ok(Client::connect(connection, client).await?)
}

async fn workflow(id: &str) -> Result<WorkflowHandle<Client, AgentRun>> {
    Ok(temporal().await?.get_workflow_handle(id))
}

fn task_queue() -> String {
    env::var("TEMPORAL_TASK_QUEUE").unwrap_or_else(|_| "fellow".into())
}
