//! The jobs. Each checks that it has done all its work.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use fellow::{
    Agent, AgentBuilder, Call, Client, Command, CommandError, Context, Conversation,
    ConversationQuery, Error, Event, FileStore, Message, Registry, Reply, Request, Stop, Store,
    command, commands,
    policy::{Decision, Invocation, RequireUserConfirmation},
    serde_json::json,
    testing::Rehearsal,
};
use tempfile::TempDir;

use crate::meter::{Meter, peak_megabytes};

/// A model that calls one command for the orders from 0 up, and then is done.
struct Caller {
    name: &'static str,
    calls: usize,
    made: AtomicUsize,
}

#[fellow::async_trait]
impl Client for Caller {
    async fn complete(&self, _: Request<'_>) -> Result<Reply, Error> {
        let order = self.made.fetch_add(1, Relaxed);
        if order >= self.calls {
            return Ok(Reply::new(Message::assistant("Done.")));
        }
        let arguments = json!({"order": order}).to_string();
        let call = Call::new(format!("call_{order}"), self.name, arguments);
        Ok(Reply::new(Message::assistant("").with_call(call)))
    }
}

fn calling(name: &'static str, calls: usize) -> AgentBuilder {
    let made = AtomicUsize::new(0);
    Agent::builder(Caller { name, calls, made }).max_steps(usize::MAX)
}

/// Pays an order.
#[command]
async fn pay(#[arg] order: usize, #[arg] memo: Option<String>) -> String {
    format!(
        "Order {order} is paid, with {} bytes of memo.",
        memo.unwrap_or_default().len()
    )
}

/// Pays an order, and loses the reply.
#[command]
async fn lose(#[arg] order: usize) -> Result<(), CommandError> {
    Err(CommandError::outcome_unknown(format!(
        "no reply for order {order}"
    )))
}

/// Gives a page of 2 KB.
#[command(read_only)]
async fn read(#[arg] order: usize) -> String {
    format!("{order:2000}")
}

async fn stored() -> Result<(Conversation, TempDir)> {
    let folder = tempfile::tempdir()?;
    Ok((
        Conversation::open(FileStore::new(&folder), "chat").await?,
        folder,
    ))
}

pub async fn approvals(size: usize, _: &mut Meter) -> Result<()> {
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

pub async fn nested_calls(size: usize, _: &mut Meter) -> Result<()> {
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

pub async fn distinct_losses(size: usize, _: &mut Meter) -> Result<()> {
    let agent = calling("lose", size).commands(lose::command().distinct_by(["order"]));
    let outcome = agent.build()?.run("Pay.").await?;
    ensure!(outcome.conversation().unknown_outcomes().len() == size);
    Ok(())
}

pub async fn approved_losses(size: usize, _: &mut Meter) -> Result<()> {
    let agent = calling("lose", size).commands(commands![lose]);
    let outcome = agent
        .approver(|_| async { true })
        .build()?
        .run("Pay.")
        .await?;
    ensure!(outcome.conversation().decisions().len() == size - 1);
    Ok(())
}

pub async fn paging(size: usize, meter: &mut Meter) -> Result<()> {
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

pub async fn defaults(size: usize, _: &mut Meter) -> Result<()> {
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

pub async fn edits(kilobytes: usize, _: &mut Meter) -> Result<()> {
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

pub async fn timeline(steps: usize, meter: &mut Meter) -> Result<()> {
    let agent = calling("read", steps - 1)
        .commands(commands![read])
        .build()?;
    let outcome = agent.run("Read.").await?;
    meter.restart()?;

    let timeline = outcome.conversation().timeline();
    let page = timeline.to_html();
    meter.stop()?;
    ensure!(timeline.steps() == steps && page.contains("Done."));
    ensure!(meter.cpu_seconds()? < 1.0, "a timeline takes over a second");
    Ok(())
}

pub async fn rehearsal(calls: usize, meter: &mut Meter) -> Result<()> {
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
