//! An agent that hands a task to another. The other's calls are shown indented.

use fellow::{Agent, command, commands};
use fellow_examples::{client, plain, show, task};

#[fellow::input]
struct MultiplyInput {
    /// The first factor
    a: i32,
    /// The second factor
    b: i32,
}

/// Multiplies two numbers.
#[command(read_only)]
fn multiply(args: MultiplyInput) -> String {
    (i64::from(args.a) * i64::from(args.b)).to_string()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = client()?;
    let calculator = Agent::builder(client.clone())
        .commands(commands![multiply])
        .max_steps(5)
        .build()?;
    let calculator = calculator.into_command(
        "calculator",
        "Solves an arithmetic problem that is put in words.",
    );
    let agent = Agent::builder(client)
        .commands(calculator.read_only())
        .build()?;

    let task = task().unwrap_or_else(|| "Ask the calculator what 37 times 41 is.".to_owned());
    let outcome = show(agent.run(task)).await?;
    eprintln!(
        "Both agents used {} tokens.",
        outcome.usage().total_tokens()
    );
    println!("{}", plain(outcome.finished()?));
    Ok(())
}
