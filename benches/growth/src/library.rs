//! Jobs for the library alone.

use anyhow::{Result, ensure};
use fellow::{
    Command, CommandError, Context, Conversation, ConversationQuery, Event, FileStore, Registry,
    Stop, Store, command, commands,
    policy::{Decision, Invocation, RequireUserConfirmation},
    serde_json::json,
    testing::Rehearsal,
};
use tempfile::TempDir;

use crate::{
    meter::{Meter, peak_megabytes},
    model::{calling, pay, read},
    table::Table,
};

pub async fn measure(table: &mut Table) -> Result<()> {
    table.row("Steps of 2 KB, in memory", 1_000, steps).await?;
    table.row("Approvals in one chat", 100, approvals).await?;
    table
        .row("Nested calls, in a store", 1_000, nested_calls)
        .await?;
    table
        .row("Doubts, with `distinct_by`", 500, distinct_losses)
        .await?;
    table
        .row("Doubts, each approved", 500, approved_losses)
        .await?;
    table
        .row("Paging through a `FileStore`", 300, paging)
        .await?;
    table
        .row("Defaults that a policy reads", 20, defaults)
        .await?;
    table.row("Kilobytes of an edit", 400, edits).await?;
    table.row("Steps of a timeline", 1_000, timeline).await?;
    table
        .row("Calls of a rehearsed turn", 1_000, rehearsal)
        .await
}

/// Pays an order, and loses the reply.
#[command]
async fn lose(#[arg] order: usize) -> Result<(), CommandError> {
    Err(CommandError::outcome_unknown(format!(
        "no reply for order {order}"
    )))
}

async fn stored() -> Result<(Conversation, TempDir)> {
    let folder = tempfile::tempdir()?;
    Ok((
        Conversation::open(FileStore::new(&folder), "chat").await?,
        folder,
    ))
}

async fn steps(size: usize, _: &mut Meter) -> Result<()> {
    let agent = calling("read", size).commands(commands![read]).build()?;
    ensure!(agent.run("Read.").await?.steps() == size + 1);
    Ok(())
}

async fn approvals(size: usize, _: &mut Meter) -> Result<()> {
    let agent = calling("pay", size).commands(commands![pay]);
    let agent = agent.policy(RequireUserConfirmation::default()).build()?;
    let (chat, _folder) = stored().await?;
    let mut outcome = agent.run("Pay.").conversation(&chat).await?;
    while let [call] = outcome.pending() {
        chat.approve(call.id()).await?;
        outcome = agent.resume(&chat).await?;
    }
    ensure!(chat.decisions().len() == size);
    Ok(())
}

async fn nested_calls(size: usize, _: &mut Meter) -> Result<()> {
    let batch = Command::from_schema(
        "batch",
        "Pays.",
        json!({}),
        move |_, ctx: Context| async move {
            for order in 0..size {
                ctx.call("pay", json!({"order": order})).await;
            }
        },
    );
    let agent = calling("batch", 1).commands(commands![pay]);
    let agent = agent.commands(batch.resumable()).build()?;
    let (chat, _folder) = stored().await?;
    agent.run("Pay.").conversation(&chat).await?.finished()?;
    ensure!(chat.position() > 2 * size as u64);
    Ok(())
}

async fn distinct_losses(size: usize, _: &mut Meter) -> Result<()> {
    let agent = calling("lose", size).commands(lose::command().distinct_by(["order"]));
    let outcome = agent.build()?.run("Pay.").await?;
    ensure!(outcome.conversation().unknown_outcomes().len() == size);
    Ok(())
}

async fn approved_losses(size: usize, _: &mut Meter) -> Result<()> {
    let agent = calling("lose", size).commands(commands![lose]);
    let outcome = agent
        .approver(|_| async { true })
        .build()?
        .run("Pay.")
        .await?;
    ensure!(outcome.conversation().decisions().len() == size - 1);
    Ok(())
}

