//! A worker, and the commands that send to its conversations. See `docs/temporal.md`.

mod agent;

use std::{env, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use fellow::{Conversation, PostgresStore, Store, Worker};
use fellow_temporal::Temporal;
use temporalio_client::{Client, ClientOptions};
use tokio::signal::ctrl_c;

const USAGE: &str = "usage: demo COMMAND
  worker                 finishes what is due, until Ctrl-C
  say ID TEXT            sends a message to the conversation ID
  show ID                prints the conversation, and the calls that wait
  approve ID CALL        lets a waiting call run
  deny ID CALL REASON    refuses it
  signal ID NAME TEXT    sends a signal, such as `build`
  cancel ID              cancels the run, and all that waits
Temporal schedules the runs if TEMPORAL_ADDRESS is set, and otherwise the worker itself does.";

/// As long as Temporal takes to notice a dead worker.
const LEASE_TIME: Duration = Duration::from_secs(10);
const DRAIN_TIME: Duration = Duration::from_secs(5);

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<String> = env::args_os()
        .skip(1)
        .map(|arg| arg.display().to_string())
        .collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["worker"] => work().await?,
        ["say", id, text] => open(id).await?.push(text).await?,
        ["show", id] => show(&open(id).await?),
        ["approve", id, call] => open(id).await?.approve(call).await?,
        ["deny", id, call, reason] => open(id).await?.deny(call, reason).await?,
        ["signal", id, name, text] => open(id).await?.signal(name, text).await?,
        ["cancel", id] => open(id).await?.cancel().await?,
        _ => bail!(USAGE),
    }
    Ok(())
}

async fn work() -> Result<()> {
    let agent = agent::build()?;
    let worker = Worker::new(store().await?, move |chat| agent.resume(chat)).on_end(
        |chat, ended| async move {
            let ended = ended.map_or_else(
                |error| error.to_string(),
                |outcome| outcome.stop().to_string(),
            );
            eprintln!("{:?}: {ended:?}", chat.id().unwrap_or_default());
        },
    );
    if let Some(temporal) = temporal().await? {
        return Ok(temporal.work(worker, ctrl_c(), DRAIN_TIME).await?);
    }
    let worker = worker.spawn();
    ctrl_c().await?;
    worker.drain(DRAIN_TIME).await;
    Ok(())
}

async fn open(id: &str) -> Result<Conversation> {
    let store: Arc<dyn Store> = match temporal().await? {
        Some(temporal) => Arc::new(temporal.store(store().await?)),
        None => Arc::new(store().await?),
    };
    Ok(Conversation::open(store, id).await?)
}

/// What the model wrote is quoted, so that it cannot drive the terminal.
fn show(chat: &Conversation) {
    for message in chat.history() {
        if !message.text().is_empty() {
            println!("{:?}: {:?}", message.role(), message.text());
        }
        for call in message.calls() {
            println!("Call: {} {:?}", call.name(), call.arguments());
        }
    }
    for call in chat.pending() {
        println!(
            "Waiting: {} {:?}",
            call.id().escape_debug(),
            call.signal().unwrap_or(call.reason())
        );
    }
}

async fn store() -> Result<PostgresStore> {
    let url = env::var("DATABASE_URL").context("DATABASE_URL must be set")?;
    let builder = PostgresStore::builder().lease_time(LEASE_TIME);
    Ok(builder.connect(url).await?)
}

/// The server that `TEMPORAL_ADDRESS` and Temporal's other variables name.
async fn temporal() -> Result<Option<Temporal>> {
    if env::var_os("TEMPORAL_ADDRESS").is_none() {
        return Ok(None);
    }
    let (connection, client) =
        ClientOptions::load_from_config(Default::default()).map_err(|error| anyhow!("{error}"))?;
    Ok(Some(Temporal::new(
        Client::connect(connection, client).await?,
        task_queue(),
    )))
}

fn task_queue() -> String {
    env::var("TEMPORAL_TASK_QUEUE").unwrap_or_else(|_| "fellow".into())
}
