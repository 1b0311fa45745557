//! Commands, clients and checks that many tests use.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{
    Agent, AgentBuilder, Call, Client, Context, Conversation, Error, Event, Message, Registry,
    Reply, Request, Role, Run, State, command, commands, testing::ScriptedClient,
};
use serde_json::{Value, json};

/// What the commands have done, in order.
#[derive(Clone, Default)]
pub(crate) struct Effects(Arc<Mutex<Vec<String>>>);

impl Effects {
    pub(crate) fn add(&self, effect: impl Into<String>) {
        self.0.lock().unwrap().push(effect.into());
    }

    pub(crate) fn list(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

#[fellow::input]
pub(crate) struct Numbered {
    /// Which one
    pub(crate) n: u32,
    /// How many seconds it takes
    #[serde(default)]
    seconds: u64,
}

async fn act(verb: &str, args: Numbered, effects: &Effects) -> String {
    effects.add(format!("{verb} {}", args.n));
    if args.seconds > 0 {
        tokio::time::sleep(Duration::from_secs(args.seconds)).await;
    }
    format!("{verb} {} done", args.n)
}

/// Looks at a bill.
#[command(read_only)]
pub(crate) async fn look(args: Numbered, effects: State<Effects>) -> String {
    act("look", args, &effects).await
}

/// Files a bill.
#[command(idempotent)]
pub(crate) async fn file(args: Numbered, effects: State<Effects>) -> String {
    act("file", args, &effects).await
}

/// Pays a bill.
#[command]
pub(crate) async fn pay(args: Numbered, effects: State<Effects>) -> String {
    act("pay", args, &effects).await
}

pub(crate) fn n(n: u32) -> Value {
    json!({ "n": n })
}

pub(crate) fn slow(n: u32, seconds: u64) -> Value {
    json!({ "n": n, "seconds": seconds })
}

pub(crate) fn script() -> ScriptedClient {
    ScriptedClient::new()
}

/// An agent with `look`, `file` and `pay`, whose every request is checked.
pub(crate) fn clerk(client: impl Client, effects: &Effects) -> AgentBuilder {
    Agent::builder(Checked(client))
        .commands(commands![look, file, pay])
        .state(effects.clone())
}

pub(crate) struct Checked<C>(pub(crate) C);

#[fellow::async_trait]
impl<C: Client> Client for Checked<C> {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        assert_valid(request.messages());
        self.0.complete(request).await
    }
}

/// A model whose reply is a function of the request, so that it is the same after a crash.
pub(crate) struct Model<F>(pub(crate) F);

#[fellow::async_trait]
impl<F: Fn(Request<'_>) -> Result<Reply, Error> + Send + Sync + 'static> Client for Model<F> {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        self.0(request)
    }
}

pub(crate) fn model(
    reply: impl Fn(Request<'_>) -> Result<Reply, Error> + Send + Sync + 'static,
) -> impl Client {
    Model(reply)
}

pub(crate) fn says(text: impl Into<String>) -> Reply {
    Reply::new(Message::assistant(text))
}

/// A reply whose calls all have one id, as some providers send them.
pub(crate) fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Reply {
    let calls = calls
        .into_iter()
        .map(|(name, json)| Call::new("same", name, json.to_string()));
    Reply::new(calls.fold(Message::assistant(""), Message::with_call))
}

/// What providers demand: unique ids, JSON arguments, and each call's one result right after it.
pub(crate) fn assert_valid(messages: &[Message]) {
    let mut seen = HashSet::new();
    let mut rest = messages.iter();
    while let Some(message) = rest.next() {
        assert_ne!(
            message.role(),
            Role::Tool,
            "a result without a call: {messages:#?}"
        );
        assert!(
            !message.text().is_empty() || !message.calls().is_empty(),
            "{messages:#?}"
        );
        for call in message.calls() {
            assert!(
                !call.id().is_empty() && seen.insert(call.id()),
                "{messages:#?}"
            );
            assert!(
                serde_json::from_str::<Value>(call.arguments())
                    .unwrap()
                    .is_object()
            );
            assert_eq!(
                rest.next().and_then(Message::call_id),
                Some(call.id()),
                "{messages:#?}"
            );
        }
    }
}

/// The text of every result so far.
pub(crate) fn results(chat: &Conversation) -> Vec<String> {
    let results = chat
        .history()
        .into_iter()
        .filter(|message| message.role() == Role::Tool);
    results.map(|message| message.text().into_owned()).collect()
}

pub(crate) async fn events<T>(run: Run<T>) -> Vec<Event> {
    let mut stream = run.stream();
    let mut events = Vec::new();
    while let Some(event) = stream.next().await {
        events.push(event.unwrap());
    }
    events
}

pub(crate) fn kinds(events: &[Event]) -> Vec<String> {
    events
        .iter()
        .map(|event| json!(event)["type"].as_str().unwrap().to_owned())
        .collect()
}

/// The text of one call with no model.
pub(crate) async fn call(registry: &Registry, name: &str, arguments: impl ToString) -> String {
    registry
        .call(name, arguments.to_string(), &Context::default())
        .await
        .text()
        .to_owned()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(text.contains(piece), "{piece:?} is not in {text:?}");
    }
}
