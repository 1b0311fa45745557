//! Measures scripts by the clock, in memory, with commands that do nothing. Each figure is a median.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fellow::{
    Agent, Scripts, command, commands, policy::RequireUserConfirmation, serde_json::json,
    testing::ScriptedClient,
};

const CALLS: u32 = 10_000;
const MOST_TO_START: Duration = Duration::from_millis(1);
const MOST_FOR_A_CALL: Duration = Duration::from_micros(50);
const MOST_GROWTH: f64 = 15.0;

/// Takes effect at once.
#[command]
async fn act(#[arg] n: u32) -> u32 {
    n
}

/// Waits for an approval.
#[command]
async fn ask(#[arg] n: u32) -> u32 {
    n
}

fn agent(code: &str) -> Result<Agent> {
    let client = ScriptedClient::new().call("run_script", json!({"code": code}));
    Ok(Agent::builder(client.text("Done."))
        .commands(commands![act, ask])
        .policy_for("ask", RequireUserConfirmation::default())
        .scripts(Scripts::new())
        .build()?)
}

/// How long the last run of this script takes, after an approval of whatever waits. The script must
/// return `true`.
async fn time_of(code: &str) -> Result<Duration> {
    let agent = agent(code)?;
    let mut start = Instant::now();
    let chat = agent.run("Go.").await?.conversation().clone();
    let pending = chat.pending();
    if !pending.is_empty() {
        chat.approve_all(pending.iter().map(|call| call.id()))
            .await?;
        start = Instant::now();
        agent.resume(&chat).await?;
    }
    let time = start.elapsed();
    let result = chat.history()[2].text().into_owned();
    ensure!(result == "true", "the script gave {result}");
    Ok(time)
}

async fn median(rounds: usize, code: &str) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..rounds {
        times.push(time_of(code).await?);
    }
    times.sort();
    Ok(times[rounds / 2])
}

fn in_turn(calls: u32) -> String {
    format!("for (let n = 0; n < {calls}; n++) await commands.act({{n}});")
}

fn side_by_side(command: &str, calls: u32) -> String {
    format!(
        "await Promise.all(Array.from({{length: {calls}}}, (_, n) => commands.{command}({{n}})));"
    )
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let start = median(501, "return true").await?;
    println!(
        "| Job | Time |\n| --- | ---: |\n| A run with a script that makes no call | {start:.0?} |"
    );
    let mut is_within_the_limits = start < MOST_TO_START;

    for (name, code) in [
        ("one after another", in_turn(CALLS)),
        ("side by side", side_by_side("act", CALLS)),
    ] {
        let each = median(7, &format!("{code} return true")).await? / CALLS;
        println!("| Each of {CALLS} calls, {name} | {each:.0?} |");
        is_within_the_limits &= each < MOST_FOR_A_CALL;
    }

    let recorded: fn(u32) -> String = |calls| in_turn(calls) + "await commands.ask({n: 0});";
    let approved: fn(u32) -> String = |calls| side_by_side("ask", calls);
    for (name, code) in [("recorded", recorded), ("approved", approved)] {
        let small = median(7, &format!("{} return true", code(CALLS / 10))).await?;
        let large = median(7, &format!("{} return true", code(CALLS))).await?;
        println!(
            "| Resuming with {} {name} calls, and with {CALLS} | {small:.1?}, {large:.1?} |",
            CALLS / 10
        );
        is_within_the_limits &= large.div_duration_f64(small) < MOST_GROWTH;
    }
    ensure!(is_within_the_limits, "a figure is past its limit");
    Ok(())
}
