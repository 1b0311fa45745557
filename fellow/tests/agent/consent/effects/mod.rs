//! No payment is made twice, by any route.

mod batches;
mod copies;
mod deploys;
mod endings;
mod gate;
mod left_out;
mod limits;
mod losses;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{
    Agent, Client, Command, CommandError, Context, Conversation, ConversationQuery,
    ConversationStatus, FileStore, Store,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::fixtures::*;

#[fellow::input]
struct Payment {
    order: u32,
    euros: Option<Value>,
    #[serde(default)]
    memo: String,
}

/// What becomes of a request after the bank has carried it out.
#[derive(Clone, Copy, PartialEq)]
enum Mishap {
    Hangs,
    TimesOut,
}

#[derive(Clone, Default)]
struct Bank(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    /// Each payment's order and idempotency key.
    payments: Vec<(u32, String)>,
    /// Each befalls the next payment of its order.
    mishaps: Vec<(u32, Mishap)>,
}

impl Bank {
    fn with(mishaps: &[(u32, Mishap)]) -> Self {
        let bank = Self::default();
        bank.0.lock().unwrap().mishaps = mishaps.to_vec();
        bank
    }

    fn orders(&self) -> Vec<u32> {
        let books = self.0.lock().unwrap();
        books.payments.iter().map(|(order, _)| *order).collect()
    }

    fn keys(&self) -> Vec<String> {
        let books = self.0.lock().unwrap();
        books.payments.iter().map(|(_, key)| key.clone()).collect()
    }

    async fn take(self, order: u32, key: String) -> std::io::Result<String> {
        let mishap = {
            let mut books = self.0.lock().unwrap();
            books.payments.push((order, key));
            let place = books.mishaps.iter().position(|(of, _)| *of == order);
            place.map(|place| books.mishaps.remove(place).1)
        };
        match mishap {
            Some(Mishap::Hangs) => sleep(Duration::from_secs(3600)).await,
            Some(Mishap::TimesOut) => return Err(std::io::ErrorKind::TimedOut.into()),
            None => {}
        }
        Ok(format!("receipt {order}"))
    }

    fn command(&self, name: &str) -> Command {
        let bank = self.clone();
        Command::new(name, "Pays.", move |args: Payment, ctx: Context| {
            let _ = (args.euros, args.memo);
            bank.clone().take(args.order, ctx.idempotency_key())
        })
    }

    fn pay(&self) -> Command {
        self.command("pay")
    }

    fn reconciled(&self, name: &str) -> Command {
        let bank = self.clone();
        self.command(name)
            .reconcile(move |args: Payment, ctx: Context| {
                let is_paid = bank.keys().contains(&ctx.idempotency_key());
                let receipt = Some(format!("receipt {}", args.order)).filter(|_| is_paid);
                async move { Ok::<_, CommandError>(receipt) }
            })
    }
}

fn order(order: u32) -> Value {
    json!({ "order": order })
}

fn reworded(order: u32) -> Value {
    json!({ "order": order, "memo": "again" })
}

fn agent_with(client: impl Client, commands: impl IntoIterator<Item = Command>) -> Agent {
    let commands: fellow::Registry = commands.into_iter().collect();
    let agent = Agent::builder(Checked(client)).commands(commands);
    agent.build().unwrap()
}

/// A conversation in a folder, whose status can be asked for.
struct Stored {
    store: FileStore,
    chat: Conversation,
    _folder: tempfile::TempDir,
}

impl Stored {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = FileStore::new(&folder);
        let chat = Conversation::open(store.clone(), "a").await.unwrap();
        Self {
            store,
            chat,
            _folder: folder,
        }
    }

    async fn status(&self) -> ConversationStatus {
        let page = self.store.find(&ConversationQuery::new()).await.unwrap();
        let mut found = page.conversations().iter();
        found.find(|found| found.id() == "a").unwrap().status()
    }
}
