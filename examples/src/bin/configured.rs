//! A host that takes its model and its commands from a config file, and compiles a folder of
//! commands into itself.
//!
//! `cargo run -p fellow-examples --features yaml --bin configured -- "a task"`

use fellow::Config;
use fellow_examples::{plain, show, task};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data");

#[tokio::main]
async fn main() -> Result<(), fellow::Error> {
    let config = Config::load(format!("{DATA}/fellow.yml"))?;
    let agent = config.agent(fellow::commands_in!("commands"))?.build()?;

    let task = task().unwrap_or(format!(
        "How often does 'lantern' appear in {DATA}/lighthouse.txt?"
    ));
    let outcome = show(agent.run(task)).await?;
    println!("{}", plain(outcome.finished()?));
    Ok(())
}
