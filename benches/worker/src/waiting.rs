//! What a worker in another process costs while many conversations wait, and how soon it acts.
//!
//! The conversations wait for a signal, with a deadline a day ahead. 1,000 are written through the
//! store, and the rest are copies of their rows. Each delay is sampled at random moments, from just
//! before `push` is called, or from the deadline. The run that is steered makes a request every 10 ms.
//! The idle share is of the worker's process over 20 s, without the database server.

use std::{
    fs,
    ops::Range,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use fellow::{Conversation, Stop, Store};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    place::{connect, multiply},
    replica::{self, stamp},
};

const FEW: usize = 1_000;
const MANY: usize = 100_000;
const WRITERS: usize = 10;
const IDLE_TIME: Duration = Duration::from_secs(20);
const SAMPLES: usize = 300;
/// The pause between two samples is drawn from this many milliseconds, so that it follows no poll.
const PAUSES: Range<u64> = 0..160;

pub async fn run(name: &str, place: &str) -> Result<()> {
    let store = connect(place).await?;
    println!("| An idle worker on {name} | Share of a core | Resident memory |");
    println!("| --- | ---: | ---: |");
    fill(&store).await?;
    for count in [FEW, MANY] {
        if count == MANY {
            multiply(place).await?;
        }
        ensure!(store.list().await?.len() == count);
        let (percent, kilobytes) = Replica::start(place).await?.idle().await?;
        println!("| {count} wait | {percent:.2}% | {kilobytes} kB |");
    }

    println!("\n| On {name}, while {MANY} wait | Median, ms | 99th percentile, ms | Longest, ms |");
    println!("| --- | ---: | ---: | ---: |");
    let mut replica = Replica::start(place).await?;
    for case in [Case::Start, Case::Steer, Case::Deadline] {
        let sending = async {
            for number in 0..SAMPLES {
                case.send(store.clone(), number).await?;
                sleep(Duration::from_millis(fastrand::u64(PAUSES))).await;
            }
            anyhow::Ok(())
        };
        let ((), delays) = tokio::try_join!(sending, replica.delays())?;
        let [median, high, longest] =
            [50, 99, 100].map(|percent| delays[(SAMPLES - 1) * percent / 100] / 1000);
        println!("| {} | {median} | {high} | {longest} |", case.title());
    }
    Ok(())
}

/// Each conversation has a tenant, and waits for a signal with a deadline a day ahead.
async fn fill(store: &Arc<dyn Store>) -> Result<()> {
    let agent = replica::agent()?;
    let mut writing = JoinSet::new();
    for writer in 0..WRITERS {
        let store = store.clone();
        let agent = agent.clone();
        let own = (writer..FEW).step_by(WRITERS);
        writing.spawn(async move {
            for number in own {
                let chat = Conversation::new();
                chat.set_metadata("tenant", number.to_string()).await?;
                let outcome = agent.run("wait").conversation(&chat).await?;
                ensure!(outcome.stop() == Stop::Waiting, "{outcome:?}");
                let copy = chat.copy_to(store.clone(), number.to_string()).await?;
                ensure!(copy.due_at() > Some(SystemTime::now()), "{copy:?}");
            }
            anyhow::Ok(())
        });
    }
    writing.join_all().await.into_iter().collect()
}

#[derive(Clone, Copy)]
enum Case {
    Start,
    Steer,
    Deadline,
}

impl Case {
    fn title(self) -> &'static str {
        match self {
            Self::Start => "From a message to its run's first request",
            Self::Steer => "From a message to the request of a run that it steers",
            Self::Deadline => "From a deadline to its handler",
        }
    }

    async fn send(self, store: Arc<dyn Store>, number: usize) -> Result<()> {
        let report = || format!("report {}", stamp(SystemTime::now()));
        match self {
            Self::Start => {
                let id = (number * (MANY / SAMPLES)).to_string();
                Conversation::open(store, id).await?.push(report()).await?;
            }
            Self::Steer => {
                let id = format!("steered {number}");
                let chat = Conversation::open(store.clone(), &id).await?;
                chat.push("work").await?;
                while !store.read(&id, 0).await?.concat().contains("\"look\"") {
                    sleep(Duration::from_millis(fastrand::u64(20..60))).await;
                }
                chat.push(report()).await?;
            }
            Self::Deadline => {
                let chat = Conversation::open(store, format!("napping {number}")).await?;
                let until = SystemTime::now() + Duration::from_secs(2);
                chat.push(format!("nap {}", stamp(until))).await?;
            }
        }
        Ok(())
    }
}

struct Replica {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Replica {
    async fn start(place: &str) -> Result<Self> {
        let mut process = Command::new(std::env::current_exe()?)
            .env(replica::PLACE, place)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let lines = BufReader::new(process.stdout.take().context("no output")?).lines();
        let mut replica = Self { process, lines };
        ensure!(replica.line().await? == "ready");
        Ok(replica)
    }

    async fn line(&mut self) -> Result<String> {
        let line = timeout(Duration::from_secs(60), self.lines.next_line()).await;
        line.context("the worker is silent")??
            .context("the worker has ended")
    }

    /// In microseconds, sorted.
    async fn delays(&mut self) -> Result<Vec<u64>> {
        let mut delays = Vec::new();
        while delays.len() < SAMPLES {
            delays.push(self.line().await?.parse()?);
        }
        delays.sort_unstable();
        Ok(delays)
    }

    /// Its percentage of a core, and its resident memory in kilobytes.
    async fn idle(self) -> Result<(f64, u64)> {
        let folder = format!("/proc/{}", self.process.id().context("no process")?);
        sleep(Duration::from_secs(1)).await;
        let start = Instant::now();
        let before = cpu_time(&folder)?;
        sleep(IDLE_TIME).await;
        let share = (cpu_time(&folder)? - before).div_duration_f64(start.elapsed());
        let status = fs::read_to_string(format!("{folder}/status"))?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kilobytes = resident.context("no VmRSS")?.trim_end_matches("kB").trim();
        Ok((share * 100.0, kilobytes.parse()?))
    }
}

/// The time that a process has run for. Its `stat` counts threads that have ended too, in hundredths of
/// a second.
fn cpu_time(folder: &str) -> Result<Duration> {
    let stat = fs::read_to_string(format!("{folder}/stat"))?;
    let (_, after_name) = stat.rsplit_once(") ").context("no name")?;
    let user_and_system = after_name.split(' ').skip(11).take(2);
    let ticks: u64 = user_and_system
        .map(str::parse::<u64>)
        .sum::<Result<_, _>>()?;
    Ok(Duration::from_millis(ticks * 10))
}
