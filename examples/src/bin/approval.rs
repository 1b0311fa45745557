//! A sub-agent pauses for approval in one process, and a later process approves and finishes.
//!
//! The conversation is kept in `.fellow/conversations`, and refunds are written to `refunds.log`.

use std::{env, fs::File, io::Write};

use anyhow::{Context as _, bail};
use fellow::{Agent, Conversation, FileStore, command, commands, policy::RequireUserConfirmation};
use fellow_examples::{client, plain, show};

const USAGE: &str = "usage: approval start [TASK] | approve [NAME] | deny [REASON] | resume";

#[fellow::input]
struct RefundInput {
    /// The order's number
    order: u32,
}

/// Refunds an order.
#[command]
fn refund(args: RefundInput) -> std::io::Result<String> {
    let mut log = File::options()
        .create(true)
        .append(true)
        .open("refunds.log")?;
    writeln!(log, "{}", args.order)?;
    Ok(format!("[OK] Order {} is refunded.", args.order))
}

fn desk() -> Result<Agent, fellow::Error> {
    let client = client()?;
    let clerk = Agent::builder(client.clone())
        .commands(commands![refund])
        .policy_for("refund", RequireUserConfirmation::default())
        .build()?;
    Agent::builder(client)
        .instructions("You run a support desk. Hand every refund to the clerk.")
        .commands(clerk.into_command("clerk", "Refunds orders."))
        .build()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut words = env::args().skip(1);
    let action = words.next().context(USAGE)?;
    let text = words.reduce(|text, word| text + " " + &word);
    let text_or = |default| text.as_deref().unwrap_or(default);

    let agent = desk()?;
    let chat = Conversation::open(FileStore::new(".fellow/conversations"), "refunds").await?;
    let pending = || {
        chat.pending()
            .into_iter()
            .next()
            .context("no call is waiting")
    };
    match action.as_str() {
        "start" => chat.push(text_or("Refund order 1042.")).await?,
        "approve" => {
            chat.approve(pending()?.id())
                .by(text_or("the user"))
                .await?
        }
        "deny" => {
            chat.deny(pending()?.id(), text_or("the user declined"))
                .await?
        }
        "resume" => {}
        _ => bail!(USAGE),
    }

    let outcome = show(agent.resume(&chat)).await?;
    if let Some(call) = outcome.pending().first() {
        let asker = call.within().join(" > ");
        println!("{asker} asks: {}", plain(call.reason()));
        println!("Answer with `approve` or `deny`.");
        return Ok(());
    }
    println!("{}", plain(outcome.finished()?));
    Ok(())
}
