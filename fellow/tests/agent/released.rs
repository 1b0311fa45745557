//! Journals in format 1, as the release that had it wrote them. They are never changed.

use std::fs;

use fellow::{
    Agent, Command, Context, Conversation, FileStore, Stop, Usage, commands,
    policy::{Decision, Invocation},
    testing::ScriptedClient,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::*;

struct Stage {
    folder: TempDir,
    written: String,
    effects: Effects,
}

impl Stage {
    fn with(name: &str) -> Self {
        let path = format!(
            "{}/tests/agent/format-1/{name}.jsonl",
            env!("CARGO_MANIFEST_DIR")
        );
        let stage = Self {
            folder: tempfile::tempdir().unwrap(),
            written: fs::read_to_string(path).unwrap(),
            effects: Effects::default(),
        };
        fs::write(stage.folder.path().join("chat.jsonl"), &stage.written).unwrap();
        stage
    }

    async fn open(&self) -> Conversation {
        Conversation::open(FileStore::new(&self.folder), "chat")
            .await
            .unwrap()
    }

    fn agent(&self, client: ScriptedClient, promise: fn(Command) -> Command) -> Agent {
        let sub_agent = Agent::builder(script().call("pay", n(1))).commands(commands![pay]);
        let sub_agent = sub_agent
            .build()
            .unwrap()
            .into_command("clerk", "Handles bills.");
        let settle = Command::from_schema("settle", "Settles.", json!({}), |_, ctx| {
            ctx.call("file", n(1))
        });
        let ask = |call: &Invocation, _: &Context| match call.arguments()["n"].as_u64() {
            Some(3..) => Decision::ask("Pay?"),
            _ => Decision::Allow,
        };
        let agent = clerk(client, &self.effects).policy(ask);
        agent
            .commands(sub_agent.idempotent())
            .commands(promise(settle))
            .build()
            .unwrap()
    }

    /// The entries that have been added since.
    fn added(&self) -> Vec<Value> {
        let now = fs::read_to_string(self.folder.path().join("chat.jsonl")).unwrap();
        let lines = now.strip_prefix(&self.written).unwrap().lines();
        lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

#[tokio::test]
async fn a_finished_one_is_left_alone_until_the_first_append_marks_it() {
    let stage = Stage::with("finished");
    let chat = stage.open().await;
    let agent = stage.agent(script().text("Yes."), Command::idempotent);
    assert_eq!(
        agent.resume(&chat).await.unwrap().finished().unwrap(),
        "Paid."
    );
    assert!(chat.history()[2].is_error());
    assert_eq!(
        (chat.usage(), chat.usage_by_model().len()),
        (Usage::new(30, 4), 0)
    );
    assert!(stage.added().is_empty());

    agent.run("Really?").conversation(&chat).await.unwrap();
    let added = stage.added();
    assert_eq!(
        (&added[0]["type"], &added[0]["version"]),
        (&json!("format"), &json!(3))
    );
    assert!(added.iter().all(|entry| entry["time"].is_u64()));
    assert_eq!(added[3]["model"], "unknown");
    assert_eq!(stage.open().await.history(), chat.history());
}

#[tokio::test]
async fn a_start_of_which_nothing_is_known_was_interrupted_and_its_repeat_asks() {
    let task = json!({"task": "Pay bills 1 and 2."});
    for (name, command, arguments) in [
        ("in-a-sub-agent", "clerk", task),
        ("in-a-payment", "pay", n(2)),
        ("in-a-nested-call", "settle", json!({})),
    ] {
        let stage = Stage::with(name);
        let agent = stage.agent(script().call(command, arguments), Command::resumable);
        let outcome = agent.resume(&stage.open().await).await.unwrap();
        assert_has(
            results(outcome.conversation()).last().unwrap(),
            &["[ERROR] interrupted"],
        );
        assert_eq!(outcome.stop(), Stop::Waiting, "{name}");
        assert!(outcome.pending()[0].repeats_unknown_outcome());
        assert!(stage.effects.list().is_empty());
    }
}

#[tokio::test]
async fn an_idempotent_start_runs_again() {
    for (name, effect) in [
        ("in-an-idempotent-call", "file 2"),
        ("in-a-nested-call", "file 1"),
    ] {
        let stage = Stage::with(name);
        let agent = stage.agent(script().text("Done."), Command::idempotent);
        assert_eq!(
            agent.resume(&stage.open().await).await.unwrap().text(),
            "Done."
        );
        assert_eq!(stage.effects.list(), [effect]);
    }
}

#[tokio::test]
async fn a_call_that_waited_is_approved_and_runs() {
    let stage = Stage::with("waiting");
    let agent = stage.agent(script().text("Done."), Command::idempotent);
    for paid in 1..=2 {
        let chat = stage.open().await;
        chat.approve(chat.pending()[0].id()).await.unwrap();
        agent.resume(&chat).await.unwrap();
        assert_eq!(stage.effects.list(), ["pay 3", "pay 4"][..paid]);
    }
}
