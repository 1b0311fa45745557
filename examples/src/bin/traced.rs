//! Prints a run's spans as they close. A host would send them to its collector instead.

use fellow::{Agent, command, commands};
use fellow_examples::{client, plain, task};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt::format::FmtSpan,
    prelude::*,
};

/// Names the operating system.
#[command(read_only)]
fn operating_system() -> &'static str {
    std::env::consts::OS
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let printer = tracing_subscriber::fmt::layer()
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(std::io::stderr);
    let only_fellow = Targets::new().with_target("fellow", LevelFilter::INFO);
    tracing_subscriber::registry()
        .with(printer)
        .with(only_fellow)
        .init();

    let agent = Agent::builder(client()?)
        .name("helpdesk")
        .commands(commands![operating_system])
        .build()?;
    let outcome = agent
        .run(task().unwrap_or_else(|| "Which operating system is this?".to_owned()))
        .await?;
    println!("{}", plain(outcome.finished()?));
    Ok(())
}
