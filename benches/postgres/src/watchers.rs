//! How long an event takes to reach those who watch a running conversation.
//!
//! The runs and the watchers share one store, and so its default pool. The time starts when the
//! model gives its reply, so it includes the reply's commit.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fellow::{
    Agent, Client, Conversation, Error, Event, Message, PostgresStore, Reply, Request, Watch,
    commands,
};
use tokio::task::JoinSet;

use crate::{
    schema::Schema,
    workload::{STEPS_PER_RUN, change, next_reply},
};

const CONVERSATIONS: u32 = 100;
const WATCHERS_OF_EACH: usize = 10;
const REPLY_TIME: Duration = Duration::from_millis(250);
const ROUNDS: usize = 3;

pub async fn run(url: &str) -> Result<()> {
    println!("| Round | Replies seen | Median, ms | 99th percentile, ms | Longest, ms |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    for round in 1..=ROUNDS {
        let schema = Schema::create(url, "fellow_bench").await?;
        let mut delays = measure(&schema.store).await?;
        schema.remove().await?;
        delays.sort();
        let [median, high, longest] =
            [50, 99, 100].map(|percent| delays[(delays.len() - 1) * percent / 100].as_millis());
        println!(
            "| {round} | {} | {median} | {high} | {longest} |",
            delays.len()
        );
    }
    Ok(())
}

async fn measure(store: &PostgresStore) -> Result<Vec<Duration>> {
    let start = Instant::now();
    let agent = Agent::builder(StampingModel { start })
        .commands(commands![change])
        .build()?;
    let mut watching = JoinSet::new();
    let mut chats = Vec::new();
    for number in 0..CONVERSATIONS {
        let open = || Conversation::open(store.clone(), number.to_string());
        for _ in 0..WATCHERS_OF_EACH {
            watching.spawn(delays_of(open().await?.watch(0), start));
        }
        chats.push(open().await?);
    }

    let mut runs = Vec::new();
    for chat in &chats {
        runs.push(agent.run("Work.").conversation(chat).spawn());
        // Spreads the replies evenly.
        tokio::time::sleep(REPLY_TIME / CONVERSATIONS).await;
    }
    for run in runs {
        run.await?.finished()?;
    }
    let mut delays = Vec::new();
    for seen in watching.join_all().await {
        delays.extend(seen?);
    }
    Ok(delays)
}

/// How late one watcher saw each reply of a run.
async fn delays_of(mut watch: Watch, start: Instant) -> Result<Vec<Duration>> {
    let mut delays = Vec::new();
    loop {
        match watch.next().await.context("a watch has ended")?? {
            (_, Event::Replied { text, .. }) => {
                delays.push(start.elapsed() - Duration::from_micros(text.parse()?));
            }
            (_, Event::End { .. }) => break,
            _ => {}
        }
    }
    ensure!(
        delays.len() == STEPS_PER_RUN,
        "a watcher saw {} replies",
        delays.len()
    );
    Ok(delays)
}

/// Writes into each reply when it was given.
struct StampingModel {
    start: Instant,
}

#[fellow::async_trait]
impl Client for StampingModel {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        tokio::time::sleep(REPLY_TIME).await;
        let stamp = self.start.elapsed().as_micros().to_string();
        Ok(next_reply(request, Message::assistant(stamp), "change"))
    }
}
