//! What a journal keeps for an investigation.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use fellow::{
    Agent, CommandError, CommandOutput, Context, Conversation, Error, ErrorKind, Event, FileStore,
    Hook, command, commands,
};
use serde_json::json;

use super::items_of;
use crate::fixtures::*;

#[tokio::test]
async fn instructions_and_commands_are_recorded_once_for_each_change() {
    let folder = tempfile::tempdir().unwrap();
    let run = async |instructions: &str, only: &[&str]| {
        let chat = Conversation::open(FileStore::new(&folder), "a")
            .await
            .unwrap();
        let client = script().call("look", n(1)).text("Done.");
        let agent = clerk(client, &Effects::default()).instructions(instructions);
        let run = agent.build().unwrap().run("Go.").conversation(&chat);
        run.only(only).await.unwrap();
        chat
    };
    run("Be brief.", &["look", "pay"]).await;
    run("Be brief.", &["look", "pay"]).await;
    run("Be kind.", &["look", "pay"]).await;
    run("Be kind.", &["look"]).await;
    let chat = run("", &["look"]).await;

    let recorded = |kind, field: &str| {
        json!(Vec::from_iter(
            items_of(&chat, kind).iter().map(|it| &it[field])
        ))
    };
    assert_eq!(
        recorded("instructions", "text"),
        json!(["Be brief.", "Be kind.", ""])
    );
    assert_eq!(
        recorded("commands", "names"),
        json!([["look", "pay"], ["look"]])
    );
}

#[tokio::test]
async fn a_sub_agents_instructions_are_stored_once_for_all_its_calls() {
    let helper = Agent::builder(script().text("a").text("b")).instructions("You help.");
    let helper = helper.build().unwrap().into_command("helper", "Helps.");
    let task = json!({"task": "Help."});
    let client = script()
        .call("helper", &task)
        .call("helper", json!({"task": "More."}));
    let agent = Agent::builder(client.text("Done.")).commands(helper);
    let outcome = agent
        .instructions("You lead.")
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();

    let recorded = items_of(outcome.conversation(), "instructions");
    let recorded: Vec<_> = recorded
        .iter()
        .map(|it| (&it["text"], &it["depth"]))
        .collect();
    assert_eq!(json!(recorded), json!([["You lead.", 0], ["You help.", 1]]));
}

#[tokio::test]
async fn read_result_is_recorded_when_it_joins_the_commands() {
    /// Gives much.
    #[command(read_only)]
    fn dump() -> String {
        "x".repeat(100_000)
    }
    let agent = Agent::builder(script().call("dump", "{}").text("Done.")).commands(commands![dump]);
    let outcome = agent.build().unwrap().run("Go.").await.unwrap();
    let offered = items_of(outcome.conversation(), "commands");
    assert_eq!(offered[1]["names"], json!(["dump", "read_result"]));
}

/// Loads the orders.
#[command]
fn load() -> Result<String, CommandError> {
    let cause = "cannot reach postgres://app:hunter2@db/shop for (https://api.test/v1?key=abc123), password=swordfish, code 4711";
    Err(CommandError::new("the orders are unavailable").with_source(std::io::Error::other(cause)))
}

#[tokio::test(start_paused = true)]
async fn errors_are_stored_with_their_causes_and_without_secrets() {
    let folder = tempfile::tempdir().unwrap();
    let chat = Conversation::open(FileStore::new(&folder), "a")
        .await
        .unwrap();
    let cause = std::io::Error::other("reset by 4711");
    let client = script()
        .fail(Error::new(ErrorKind::Server, "overloaded, 4711").with_status(503))
        .call("load", "{}")
        .fail(Error::new(ErrorKind::BadRequest, "no such model").with_source(cause));
    let agent = Agent::builder(client.clone())
        .commands(commands![load])
        .map_output(|_, output| output.map_text(|text| text.replace("4711", "[code]")));
    agent
        .build()
        .unwrap()
        .run("Go.")
        .conversation(&chat)
        .await
        .unwrap_err();

    let chat = Conversation::open(FileStore::new(&folder), "a")
        .await
        .unwrap();
    assert_eq!(
        items_of(&chat, "retry")[0]["error"],
        "server error (HTTP 503): overloaded, [code]"
    );
    assert_eq!(
        items_of(&chat, "call")[0]["cause"],
        "cannot reach postgres://[hidden]@db/shop for (https://api.test/v1?[hidden]), password=[hidden], code [code]"
    );
    assert_eq!(
        items_of(&chat, "failed")[0]["error"],
        "bad request: no such model: reset by [code]"
    );
    let stored = fs::read_to_string(folder.path().join("a.jsonl")).unwrap();
    for secret in ["hunter2", "abc123", " 4711"] {
        assert!(!stored.contains(secret), "{secret}");
    }

    // Neither the model nor a watcher, which may be a customer's browser, gets a cause.
    assert_eq!(
        client.requests()[2].last_text(),
        "[ERROR] the orders are unavailable"
    );
    let mut watch = chat.watch(0);
    for _ in 0..chat.position() {
        let event = json!(watch.next().await.unwrap().unwrap().1).to_string();
        assert!(
            !event.contains("cannot reach") && !event.contains("no such model"),
            "{event}"
        );
    }
}

