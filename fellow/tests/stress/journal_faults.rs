//! Stored conversations that could be misread, and runs that could be stopped wrongly.

use std::fs;

use fellow::{
    Agent, Call, Conversation, ErrorKind, FileStore, Message, Stop, Store, testing::ScriptedClient,
};
use futures_util::FutureExt;
use serde_json::json;

use crate::fixtures::*;

const HEADER: &str = r#"{"type":"conversation","version":1,"uid":"u"}"#;
const PROMPT: &str = r#"{"type":"prompt","message":{"role":"user","content":"Go."}}"#;

async fn open(file: String) -> Result<Vec<Message>, fellow::Error> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.jsonl"), file).unwrap();
    Conversation::open(FileStore::new(&folder), "a")
        .await
        .map(|chat| chat.messages())
}

async fn assert_damaged(file: String) {
    assert_eq!(open(file).await.unwrap_err().kind(), ErrorKind::Unreadable);
}

fn reply_with_call(id: &str) -> String {
    let message = Message::assistant("").with_call(Call::new(id, "it", "{}"));
    json!({"type": "reply", "message": message}).to_string()
}

#[tokio::test]
async fn records_that_have_lost_their_line_ends_are_not_dropped_as_torn() {
    assert_damaged(format!("{HEADER}\r{PROMPT}\r")).await;
    assert_damaged(format!("{HEADER}\n{PROMPT} {PROMPT}")).await;
    for torn in [&PROMPT[..20], "\0\0\0", &format!("{PROMPT}\0\0\0")] {
        assert_eq!(
            open(format!("{HEADER}\n{PROMPT}\n{torn}"))
                .await
                .unwrap()
                .len(),
            1
        );
    }
}

#[tokio::test]
async fn a_header_without_a_uid_is_damage() {
    assert_damaged(HEADER.replace(r#""u""#, r#""""#)).await;
}

#[tokio::test]
async fn a_stored_call_with_an_id_that_providers_refuse_is_damage() {
    for id in ["", " ", &"x".repeat(65)] {
        assert_damaged([HEADER, PROMPT, &reply_with_call(id)].join("\n")).await;
    }
}

#[tokio::test]
async fn a_result_has_no_calls_of_its_own() {
    let call = |id| Call::new(id, "it", "{}");
    let result = Message::result("a", "Done.").with_call(call("b"));
    let finished = json!({"type": "call_finished", "message": result}).to_string();
    assert_damaged([HEADER, PROMPT, &reply_with_call("a"), &finished].join("\n")).await;

    let chat = Conversation::from_messages([Message::assistant("").with_call(call("a")), result]);
    assert_eq!(chat.messages()[1], Message::result("a", "Done."));
}

#[tokio::test]
async fn a_run_that_is_dropped_while_it_takes_the_lease_does_not_make_the_next_one_busy() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.jsonl");
    // A long file keeps the abandoned attempt at work, with the lock held.
    fs::write(&path, format!("{PROMPT}\n").repeat(20_000)).unwrap();
    for _ in 0..20 {
        let store = FileStore::new(&folder);
        drop(store.acquire("a").now_or_never());
        store.acquire("a").await.unwrap().release().await;
    }
}

#[tokio::test]
async fn replies_that_only_overlap_are_no_loop() {
    let compare = |client: ScriptedClient, n: u32| {
        client.calls([n, n + 1].map(|page| ("it", json!({"page": page}))))
    };
    let client = (0..10).fold(ScriptedClient::new(), compare).text("Done.");
    let agent = Agent::builder(client)
        .commands(echo(json!({})))
        .build()
        .unwrap();
    let outcome = agent.run("Compare each page with the next.").await.unwrap();
    assert_eq!(
        (outcome.stop(), outcome.conversation().messages().len()),
        (Stop::Finished, 32)
    );
}
