//! Jobs for a `Worker`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fellow::{Agent, Conversation, Stop, Worker, commands};

use crate::{
    meter::Meter,
    model::{calling, pay, read},
    stores::{Kind, Scratch},
    table::Table,
};

pub async fn measure(table: &mut Table, kind: Kind) -> Result<()> {
    let job = async |size, meter: &mut Meter| backlog(kind, size, meter).await;
    table
        .row("Due conversations of 3 effects", 100, job)
        .await?;
    let job = async |size, meter: &mut Meter| long_run(kind, size, meter).await;
    table.row("Effects of one run", 100, job).await?;
    let job = async |size, meter: &mut Meter| long_history(kind, size, meter).await;
    table.row("Steps of 2 KB before a turn", 200, job).await
}

/// Prompts this many conversations, and measures a worker that finishes them.
async fn work(scratch: &Scratch, agent: Agent, chats: usize, meter: &mut Meter) -> Result<()> {
    for number in 0..chats {
        let chat = Conversation::open(scratch.store.clone(), scratch.id(number)).await?;
        chat.push("Go on.").await?;
    }
    meter.restart()?;

    let (sender, mut endings) = tokio::sync::mpsc::unbounded_channel();
    let worker = Worker::new(scratch.store.clone(), move |chat| agent.resume(chat))
        .on_end(move |_, ending| {
            let _ = sender.send(ending);
            async {}
        })
        .spawn();
    for _ in 0..chats {
        let outcome = endings.recv().await.context("the worker has ended")??;
        ensure!(outcome.stop() == Stop::Finished);
    }
    meter.stop()?;
    worker.drain(Duration::from_secs(5)).await;
    Ok(())
}

async fn backlog(kind: Kind, chats: usize, meter: &mut Meter) -> Result<()> {
    let agent = calling("pay", 3).commands(commands![pay]).build()?;
    work(&Scratch::new(kind).await?, agent, chats, meter).await
}

async fn long_run(kind: Kind, effects: usize, meter: &mut Meter) -> Result<()> {
    let agent = calling("pay", effects).commands(commands![pay]).build()?;
    work(&Scratch::new(kind).await?, agent, 1, meter).await
}

async fn long_history(kind: Kind, steps: usize, meter: &mut Meter) -> Result<()> {
    let scratch = Scratch::new(kind).await?;
    let chat = Conversation::open(scratch.store.clone(), scratch.id(0)).await?;
    let reader = calling("read", steps).commands(commands![read]).build()?;
    reader.run("Read.").conversation(&chat).await?.finished()?;
    drop(chat);

    let agent = calling("pay", 1).commands(commands![pay]).build()?;
    work(&scratch, agent, 1, meter).await
}