#[tokio::test]
async fn a_hook_that_replaces_a_failure_withholds_its_cause() {
    struct Withhold;
    #[fellow::async_trait]
    impl Hook for Withhold {
        async fn after_call(&self, _: &str, _: CommandOutput, _: &Context) -> CommandOutput {
            CommandOutput::error("withheld")
        }
    }
    let agent =
        Agent::builder(script().call("load", "{}").text("Sorry.")).commands(commands![load]);
    let outcome = agent
        .hook(Withhold)
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert!(items_of(outcome.conversation(), "call")[0]["cause"].is_null());
}

#[tokio::test(start_paused = true)]
async fn every_event_has_its_time_and_keeps_it_in_json() {
    tokio::time::sleep(Duration::from_secs(3600)).await;
    let client = script().call("pay", slow(1, 60)).text("Paid.");
    let agent = clerk(client, &Effects::default()).build().unwrap();
    let events = events(agent.run("Pay.")).await;
    assert_eq!(
        kinds(&events),
        ["replied", "call", "result", "text", "replied", "end"]
    );

    let times: Vec<SystemTime> = events.iter().map(|event| event.time().unwrap()).collect();
    let seconds = times
        .iter()
        .map(|time| time.duration_since(times[0]).unwrap().as_secs());
    assert_eq!(Vec::from_iter(seconds), [0, 0, 60, 60, 60, 60]);
    let read: Event = serde_json::from_value(json!(events[2])).unwrap();
    assert_eq!(read.time(), Some(times[2]));
    let without: Event = serde_json::from_value(json!({"type": "text", "text": "Hi."})).unwrap();
    assert_eq!(without.time(), None);
}

#[tokio::test]
async fn a_context_knows_its_conversation_also_in_a_sub_agent() {
    /// Says whose conversation this is.
    #[command(read_only)]
    fn whose(context: &Context) -> String {
        format!("{:?} {:?}", context.conversation_id(), context.metadata())
    }
    let inner = script().call("whose", "{}").text("Told.");
    let helper = Agent::builder(inner.clone())
        .commands(commands![whose])
        .build()
        .unwrap();
    let client = script()
        .call("helper", json!({"task": "Look."}))
        .text("Done.");
    let agent = Agent::builder(client).commands(helper.into_command("helper", "Helps."));

    let folder = tempfile::tempdir().unwrap();
    let chat = Conversation::open(FileStore::new(&folder), "ada")
        .await
        .unwrap();
    chat.set_metadata("tenant", "acme").await.unwrap();
    agent
        .build()
        .unwrap()
        .run("Go.")
        .conversation(&chat)
        .await
        .unwrap();
    assert_eq!(
        inner.requests()[1].last_text(),
        r#"Some("ada") {"tenant": "acme"}"#
    );
    assert_eq!(call(&commands![whose], "whose", "{}").await, "None {}");
}

#[tokio::test]
async fn a_fatal_errors_cause_is_stored_only_as_its_own_agents_filter_leaves_it() {
    /// Fails for good.
    #[command]
    fn explode() -> Result<(), CommandError> {
        Err(CommandError::fatal("it broke").with_source("the code is 4711"))
    }
    let helper = Agent::builder(script().call("explode", "{}")).commands(commands![explode]);
    let helper = helper.map_output(|name, output| match name {
        "explode" => output.map_text(|text| text.replace("4711", "[code]")),
        _ => output,
    });
    let agent = Agent::builder(script().call("helper", json!({"task": "Go."})));
    let agent = agent.commands(helper.build().unwrap().into_command("helper", "Helps."));
    let error = agent.build().unwrap().run("Go.").await.unwrap_err();
    let shown = error.conversation().unwrap().timeline().to_string();
    assert!(
        shown.contains("the code is [code]") && !shown.contains("4711"),
        "{shown}"
    );
}
