//! Records a few chats under today's instructions. It then rehearses them under those and under new
//! ones, and writes each report as a page. No refund is paid in a rehearsal.

use std::{fs, sync::Arc};

use fellow::{Agent, Client, Error, command, commands, testing::Rehearsal};
use fellow_examples::client;

const TODAY: &str = "You work for a lamp shop. If an order came broken, refund its whole price.";
const PROPOSED: &str = "You work for a lamp shop. If an order came broken, refund exactly 10 dollars, whatever its price was.";

const COMPLAINTS: [&str; 3] = [
    "Order 17 came broken. It cost 40 dollars. Please refund it.",
    "Order 52 came broken. It cost 10 dollars. Please refund it.",
    "Order 88 came broken. It cost 75 dollars. Please refund it.",
];

/// Pays money back for an order.
#[command(distinct_by = "order")]
fn refund(
    /// The order's number
    #[arg]
    order: u32,
    /// How much to pay back
    #[arg]
    dollars: u32,
) -> String {
    println!("Paid ${dollars} for order {order}.");
    format!("Refunded ${dollars}.")
}

fn shop(client: &Arc<dyn Client>, instructions: &str) -> Result<Agent, Error> {
    let agent = Agent::builder(client.clone()).instructions(instructions);
    agent.commands(commands![refund]).max_steps(4).build()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = client()?;

    // A service has its chats in a store, and opens them with `Conversation::open`.
    let mut chats = Vec::new();
    for complaint in COMPLAINTS {
        let outcome = shop(&client, TODAY)?.run(complaint).await?;
        chats.push(outcome.conversation().clone());
    }

    // Today's instructions show how much the model varies by itself.
    for (name, instructions) in [("today", TODAY), ("proposed", PROPOSED)] {
        let candidate = shop(&client, instructions)?;
        let rehearsal = Rehearsal::new(move |chat| candidate.resume(chat))
            .on_progress(|done, all| eprintln!("{done} of {all} turns"));
        let report = rehearsal.run_all(&chats).await?;
        fs::write(format!("{name}.html"), report.to_html())?;
        println!("\n=== {name}.html\n{report}");
    }
    Ok(())
}
