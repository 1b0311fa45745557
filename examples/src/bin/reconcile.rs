//! A payment survives a crash, and is made exactly once. Run this twice.
//!
//! The first process dies just after the bank has taken the money. The second asks the bank what
//! became of that call, and gives the model the receipt. The bank is the file `bank.log`.

use std::{
    fs::{self, File},
    io::{self, Write},
    process,
};

use fellow::{Agent, Context, Conversation, FileStore, command, commands};
use fellow_examples::{client, plain, show};

const BANK: &str = "bank.log";

#[fellow::input]
struct Charge {
    /// The amount, in euros
    euros: u32,
}

/// Charges the customer's card.
#[command(reconcile = find_charge)]
async fn charge(args: Charge, ctx: &Context) -> io::Result<String> {
    let mut bank = File::options().create(true).append(true).open(BANK)?;
    let is_the_first = bank.metadata()?.len() == 0;
    writeln!(bank, "{} {}", ctx.idempotency_key(), args.euros)?;
    if is_the_first {
        eprintln!("The bank has the money, and now this process dies. Run it again.");
        process::exit(1);
    }
    Ok(receipt(&args))
}

/// Gives the result if the charge was made, or `None` if it was not.
async fn find_charge(args: Charge, ctx: &Context) -> io::Result<Option<String>> {
    if !fs::exists(BANK)? {
        return Ok(None);
    }
    let entry = format!("{} {}", ctx.idempotency_key(), args.euros);
    if fs::read_to_string(BANK)?.lines().any(|line| line == entry) {
        return Ok(Some(receipt(&args)));
    }
    Ok(None)
}

fn receipt(charge: &Charge) -> String {
    format!("[OK] Charged {} euros.", charge.euros)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let agent = Agent::builder(client()?)
        .commands(commands![charge])
        .build()?;
    let chat = Conversation::open(FileStore::new(".fellow/conversations"), "charge").await?;
    chat.push_once("the task", "Charge 30 euros to my card.")
        .await?;
    let outcome = show(agent.resume(&chat)).await?;
    println!("{}", plain(outcome.finished()?));
    Ok(())
}
