//! Steps per second and writes per step, with a model that answers at once.

use std::time::{Duration, Instant};

use sqlx::PgPool;
use tokio::task::JoinSet;

use crate::{schema::Schema, workload::Workload};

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

pub async fn run(url: &str) -> anyhow::Result<()> {
    println!(
        "| Work | At once | Steps/s | Range | Of bare | Commits/step | WAL/step | Stored/step |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |");
    for workers in CONCURRENCY {
        // The workloads take turns, so that a change in the machine's load hits them alike.
        let mut rounds = Workload::ALL.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (workload, rounds) in Workload::ALL.into_iter().zip(&mut rounds) {
                rounds.push(measure(url, workload, workers).await?);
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
            let low = rounds[0].steps_per_second;
            let high = rounds[ROUNDS - 1].steps_per_second;
            println!(
                "| {} | {workers} | {rate:.0} | {low:.0}–{high:.0} | {:.2} | {commits:.2} \
                 | {wal_bytes:.0} B | {table_bytes:.0} B |",
                workload.name(),
                rate / bare,
            );
        }
    }
    Ok(())
}

async fn measure(url: &str, workload: Workload, workers: usize) -> anyhow::Result<Measurement> {
    const BARE: &str =
        "CREATE TABLE bare (key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, record text)";
    let schema = Schema::create(url, "fellow_bench").await?;
    let pool = &schema.pool;
    sqlx::query(BARE).execute(pool).await?;
    let agent = workload.agent()?;

    let before = counters(pool).await?;
    let start = Instant::now();
    let mut running = JoinSet::new();
    for worker in 0..workers {
        let agent = agent.clone();
        let store = schema.store.clone();
        let pool = pool.clone();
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
    schema.remove().await?;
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
