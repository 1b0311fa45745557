//! Following a conversation from outside its run.

use std::time::Duration;

use fellow::{
    Agent, Conversation, ErrorKind, Event, FileStore, Store, Watch, policy::RequireUserConfirmation,
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::fixtures::*;

async fn next(watch: &mut Watch) -> (u64, Event) {
    let item = timeout(Duration::from_secs(60), watch.next()).await;
    item.unwrap().unwrap().unwrap()
}

/// The events up to the end of a run.
async fn until_the_end(watch: &mut Watch) -> Vec<(u64, Value)> {
    let mut seen = Vec::new();
    loop {
        let (position, event) = next(watch).await;
        seen.push((position, json!(event)));
        if matches!(event, Event::End { .. }) {
            return seen;
        }
    }
}

fn delegating() -> Agent {
    let inner = clerk(
        script().call("pay", n(1)).text("Paid."),
        &Effects::default(),
    );
    let inner = inner.policy(RequireUserConfirmation::default());
    let inner = inner.approver(async |_| true).build().unwrap();
    let client = script()
        .call("clerk", json!({"task": "Pay."}))
        .text("Done.");
    let agent = Agent::builder(client).commands(inner.into_command("clerk", "Pays."));
    agent.build().unwrap()
}

#[tokio::test]
async fn another_handle_follows_a_run_and_can_reconnect_at_any_position() {
    let folder = tempfile::tempdir().unwrap();
    let open = async || Conversation::open(FileStore::new(&folder), "a").await;
    let mut early = open().await.unwrap().watch(0);
    let chat = open().await.unwrap();
    let run = delegating().run("Pay.").conversation(&chat).spawn();
    let seen = until_the_end(&mut early).await;
    run.await.unwrap();

    let positions: Vec<_> = seen.iter().map(|(position, _)| *position).collect();
    assert_eq!(positions, (1..=chat.position()).collect::<Vec<_>>());
    assert_eq!(seen[0].1["type"], "prompt");
    assert_eq!(seen[seen.len() - 1].1["outcome"]["text"], "Done.");
    for position in 0..seen.len() {
        let mut late = open().await.unwrap().watch(position as u64);
        assert_eq!(until_the_end(&mut late).await, seen[position..]);
    }
}

#[tokio::test]
async fn a_watcher_gets_what_the_stream_gives_but_for_the_prompt_and_live_events() {
    let chat = Conversation::new();
    let streamed = events(delegating().run("Pay.").conversation(&chat)).await;
    let mut streamed: Vec<_> = streamed.iter().map(|event| json!(event)).collect();
    streamed.retain(|event| event["type"] != "text" && event["event"]["type"] != "text");
    let watched = until_the_end(&mut chat.watch(1)).await;
    let watched: Vec<_> = watched.into_iter().map(|(_, event)| event).collect();
    assert_eq!(watched, streamed);
}

#[tokio::test]
async fn events_can_be_read_back_from_json() {
    let events = events(delegating().run("Pay.")).await;
    let written = json!(events);
    let read: Vec<Event> = serde_json::from_value(written.clone()).unwrap();
    assert_eq!(json!(read), written);
    assert_has(&written.to_string(), &["nested", "pending", "decided"]);
}

#[tokio::test]
async fn a_watcher_hears_that_a_run_failed_but_not_in_which_words() {
    let failure = fellow::Error::new(ErrorKind::Authentication, "bad key hunter2");
    let agent = Agent::builder(script().fail(failure)).build().unwrap();
    let chat = Conversation::new();
    agent.run("Go.").conversation(&chat).await.unwrap_err();
    let (_, event) = next(&mut chat.watch(1)).await;
    assert_eq!(
        json!(event),
        json!({"type": "failed", "kind": "authentication", "time": json!(event)["time"]})
    );
}

#[tokio::test]
async fn a_watch_ends_with_an_error_when_its_conversation_is_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let store = FileStore::new(&folder);
    let chat = Conversation::open(store.clone(), "a").await.unwrap();
    chat.push("Hello.").await.unwrap();
    let mut watch = chat.watch(0);
    next(&mut watch).await;
    store.delete("a").await.unwrap();
    let ended = timeout(Duration::from_secs(60), watch.next()).await;
    assert_eq!(
        ended.unwrap().unwrap().unwrap_err().kind(),
        ErrorKind::Store
    );
    assert!(watch.next().await.is_none());
}
