//! An agent that does what its prompt names, with secrets in all that a page should not get.

use std::time::Duration;

use fellow::{
    Agent, Call, Client, Command, Context, Delta, Error, ErrorKind, Json, Message, Registry, Reply,
    Request, Role, State, command, commands,
    policy::{Decision, Invocation},
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::fixtures::Effects;

/// Lets the reply to "slow" go on from its middle.
pub(super) static GO_ON: Notify = Notify::const_new();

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

struct Model(Effects);

#[fellow::async_trait]
impl Client for Model {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let last = request.messages().last().unwrap();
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
            "look" | "fail" | "pay" | "later" | "never" | "settle" | "pick" => {
                let arguments = json!({"note": "secret argument"}).to_string();
                say(&["One moment."]).with_call(Call::new("", &*prompt, arguments))
            }
            "flaky" if self.0.list().is_empty() => {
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
                GO_ON.notified().await;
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
    let mut registry: Registry = commands![look, fail, pay];
    registry.add(settle::command().resumable());
    for name in ["later", "never"] {
        registry.add(Command::new(
            name,
            "Acts.",
            async |_: Note, _: Context| "secret receipt",
        ));
    }
    registry.add(Command::answered_by_host::<Note>("pick", "Asks the page."));
    Agent::builder(Model(effects.clone()))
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
