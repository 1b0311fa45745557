//! Measures `PostgresStore` with a model that answers at once, and prints a Markdown table.
//!
//! It needs a server of its own in `DATABASE_URL`, since it reads that server's counters:
//!
//! ```sh
//! eval "$(.ci/servers start postgres)"
//! cargo run --release --manifest-path benches/postgres/Cargo.toml
//! ```

mod workload;

use std::time::{Duration, Instant};

use anyhow::Context;
use fellow::PostgresStore;
use sqlx::{PgPool, postgres::PgPoolOptions};
use tokio::task::JoinSet;
use workload::Workload;

const CONCURRENCY: [usize; 3] = [1, 10, 100];
const ROUNDS: usize = 3;
const ROUND_TIME: Duration = Duration::from_secs(3);

/// All but the rate are per step.
struct Measurement {
    steps_per_second: f64,
    commits: f64,
    wal_bytes: f64,
    table_bytes: f64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("DATABASE_URL").context("DATABASE_URL is not set")?;
    // The settings of the pool that `PostgresStore::connect` makes.
    let options = PgPoolOptions::new()
        .max_connections(10)
        .test_before_acquire(false);
    let schema = [("search_path", "fellow_bench")];
    let server = url
        .parse::<sqlx::postgres::PgConnectOptions>()?
        .options(schema);
    let pool = options.connect_with(server).await?;

    println!(
        "| Work | At once | Steps/s | Range | Of bare | Commits/step | WAL/step | Stored/step |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |");
    for workers in CONCURRENCY {
        // The workloads take turns, so that a change in the machine's load hits them alike.
        let mut rounds = Workload::ALL.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (workload, rounds) in Workload::ALL.into_iter().zip(&mut rounds) {
                rounds.push(measure(&pool, workload, workers).await?);
            }
        }
        for rounds in &mut rounds {
            rounds.sort_by(|a, b| a.steps_per_second.total_cmp(&b.steps_per_second));
        }
        let bare = rounds[0][ROUNDS / 2].steps_per_second;
        for (workload, rounds) in Workload::ALL.into_iter().zip(&rounds) {
            let Measurement {
                steps_per_second: rate,
                commits,
                wal_bytes,
                table_bytes,
            } = rounds[ROUNDS / 2];
            let (low, high) = (
                rounds[0].steps_per_second,
                rounds[ROUNDS - 1].steps_per_second,
            );
            println!(
                "| {} | {workers} | {rate:.0} | {low:.0}–{high:.0} | {:.2} | {commits:.2} \
                 | {wal_bytes:.0} B | {table_bytes:.0} B |",
                workload.name(),
                rate / bare,
            );
        }
    }
    sqlx::query("DROP SCHEMA fellow_bench CASCADE")
        .execute(&pool)
        .await?;
    Ok(())
}

async fn measure(pool: &PgPool, workload: Workload, workers: usize) -> anyhow::Result<Measurement> {
    const RESET: &str = "
        DROP SCHEMA IF EXISTS fellow_bench CASCADE;
        CREATE SCHEMA fellow_bench;
        CREATE TABLE bare (key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, record text)";
    sqlx::raw_sql(RESET).execute(pool).await?;
    let (store, agent) = (
        PostgresStore::from_pool(pool.clone()).await?,
        workload.agent()?,
    );

    let (before, start) = (counters(pool).await?, Instant::now());
    let mut running = JoinSet::new();
    for worker in 0..workers {
        let (agent, store, pool) = (agent.clone(), store.clone(), pool.clone());
        running.spawn(async move {
            let mut steps = 0;
            while start.elapsed() < ROUND_TIME {
                steps += workload
                    .once(&agent, &store, &pool, &format!("{worker}-{steps}"))
                    .await?;
            }
            anyhow::Ok(steps)
        });
    }
    let steps = running
        .join_all()
        .await
        .into_iter()
        .sum::<anyhow::Result<usize>>()? as f64;
    let steps_per_second = steps / start.elapsed().as_secs_f64();

    let after = counters(pool).await?;
    let [commits, wal_bytes, table_bytes] = [0, 1, 2].map(|i| (after[i] - before[i]) / steps);
    Ok(Measurement {
        steps_per_second,
        commits,
        wal_bytes,
        table_bytes,
    })
}

/// The server's count of transactions that wrote, of WAL bytes, and of bytes in tables and indexes.
async fn counters(pool: &PgPool) -> sqlx::Result<[f64; 3]> {
    const COUNTERS: &str = "
        SELECT pg_snapshot_xmax(pg_current_snapshot())::text::float8,
            (pg_current_wal_insert_lsn() - '0/0')::float8,
            sum(pg_total_relation_size(oid))::float8
        FROM pg_class WHERE relnamespace = 'fellow_bench'::regnamespace AND relkind = 'r'";
    let row: (f64, f64, f64) = sqlx::query_as(COUNTERS).fetch_one(pool).await?;
    Ok(row.into())
}
