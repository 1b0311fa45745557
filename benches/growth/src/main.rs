//! Measures each job at two sizes, and prints how much more CPU ten times the size takes. Then it
//! measures the memory of many watchers. This needs Linux.

mod jobs;
mod meter;

use anyhow::{Result, ensure};

use meter::Meter;

const ROUNDS: usize = 5;
const MOST_GROWTH: f64 = 15.0;
const MOST_MEGABYTES: f64 = 30.0;

/// The median of the ratios within a round. Says whether that is within the limit.
async fn growth(
    name: &str,
    size: usize,
    job: impl AsyncFn(usize, &mut Meter) -> Result<()>,
) -> Result<bool> {
    let cpu_at = async |size: usize| -> Result<f64> {
        let mut meter = Meter::start()?;
        job(size, &mut meter).await?;
        meter.cpu_seconds()
    };
    let mut rounds: Vec<(f64, f64)> = Vec::new();
    for _ in 0..ROUNDS {
        let small = cpu_at(size).await?;
        rounds.push((cpu_at(size * 10).await? / small, small));
    }
    rounds.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (ratio, small) = rounds[ROUNDS / 2];
    println!("| {name} | {size} | {:.1} ms | {ratio:.1} |", small * 1e3);
    Ok(ratio <= MOST_GROWTH)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // This comes first, since it reads the peak of the whole process.
    let megabytes = jobs::watchers(200).await?;

    println!("| Job | Size | CPU | At ten times the size |\n| --- | ---: | ---: | ---: |");
    let within_the_limit = [
        growth(
            "Approvals in one chat, on a kept handle",
            100,
            jobs::approvals,
        )
        .await?,
        growth(
            "Nested calls of one handler, in a store",
            1_000,
            jobs::nested_calls,
        )
        .await?,
        growth(
            "Unknown outcomes, with `distinct_by`",
            500,
            jobs::distinct_losses,
        )
        .await?,
        growth(
            "Unknown outcomes, each approved in spite of the last",
            500,
            jobs::approved_losses,
        )
        .await?,
        growth("Paging through a `FileStore`", 300, jobs::paging).await?,
        growth(
            "Fields of a call whose default a policy reads",
            20,
            jobs::defaults,
        )
        .await?,
        growth("Kilobytes of an approver's arguments", 400, jobs::edits).await?,
        growth("Steps of a timeline, with its page", 1_000, jobs::timeline).await?,
        growth("Calls of a rehearsed turn", 1_000, jobs::rehearsal).await?,
    ];
    println!(
        "\nWith 200 watchers at the end of a chat of 1.1 MB, the process peaks at {megabytes:.1} MB."
    );
    ensure!(
        !within_the_limit.contains(&false),
        "a job costs over {MOST_GROWTH} times as much"
    );
    ensure!(megabytes < MOST_MEGABYTES, "the watchers take too much");
    Ok(())
}
