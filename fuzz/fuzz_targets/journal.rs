//! The reading of a stored conversation, and a resume from it. The input is the file.
#![no_main]

use std::{
    collections::HashSet,
    fs,
    sync::{Arc, Mutex},
};

use fellow::{
    Agent, Call, Client, Command, Context, Conversation, Error, ErrorKind, FileStore, Lease,
    Message, Registry, Reply, Request, Role, Store, WaitingFor, async_trait,
};
use fellow_fuzz::{block_on, mutate};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::{Value, json};

/// What providers demand: unique ids, JSON arguments, and each call's one result right after it.
fn assert_valid(messages: &[Message]) {
    let mut seen = HashSet::new();
    let mut rest = messages.iter();
    while let Some(message) = rest.next() {
        assert_ne!(message.role(), Role::Tool, "a result without a call");
        for call in message.calls() {
            assert_eq!(message.role(), Role::Assistant);
            assert!(
                (1..=64).contains(&call.id().len()) && seen.insert(call.id()),
                "{call:?}"
            );
            assert!(
                serde_json::from_str::<Value>(call.arguments())
                    .unwrap()
                    .is_object()
            );
            let result = rest.next().expect("a call without a result");
            assert_eq!(
                (result.role(), result.call_id()),
                (Role::Tool, Some(call.id()))
            );
            assert_eq!(result.calls(), []);
        }
    }
}

/// Pays once after a prompt, and then answers.
struct Model;

#[async_trait]
impl Client for Model {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        assert_valid(request.messages());
        let said = Message::assistant("Done.");
        Ok(Reply::new(
            match request.messages().last().map(Message::role) {
                Some(Role::User) => said.with_call(Call::new("a", "pay", "{}")),
                _ => said,
            },
        ))
    }
}

#[derive(Clone)]
struct InMemory(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Store for InMemory {
    async fn read(&self, _: &str, from: u64) -> Result<Vec<String>, Error> {
        Ok(self.0.lock().unwrap()[from as usize..].to_vec())
    }

    async fn acquire(&self, _: &str) -> Result<Box<dyn Lease>, Error> {
        Ok(Box::new(self.clone()))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        unreachable!("no run lists conversations")
    }

    async fn delete(&self, _: &str) -> Result<(), Error> {
        unreachable!("no run deletes a conversation")
    }
}

#[async_trait]
impl Lease for InMemory {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        let mut stored = self.0.lock().unwrap();
        assert_eq!(stored.len() as u64, position);
        stored.extend(records);
        Ok(())
    }
}

#[fellow::input]
struct Form {}

/// An agent that fails if it pays under an id that the records, or it itself, have used.
fn agent(records: &[String]) -> Agent {
    let mut begun = HashSet::new();
    for entry in records
        .iter()
        .flat_map(|record| serde_json::from_str::<Value>(record))
    {
        let id = entry["id"]
            .as_str()
            .or(entry["message"]["call_id"].as_str());
        let id = id.unwrap_or_default().to_owned();
        match entry["type"].as_str() {
            Some("call_started" | "call_finished") => begun.insert(id),
            Some("call_not_started" | "outcome_supplied") => begun.remove(&id),
            _ => false,
        };
    }
    let begun = Mutex::new(begun);
    let pay = Command::from_schema("pay", "Pays.", json!({}), move |_, ctx: Context| {
        assert!(
            begun.lock().unwrap().insert(ctx.call_id().to_owned()),
            "paid twice"
        );
        async move { ctx.set_plan("Rest.") }
    });
    let look = Command::from_schema("look", "Looks.", json!({}), |_, _| async {}).read_only();
    let form = Command::answered_by_host::<Form>("form", "Shows a form.");
    let commands = Registry::from_iter([pay, look, form]);
    let settle = Command::from_schema("settle", "Settles.", json!({}), |_, ctx| {
        ctx.call("pay", "{}")
    });
    let inner = Agent::builder(Model)
        .commands(commands)
        .commands(settle.resumable());
    let clerk = inner.clone().max_steps(3).build().unwrap();
    inner
        .commands(clerk.into_command("clerk", "Pays."))
        .context_budget(250)
        .max_steps(3)
        .build()
        .unwrap()
}

/// False if the conversation is refused.
async fn open_and_resume(store: impl Store + Clone) -> bool {
    let chat = match Conversation::open(store.clone(), "a").await {
        Ok(chat) => chat,
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Unreadable, "{error}");
            return false;
        }
    };
    assert_valid(&chat.messages());
    assert_valid(&Conversation::from_messages(chat.history()).messages());

    let before = store.read("a", 0).await.unwrap();
    let agent = agent(&before);
    for call in chat.pending() {
        match call.waiting_for() {
            WaitingFor::Approval => chat.approve(call.id()).await.unwrap(),
            WaitingFor::Result => chat.answer(call.id(), "teal").await.unwrap(),
            _ => {}
        }
    }
    // It may be empty, or its last run may have had a typed output.
    if let Err(error) = agent.resume(&chat).await {
        assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
    }
    // An approved call stays open if the agent has no command for it.
    if let Err(error) = agent.run("More.").conversation(&chat).await {
        assert!(error.message().contains("has an approval"), "{error}");
    }

    assert!(
        store.read("a", 0).await.unwrap().starts_with(&before),
        "a record was lost"
    );
    for prompts in 0..2 {
        assert_valid(&chat.fork(prompts).unwrap().messages());
    }
    assert!(chat.position() > 0);
    let reopened = Conversation::open(store, "a").await.unwrap();
    assert_eq!(
        (reopened.messages(), reopened.usage()),
        (chat.messages(), chat.usage())
    );
    assert_valid(&Conversation::from_messages(chat.history()).messages());
    true
}

fuzz_target!(|data: &[u8]| {
    // A file is many times slower, so it gets only some of the inputs.
    if data.len().is_multiple_of(16) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.jsonl");
        fs::write(&path, data).unwrap();
        if !block_on(open_and_resume(FileStore::new(&folder))) {
            assert_eq!(fs::read(&path).unwrap(), data, "a damaged file was changed");
        }
    } else {
        let records = String::from_utf8_lossy(data)
            .lines()
            .map(String::from)
            .collect();
        block_on(open_and_resume(InMemory(Arc::new(Mutex::new(records)))));
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
    mutate(data, size, max, seed)
});
