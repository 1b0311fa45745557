//! The first invocation records a run to `recording.jsonl`. Later ones replay it, with no model.

use std::path::Path;

use fellow::{
    Agent, command, commands,
    testing::{Recorder, Replay},
};
use fellow_examples::{client, plain, show, task};

const RECORDING: &str = "recording.jsonl";

#[fellow::input]
struct ReverseInput {
    /// The text to reverse
    text: String,
}

/// Writes a text backwards.
#[command(read_only)]
fn reverse(args: ReverseInput) -> String {
    args.text.chars().rev().collect()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let agent = if Path::new(RECORDING).exists() {
        Agent::builder(Replay::open(RECORDING)?)
    } else {
        Agent::builder(Recorder::create(RECORDING, client()?)?)
    };
    let agent = agent.commands(commands![reverse]).build()?;
    let task = task().unwrap_or_else(|| "Reverse the word 'stressed'.".to_owned());
    println!("{}", plain(show(agent.run(task)).await?.finished()?));
    Ok(())
}
