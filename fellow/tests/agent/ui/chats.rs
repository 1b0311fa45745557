//! The back end of a chat page.

use fellow::{
    Command, CommandError, Conversation, ErrorKind, FileStore, Role,
    ui::{Chats, Request, View},
};
use futures_util::{FutureExt, future::join_all};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use super::{host, text_of};
use crate::fixtures::{Effects, assert_has, clerk, n, script};

const OWNER: [(&str, &str); 1] = [("user", "ada")];

fn chats_in(folder: &TempDir) -> Chats {
    let agent = host::agent(&Effects::default());
    Chats::new(FileStore::new(folder), View::new(), move |chat| {
        agent.resume(chat)
    })
}

fn request(trigger: &str, text: &str) -> Request {
    let message = json!({"role": "user", "parts": [{"type": "text", "text": text}]});
    serde_json::from_value(json!({"id": "chat", "trigger": trigger, "messages": [message]}))
        .unwrap()
}

async fn say(chats: &Chats, id: &str, trigger: &str, text: &str) -> String {
    text_of(chats.send(id, request(trigger, text), OWNER).await.unwrap()).await
}

async fn until_answered(chats: &Chats, id: &str) {
    let mut snapshot = chats.read(id, None).await.unwrap();
    while snapshot.is_answering() {
        snapshot = chats.read(id, Some(snapshot.position())).await.unwrap();
    }
}

async fn prompts(chats: &Chats, id: &str) -> usize {
    let history = chats.open(id).await.unwrap().history();
    history
        .iter()
        .filter(|message| message.role() == Role::User)
        .count()
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_that_come_at_once_are_each_read_once() {
    let folder = tempdir().unwrap();
    let chats = chats_in(&folder);
    let sent = join_all((0..30).map(|_| say(&chats, "chat", "submit-message", "hello"))).await;
    for stream in sent {
        assert_has(&stream, &[r#""finishReason":"stop""#]);
    }
    assert_eq!(prompts(&chats, "chat").await, 30);
    assert_eq!(chats.open("chat").await.unwrap().metadata()["user"], "ada");
}

#[tokio::test]
async fn a_prompt_is_answered_though_its_page_leaves_and_another_process_sees_that() {
    let folder = tempdir().unwrap();
    let chats = chats_in(&folder);
    let sending = chats.send("chat", request("submit-message", "hello"), OWNER);
    assert!(sending.now_or_never().is_none());

    let elsewhere = chats_in(&folder);
    let mut snapshot = elsewhere.read("chat", None).await.unwrap();
    while snapshot.messages().len() < 2 {
        snapshot = elsewhere
            .read("chat", Some(snapshot.position()))
            .await
            .unwrap();
    }
    assert_eq!(
        json!(snapshot)["messages"][1]["parts"][1]["text"],
        "You said hello"
    );
}

#[tokio::test]
async fn regenerate_retries_a_failure_and_works_in_a_branch_too() {
    let folder = tempdir().unwrap();
    let chats = chats_in(&folder);
    for trigger in ["submit-message", "regenerate-message"] {
        assert_has(
            &say(&chats, "failing", trigger, "broken").await,
            &["Something went wrong."],
        );
    }
    assert_eq!(prompts(&chats, "failing").await, 1);

    say(&chats, "chat", "submit-message", "hello").await;
    let again = request("regenerate-message", "hello");
    let branch = chats
        .open("chat")
        .await
        .unwrap()
        .fork(again.fork_at().unwrap())
        .unwrap();
    branch
        .copy_to(FileStore::new(&folder), "branch")
        .await
        .unwrap();
    assert_has(
        &say(&chats, "branch", "regenerate-message", "hello").await,
        &["You said"],
    );
    assert_eq!(prompts(&chats, "branch").await, 1);
}

#[tokio::test]
async fn every_interrupted_chat_is_resumed_and_no_other() {
    let folder = tempdir().unwrap();
    let chats = chats_in(&folder);
    say(&chats, "answered", "submit-message", "hello").await;
    say(&chats, "waiting", "submit-message", "pay").await;
    let ids: Vec<String> = (0..60).map(|number| number.to_string()).collect();
    for id in &ids {
        let chat = Conversation::open(FileStore::new(&folder), id)
            .await
            .unwrap();
        chat.push("hello").await.unwrap();
    }
    assert_eq!(chats.resume_interrupted().await.unwrap(), 60);
    for id in &ids {
        until_answered(&chats, id).await;
        assert_eq!(chats.open(id).await.unwrap().history().len(), 2);
    }
    assert_eq!(chats.resume_interrupted().await.unwrap(), 0);
}

#[tokio::test]
async fn a_chat_that_cannot_be_opened_keeps_no_other_from_being_resumed() {
    let folder = tempdir().unwrap();
    let store = FileStore::new(&folder);
    for id in ["older", "damaged", "newer"] {
        let chat = Conversation::open(store.clone(), id).await.unwrap();
        chat.push("hello").await.unwrap();
    }
    // Of the same length, so that the label beside it still counts.
    let journal = folder.path().join("damaged.jsonl");
    let text = std::fs::read_to_string(&journal).unwrap();
    let modified = std::fs::metadata(&journal).unwrap().modified().unwrap();
    std::fs::write(&journal, text.replace(r#""hello""#, "!hello!")).unwrap();
    let file = std::fs::File::options().write(true).open(&journal).unwrap();
    file.set_modified(modified).unwrap();
    assert!(Conversation::open(store, "damaged").await.is_err());

    let chats = chats_in(&folder);
    assert_eq!(chats.resume_interrupted().await.unwrap(), 2);
    for id in ["older", "newer"] {
        until_answered(&chats, id).await;
        assert_eq!(chats.open(id).await.unwrap().history().len(), 2);
    }
}

#[tokio::test]
async fn a_page_cannot_carry_out_what_a_fatal_error_has_left() {
    let folder = tempdir().unwrap();
    let effects = Effects::default();
    let check = Command::from_schema("check", "Checks.", json!({}), |_, _| async {
        Err::<(), _>(CommandError::fatal("fraud"))
    });
    let client = script()
        .calls([("check", json!({})), ("pay", n(1))])
        .text("No.");
    let agent = clerk(client, &effects).commands(check).build().unwrap();
    let chats = Chats::new(FileStore::new(&folder), View::new(), move |chat| {
        agent.resume(chat)
    });
    say(&chats, "chat", "submit-message", "Pay.").await;

    let go_on = serde_json::from_value(json!({"id": "chat", "messages": []})).unwrap();
    let error = chats.send("chat", go_on, OWNER).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    assert_eq!(chats.resume_interrupted().await.unwrap(), 0);
    assert_has(
        &say(&chats, "chat", "regenerate-message", "Pay.").await,
        &["No."],
    );
    assert!(effects.list().is_empty());
}
