//! An agent that does what its prompt names, with secrets in all that a page should not get.

use std::{sync::Arc, time::Duration};

use fellow::{
    Agent, Call, Client, Command, Context, Delta, Error, ErrorKind, Json, Message, Registry, Reply,
    Request, Role, State, command, commands,
    policy::{Decision, Invocation},
};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::fixtures::Effects;

/// The test's hold on the model.
#[derive(Clone, Default)]
pub(super) struct Strings {
    go_on: watch::Sender<()>,
    /// The texts of each request, but for calls and results.
    requests: Arc<std::sync::Mutex<Vec<Vec<String>>>>,
}

impl Strings {
    /// Lets the replies that have paused go on from their middle.
    pub(super) fn go_on(&self) {
        self.go_on.send_replace(());
    }

    pub(super) fn requests(&self) -> Vec<Vec<String>> {
        self.requests.lock().unwrap().clone()
    }
}

#[fellow::input]
struct Note {
    /// Any text
    note: String,
}

/// Looks.
#[command(read_only)]
async fn look(args: Note, ctx: &Context) -> Json<Value> {
    ctx.log("secret log");
    Json(json!({"found": "secret result", "length": args.note.len()}))
}

/// Fails.
#[command]
async fn fail(_: Note) -> Result<String, std::io::Error> {
    Err(std::io::Error::other("secret error"))
}

/// Pays.
#[command]
async fn pay(args: Note, effects: State<Effects>) -> &'static str {
    effects.add(args.note);
    "secret receipt"
}

/// Pays through another call.
#[command]
async fn settle(args: Note, ctx: &Context) -> String {
    ctx.call("look", json!({"note": "secret inner"})).await;
    ctx.call("pay", json!({"note": args.note}))
        .await
        .text()
        .to_owned()
}

/// Waits.
#[command(resumable)]
async fn nap(_: Note, ctx: &Context) -> Result<(), Error> {
    ctx.sleep(Duration::from_millis(300)).await
}

struct Model(Effects, Strings);

#[fellow::async_trait]
impl Client for Model {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let last = request.messages().last().unwrap();
        let mut go_on = self.1.go_on.subscribe();
        let said = request
            .messages()
            .iter()
            .filter(|message| message.role() != Role::Tool && !message.is_from_fellow());
        let texts = said.map(|message| message.text().into_owned()).collect();
        self.1.requests.lock().unwrap().push(texts);
        let say = |pieces: &[&str]| {
            pieces
                .iter()
                .for_each(|piece| request.emit(Delta::Text(piece)));
            Message::assistant(pieces.concat())
        };
        request.emit(Delta::Reasoning("secret thought"));
        let prompt = last.text();
        let message = match &*prompt {
            _ if last.role() == Role::Tool || last.is_from_fellow() => say(&["Do", "ne."]),
            "look" | "fail" | "pay" | "later" | "never" | "settle" | "pick" | "nap" => {
                let arguments = json!({"note": "secret argument"}).to_string();
                let message = say(&["One moment."]);
                for text in [&arguments[..8], &arguments[8..]] {
                    request.emit(Delta::Arguments {
                        index: 0,
                        id: "",
                        name: &prompt,
                        text,
                    });
                }
                message.with_call(Call::new("", &*prompt, arguments))
            }
            "flaky" if !self.0.list().contains(&"a failed attempt".to_owned()) => {
                self.0.add("a failed attempt");
                say(&["Void."]);
                let error = Error::new(ErrorKind::Server, "secret outage");
                return Err(error.with_retry_after(Duration::from_millis(1)));
            }
            "broken" => {
                say(&["Void."]);
                return Err(Error::new(ErrorKind::Authentication, "secret key"));
            }
            "slow" => {
                say(&["First half,"]);
                go_on.changed().await.unwrap();
                say(&[" second half."]);
                Message::assistant("First half, second half.")
            }
            "long" => say(&["0123456789"; 20_000]),
            _ => say(&["You said ", &prompt]),
        };
        Ok(Reply::new(message))
    }
}

pub(super) fn agent(effects: &Effects) -> Agent {
    agent_on(&Strings::default(), effects)
}

pub(super) fn agent_on(strings: &Strings, effects: &Effects) -> Agent {
    let mut registry: Registry = commands![look, fail, pay, nap];
    registry.add(settle::command().resumable());
    for name in ["later", "never"] {
        registry.add(Command::new(
            name,
            "Acts.",
            async |_: Note, _: Context| "secret receipt",
        ));
    }
    registry.add(Command::answered_by_host::<Note>("pick", "Asks the page."));
    Agent::builder(Model(effects.clone(), strings.clone()))
        .instructions("secret instructions")
        .commands(registry)
        .policy(|call: &Invocation, _: &Context| match call.name() {
            "pay" => Decision::ask("secret question"),
            "later" => Decision::ask_in_background("secret question"),
            "never" => Decision::deny("secret rule"),
            _ => Decision::Allow,
        })
        .state(effects.clone())
        .build()
        .unwrap()
}
