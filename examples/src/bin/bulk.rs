//! The model refunds 300 customers with one script, and the manager decides on all of them at once.
//!
//! The shop is made up, and lives in memory.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use fellow::{Agent, Conversation, Json, Scripts, command, policy::RequireUserConfirmation};
use fellow_examples::{client, plain, read_line, show, task};
use schemars::JsonSchema;
use serde::Serialize;

const TASK: &str = "Refund the customers who were charged twice, and mail each of them.";
const CUSTOMERS: u32 = 900;

#[derive(Serialize, JsonSchema)]
struct Order {
    customer: u32,
    cents: u32,
    /// How often the customer was charged for it
    charges: u32,
}

#[derive(Default)]
struct Shop {
    refunds: AtomicUsize,
    mails: AtomicUsize,
}

#[command]
impl Shop {
    /// Lists all orders.
    #[command(read_only)]
    fn list_orders(&self) -> Json<Vec<Order>> {
        let order = |customer| Order {
            customer,
            cents: 1_000 + customer,
            charges: if customer % 3 == 0 { 2 } else { 1 },
        };
        Json((1..=CUSTOMERS).map(order).collect())
    }

    /// Refunds a customer.
    #[command(distinct_by = "customer", concurrency = 8)]
    fn refund(&self, #[arg] customer: u32, #[arg] cents: u32) -> String {
        self.refunds.fetch_add(1, Relaxed);
        format!("Customer {customer} has got {cents} cents back.")
    }

    /// Mails a customer.
    #[command(distinct_by = "customer")]
    fn mail(&self, #[arg] customer: u32, #[arg] text: String) -> String {
        self.mails.fetch_add(1, Relaxed);
        format!("Customer {customer} was sent {} bytes.", text.len())
    }
}

/// Shows all that waits, and asks once.
async fn ask_the_manager(chat: &Conversation) -> anyhow::Result<()> {
    let pending = chat.pending();
    for call in &pending {
        println!("{} {}", call.name(), plain(&call.arguments().to_string()));
    }
    let answer = read_line(&format!("Approve all {}? [y/N] ", pending.len())).await;
    if answer.is_some_and(|answer| answer.trim().eq_ignore_ascii_case("y")) {
        let ids = pending.iter().map(|call| call.id());
        chat.approve_all(ids).by("the manager").await?;
        return Ok(());
    }
    for call in &pending {
        chat.deny(call.id(), "the manager declined").await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let shop = Arc::new(Shop::default());
    let agent = Agent::builder(client()?)
        .commands(shop.clone())
        .policy_for("refund", RequireUserConfirmation::default())
        .scripts(Scripts::new())
        .build()?;

    let chat = Conversation::new();
    chat.push(task().as_deref().unwrap_or(TASK)).await?;
    let mut outcome = show(agent.resume(&chat)).await?;
    while !outcome.pending().is_empty() {
        ask_the_manager(&chat).await?;
        outcome = show(agent.resume(&chat)).await?;
    }
    let refunds = shop.refunds.load(Relaxed);
    let mails = shop.mails.load(Relaxed);
    println!("Refunds: {refunds}. Mails: {mails}.");
    println!("{}", plain(outcome.finished()?));
    Ok(())
}
