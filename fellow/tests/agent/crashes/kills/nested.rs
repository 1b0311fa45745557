//! A run three levels deep: an agent, its sub-agent, a resumable command, and `pay`.

use std::{fs, io::Write, path::PathBuf};

use fellow::{Agent, Context, Message, Registry, State, Stop, command};
use serde_json::json;

use super::harness::{Backend, Harness, Job, Model, Numbered, Points, ROUNDS, calling};

/// The sub-agent is called twice, and settles two orders the first time. Each has three payments.
const ORDERS: [&[usize]; 2] = [&[0, 1], &[2]];
const PAYMENTS: usize = 9;

/// A file with a line for each request and each payment, which outlives the process.
#[derive(Clone)]
struct Log {
    file: PathBuf,
    points: Points,
}

impl Log {
    fn note(&self, line: &str) {
        let file = fs::File::options()
            .create(true)
            .append(true)
            .open(&self.file);
        file.unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
        self.points.pass();
    }
}

fn lines_of(job: &Job) -> Vec<String> {
    let text = fs::read_to_string(job.folder.join("log")).unwrap_or_default();
    text.lines().map(String::from).collect()
}

/// Pays.
#[command(distinct_by = "n")]
async fn pay(args: Numbered, log: State<Log>) -> String {
    log.note(&format!("pay {}", args.n));
    format!("paid {}", args.n)
}

/// Settles an order: one payment, and then two side by side.
#[command]
async fn settle(args: Numbered, ctx: &Context) -> String {
    let payment = async |part| {
        let result = ctx.call("pay", json!({"n": 3 * args.n + part})).await;
        format!("<{}>", result.text())
    };
    let first = payment(0).await;
    let (second, third) = tokio::join!(payment(1), payment(2));
    format!("{first}{second}{third}")
}

/// Each reply has a mark of its own in its text, which is logged when the reply is asked for.
fn build(job: &Job, points: &Points) -> Agent {
    let log = Log {
        file: job.folder.join("log"),
        points: points.clone(),
    };
    let model = |act: fn(&str, &str, usize) -> Option<Message>| {
        let log = log.clone();
        Model(move |task: &str, results: &[String]| {
            let mark = format!("reply {} to {task};", results.len());
            log.note(&mark);
            let answer = || Message::assistant(format!("{mark} {}", results.concat()));
            act(&mark, task, results.len()).unwrap_or_else(answer)
        })
    };
    let clerk = model(|mark, task, done| {
        let order = ORDERS[task.parse::<usize>().unwrap()].get(done)?;
        Some(calling(mark, "settle", json!({"n": order})))
    });
    let boss = model(|mark, _, done| {
        ORDERS.get(done)?;
        Some(calling(mark, "clerk", json!({"task": done.to_string()})))
    });
    let clerk = Agent::builder(clerk)
        .commands(Registry::from_iter([
            settle::command().resumable(),
            pay::command(),
        ]))
        .state(log.clone());
    let clerk = clerk
        .build()
        .unwrap()
        .into_command("clerk", "Settles orders.");
    Agent::builder(boss)
        .commands(Registry::from_iter([clerk]))
        .build()
        .unwrap()
}

pub(crate) async fn every_run_finishes_and_nothing_is_done_twice<B: Backend>() {
    let Some(mut harness) = Harness::<B>::start(build).await else {
        return;
    };
    harness.rehearse(&harness.job("rehearsal")).await;
    let mut interrupted = 0;
    for round in 0..ROUNDS {
        let job = harness.job(round);
        let mut crashes = Vec::new();
        for kill in harness.kills_of(round) {
            harness.run_and_kill(&job, kill);
            crashes.push((harness.records(&job).await, lines_of(&job).len()));
        }
        let (_, outcome) = harness.recover(&job).await;
        let records = harness.records(&job).await;
        let lines = lines_of(&job);
        let case = format!("round {round}: {lines:#?} {records:#?}");
        assert_eq!(outcome.stop(), Stop::Finished, "{case}");

        for (recorded, logged) in &crashes {
            assert!(records.starts_with(recorded), "an entry was lost in {case}");
            for mark in lines[*logged..]
                .iter()
                .filter(|line| line.starts_with("reply"))
            {
                let was_recorded = recorded.iter().any(|record| record.contains(mark));
                assert!(!was_recorded, "{mark} was asked for again in {case}");
            }
        }

        let results: Vec<_> = outcome.text().split('<').skip(1).collect();
        assert_eq!(results.len(), PAYMENTS, "{case}");
        let mut unknown = 0;
        for (number, result) in results.into_iter().enumerate() {
            let starts = lines
                .iter()
                .filter(|line| **line == format!("pay {number}"))
                .count();
            if result.starts_with(&format!("paid {number}>")) {
                assert_eq!(starts, 1, "payment {number} in {case}");
            } else {
                assert!(
                    starts <= 1 && result.contains("interrupted"),
                    "{result} in {case}"
                );
                unknown += 1;
            }
        }
        assert!(unknown <= 2 * crashes.len(), "{case}");
        interrupted += unknown;
    }
    assert!(
        interrupted >= PAYMENTS,
        "only {interrupted} kills fell on a payment"
    );
}
