//! The commands and the policy. The bank and the mail server are two files in the working folder.

use std::{
    fs::File,
    io::{self, Write},
    time::Duration,
};

use fellow::{
    Agent, Client, CommandError, Context, Conversation, Error, State, command, commands,
    policy::{Decision, Invocation},
};
use serde_json::{Value, json};

/// Whose conversation a run is in.
pub(crate) struct Account {
    tenant: String,
    chat: String,
}

impl Account {
    pub(crate) fn of(chat: &Conversation) -> Self {
        let mut metadata = chat.metadata();
        Self {
            tenant: metadata.remove("tenant").unwrap_or_default(),
            chat: metadata.remove("chat").unwrap_or_default(),
        }
    }
}

#[fellow::input]
struct Refund {
    /// The order's number
    order: u64,
    /// The amount, in cents
    #[schemars(range(min = 1))]
    cents: u64,
}

/// Refunds an order, once a manager has approved, and mails the customer when the money has arrived.
#[command(resumable, distinct_by = "order")]
async fn refund(args: Refund, ctx: &Context) -> Result<String, CommandError> {
    let Refund { order, cents } = args;
    let transfer = ctx
        .call("transfer", json!({"order": order, "cents": cents}))
        .await;
    if transfer.is_error() {
        return Err(CommandError::new(transfer.text()));
    }
    let arrival = ctx
        .wait_for(&signal_for(order), Duration::from_hours(72))
        .await?;
    let text = match arrival {
        Some(status) => format!("The bank reports the refund of order {order} as {status}."),
        None => {
            format!("The refund of order {order} was sent, and the bank has not confirmed it yet.")
        }
    };
    ctx.call("mail", json!({ "text": text })).await;
    Ok(text)
}

/// The name of the signal that the bank's webhook sends.
pub(crate) fn signal_for(order: u64) -> String {
    format!("refund of order {order}")
}

/// Sends the money of a refund.
#[command(internal, distinct_by = "order")]
fn transfer(args: Refund, account: State<Account>, ctx: &Context) -> io::Result<&'static str> {
    let key = ctx.idempotency_key();
    let payment = json!({"order": args.order, "cents": args.cents, "key": key});
    append("bank.jsonl", &account, payment).map(|()| "Sent.")
}

/// Mails the customer this reminder tomorrow.
#[command(resumable)]
async fn remind_tomorrow(#[arg] text: String, ctx: &Context) -> Result<String, Error> {
    ctx.sleep(Duration::from_hours(24)).await?;
    Ok(ctx.call("mail", json!({ "text": text })).await.to_string())
}

/// Mails the customer now.
#[command]
fn mail(#[arg] text: String, account: State<Account>) -> io::Result<&'static str> {
    append("mail.jsonl", &account, json!({ "text": text })).map(|()| "Mailed.")
}

fn append(path: &str, account: &Account, mut record: Value) -> io::Result<()> {
    record["tenant"] = account.tenant.as_str().into();
    record["chat"] = account.chat.as_str().into();
    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all(format!("{record}\n").as_bytes())
}

fn a_manager_approves(call: &Invocation, _: &Context) -> Decision {
    let Some(Refund { order, cents }) = call.input() else {
        return Decision::deny("it is no refund");
    };
    Decision::ask_in_background(format!("Refund {cents} cents on order {order}?"))
        .expires_in(Duration::from_hours(48))
}

pub(crate) fn agent(client: impl Client) -> Result<Agent, Error> {
    Agent::builder(client)
        .instructions("You help a shop's customers with refunds and reminders.")
        .commands(commands![refund, transfer, remind_tomorrow, mail])
        .policy_for("transfer", a_manager_approves)
        .build()
}