async fn paging(size: usize, meter: &mut Meter) -> Result<()> {
    let folder = tempfile::tempdir()?;
    Conversation::open(FileStore::new(&folder), "0")
        .await?
        .push("Hello.")
        .await?;
    for number in 1..size {
        std::fs::copy(
            folder.path().join("0.jsonl"),
            folder.path().join(format!("{number}.jsonl")),
        )?;
    }
    // The first look at a journal saves its label.
    FileStore::new(&folder)
        .find(&ConversationQuery::new())
        .await?;
    let store = FileStore::new(&folder);
    meter.restart()?;

    let mut found = 0;
    let mut query = Some(ConversationQuery::new());
    while let Some(next) = query {
        let page = store.find(&next).await?;
        found += page.conversations().len();
        query = page.next().map(|cursor| next.after(cursor));
    }
    ensure!(found == size);
    meter.stop()
}

#[fellow::input]
struct Basket {
    items: Vec<Item>,
}

#[fellow::input]
struct Item {
    order: usize,
    #[serde(default)]
    is_urgent: bool,
}

/// Counts the urgent orders.
#[command]
async fn count(args: Basket) -> usize {
    let urgent = args.items.iter().filter(|item| item.is_urgent);
    urgent.filter(|item| item.order > 0).count()
}

async fn defaults(size: usize, _: &mut Meter) -> Result<()> {
    let mut registry: Registry = commands![count];
    registry.policy(|call: &Invocation, _: &Context| {
        if call.arguments()["items"][0]["is_urgent"] == false {
            return Decision::Allow;
        }
        Decision::deny("the default is not shown")
    });
    let items: Vec<_> = (0..size).map(|order| json!({"order": order})).collect();
    let arguments = json!({"items": items}).to_string();
    let context = Context::default();
    for _ in 0..200 {
        ensure!(registry.call("count", &arguments, &context).await.text() == "0");
    }
    Ok(())
}

async fn edits(kilobytes: usize, _: &mut Meter) -> Result<()> {
    let agent = calling("pay", 1).commands(commands![pay]);
    let agent = agent.policy(RequireUserConfirmation::new("Pay?")).build()?;
    let (chat, _folder) = stored().await?;
    let outcome = agent.run("Pay.").conversation(&chat).await?;
    let edited = json!({"order": 0, "memo": "m".repeat(kilobytes * 1000)});
    chat.approve(outcome.pending()[0].id())
        .with_arguments(edited)
        .await?;
    ensure!(agent.resume(&chat).await?.stop() == Stop::Finished);
    Ok(())
}

async fn timeline(steps: usize, meter: &mut Meter) -> Result<()> {
    let agent = calling("read", steps - 1)
        .commands(commands![read])
        .build()?;
    let outcome = agent.run("Read.").await?;
    meter.restart()?;

    let timeline = outcome.conversation().timeline();
    let page = timeline.to_html();
    meter.stop()?;
    ensure!(timeline.steps() == steps && page.contains("Done."));
    ensure!(meter.used()?.cpu < 1.0, "a timeline takes over a second");
    Ok(())
}

async fn rehearsal(calls: usize, meter: &mut Meter) -> Result<()> {
    let paying = |calls| calling("pay", calls).commands(commands![pay]).build();
    let outcome = paying(calls)?.run("Pay.").await?;
    let candidate = paying(calls - 1)?;
    meter.restart()?;

    let rehearsal = Rehearsal::new(move |chat| candidate.resume(chat));
    let report = rehearsal.run(outcome.conversation()).await?;
    meter.stop()?;
    ensure!(report.turns()[0].rehearsed().steps() == calls && report.changed_effects().len() == 1);
    Ok(())
}

/// The peak memory of the process in megabytes, once this many watchers have come to the end of a long chat.
pub async fn watchers(count: usize) -> Result<f64> {
    let (chat, _folder) = stored().await?;
    let agent = calling("read", 450).commands(commands![read]).build()?;
    agent.run("Read.").conversation(&chat).await?;

    let mut watching = tokio::task::JoinSet::new();
    for _ in 0..count {
        let mut watch = chat.watch(chat.position() - 1);
        watching.spawn(async move { (watch.next().await, watch) });
    }
    for (last, _) in &watching.join_all().await {
        ensure!(matches!(last, Some(Ok((_, Event::End { .. })))));
    }
    peak_megabytes()
}
