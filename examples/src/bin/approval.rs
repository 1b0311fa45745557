//! One invocation pauses for approval, and a later one approves and finishes.
//!
//! The conversation is kept in `.fellow/conversations`, and refunds are written to `refunds.log`.

use std::{env, fs::File, io::Write};

use anyhow::{Context as _, bail};
use fellow::{
    Agent, Conversation, FileStore, Stop, command, commands, policy::RequireUserConfirmation,
};
use fellow_examples::{client, plain, show};

const USAGE: &str = "usage: approval start [TASK] | approve | deny [REASON] | resume";

#[fellow::input]
struct RefundInput {
    /// The order's number
    order: u32,
}

/// Refunds an order.
#[command]
fn refund(args: RefundInput) -> std::io::Result<String> {
    writeln!(
        File::options()
            .create(true)
            .append(true)
            .open("refunds.log")?,
        "{}",
        args.order
    )?;
    Ok(format!("[OK] Order {} is refunded.", args.order))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut words = env::args().skip(1);
    let action = words.next().context(USAGE)?;
    let text = words.reduce(|text, word| text + " " + &word);

    let agent = Agent::builder(client()?)
        .commands(commands![refund])
        .policy_for("refund", RequireUserConfirmation::default())
        .build()?;
    let chat = Conversation::open(FileStore::new(".fellow/conversations"), "refunds").await?;
    let pending = || chat.pending().pop().context("no call is waiting");
    match action.as_str() {
        "start" => {
            chat.push(text.as_deref().unwrap_or("Refund order 1042."))
                .await?
        }
        "approve" => chat.approve(pending()?.id()).await?,
        "deny" => {
            chat.deny(
                pending()?.id(),
                text.as_deref().unwrap_or("the user declined"),
            )
            .await?
        }
        "resume" => {}
        _ => bail!(USAGE),
    }

    let outcome = show(agent.resume(&chat)).await?;
    match (outcome.stop(), outcome.pending()) {
        (Stop::Finished, _) => println!("{}", plain(outcome.text())),
        (_, [call, ..]) => println!("{}\nAnswer with `approve` or `deny`.", plain(call.reason())),
        (stop, []) => println!("Stopped: {stop}. Go on with `resume`."),
    }
    Ok(())
}
