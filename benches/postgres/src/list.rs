//! What a page of a list costs among few conversations and among many.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fellow::{Conversation, ConversationQuery, ConversationStatus, Message, PostgresStore, Store};
use tokio::task::JoinSet;

use crate::schema::Schema;

const FEW: usize = 1_000;
const MANY: usize = 100_000;
const CHATS_OF_A_USER: usize = 100;
const WRITERS: usize = 10;
const SAMPLES: usize = 301;
const TITLES: [&str; 4] = [
    "The newest",
    "Halfway down the list",
    "Of one user",
    "The interrupted",
];

pub async fn run(url: &str) -> Result<()> {
    let few = filled(url, "fellow_bench_few", FEW).await?;
    let many = filled(url, "fellow_bench_many", MANY).await?;
    let among_few = queries(&few.store, FEW).await?;
    let among_many = queries(&many.store, MANY).await?;

    println!("| A page of 50 | Among {FEW}, µs | Among {MANY}, µs | Ratio |");
    println!("| --- | ---: | ---: | ---: |");
    for (index, title) in TITLES.iter().enumerate() {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..SAMPLES {
            times[0].push(time_page(&few.store, &among_few[index]).await?);
            times[1].push(time_page(&many.store, &among_many[index]).await?);
        }
        let [few, many] = times.map(median_micros);
        println!("| {title} | {few:.0} | {many:.0} | {:.2} |", many / few);
    }
    few.remove().await?;
    many.remove().await
}

async fn filled(url: &str, name: &'static str, count: usize) -> Result<Schema> {
    let schema = Schema::create(url, name).await?;
    let mut writing = JoinSet::new();
    for writer in 0..WRITERS {
        let store = schema.store.clone();
        writing.spawn(async move {
            for number in (writer..count).step_by(WRITERS) {
                write(store.clone(), number, count).await?;
            }
            anyhow::Ok(())
        });
    }
    for written in writing.join_all().await {
        written?;
    }
    // The server does this by itself within a minute.
    let analyze = sqlx::raw_sql("ANALYZE fellow_conversations");
    analyze.execute(&schema.pool).await?;
    Ok(schema)
}

/// A user's conversations are spread over the whole list, and one in eleven has no answer yet.
async fn write(store: PostgresStore, number: usize, count: usize) -> Result<()> {
    let chat = Conversation::new();
    let user = number % (count / CHATS_OF_A_USER);
    chat.set_metadata("user", user.to_string()).await?;
    chat.push("Hello?").await?;
    if !number.is_multiple_of(11) {
        chat.push(Message::assistant("Hello.")).await?;
    }
    chat.copy_to(store, number.to_string()).await?;
    Ok(())
}

/// One for each of [`TITLES`].
async fn queries(store: &PostgresStore, count: usize) -> Result<[ConversationQuery; 4]> {
    const STRIDE: usize = 500;
    let mut halfway = ConversationQuery::new();
    for _ in 0..count / 2 / STRIDE {
        let page = store.find(&halfway.limit(STRIDE)).await?;
        halfway = ConversationQuery::new().after(page.next().context("the list is too short")?);
    }
    Ok([
        ConversationQuery::new(),
        halfway,
        ConversationQuery::new().metadata("user", "7"),
        ConversationQuery::new().status(ConversationStatus::Interrupted),
    ])
}

async fn time_page(store: &PostgresStore, query: &ConversationQuery) -> Result<Duration> {
    let start = Instant::now();
    let page = store.find(query).await?;
    let time = start.elapsed();
    let found = page.conversations().len();
    ensure!(found == query.get_limit(), "{query:?} found {found}");
    Ok(time)
}

fn median_micros(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
}
