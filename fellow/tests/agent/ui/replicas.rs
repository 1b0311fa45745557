//! Two processes' worth of `Chats` on one store, and pages that are behind.

use std::time::Duration;

use fellow::{
    Error, FileStore, Lease, Store,
    ui::{Body, Chats, View},
};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::{
    host::{Strings, agent_on},
    text_of,
};
use crate::fixtures::{Effects, assert_has};

struct Shop {
    folder: TempDir,
    model: Strings,
    effects: Effects,
}

impl Shop {
    fn new() -> Self {
        Self {
            folder: tempdir().unwrap(),
            model: Strings::default(),
            effects: Effects::default(),
        }
    }

    fn replica(&self) -> Chats {
        let agent = agent_on(&self.model, &self.effects);
        let store = FileStore::new(&self.folder);
        Chats::new(store, View::new(), move |chat| agent.resume(chat))
    }

    fn last_request(&self) -> Vec<String> {
        self.model.requests().pop().unwrap()
    }
}

/// Posts the message with this id, and the other fields of `body`.
async fn post(chats: &Chats, id: &str, text: &str, mut body: Value) -> Body {
    body["id"] = "chat".into();
    body["message"] = json!({"id": id, "role": "user", "parts": [{"type": "text", "text": text}]});
    let request = serde_json::from_value(body).unwrap();
    chats
        .send("chat", request, [("user", "ada")])
        .await
        .unwrap()
}

async fn say(chats: &Chats, id: &str, text: &str) -> String {
    text_of(post(chats, id, text, json!({})).await).await
}

async fn begin_slowly(chats: &Chats, id: &str) -> Body {
    let mut body = post(chats, id, "slow", json!({})).await;
    while !body.next().await.unwrap().unwrap().contains("First half,") {}
    body
}

/// The texts that a page shows once `is_done` holds for its messages.
async fn texts_once(chats: &Chats, is_done: impl Fn(&Value) -> bool) -> Vec<String> {
    let mut snapshot = chats.read("chat", None).await.unwrap();
    while snapshot.is_answering() || !is_done(&json!(snapshot.messages())) {
        snapshot = chats.read("chat", Some(snapshot.position())).await.unwrap();
    }
    let messages = json!(snapshot.messages());
    let parts = messages
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|message| message["parts"].as_array().unwrap());
    parts
        .filter_map(|part| Some(part["text"].as_str()?.to_owned()))
        .collect()
}

async fn texts(chats: &Chats) -> Vec<String> {
    texts_once(chats, |_| true).await
}

#[tokio::test]
async fn another_replica_steers_a_run_and_gives_its_replies_whole() {
    let shop = Shop::new();
    let [here, there] = [shop.replica(), shop.replica()];
    let first = begin_slowly(&here, "a").await;
    assert!(here.running("chat").is_some() && there.running("chat").is_none());
    let followed = there.follow("chat").await.unwrap().unwrap();
    let second = post(&there, "b", "faster", json!({})).await;
    while there.read("chat", None).await.unwrap().messages().len() < 3 {}
    shop.model.go_on();

    assert!(!text_of(first).await.contains("faster"));
    assert_has(&text_of(followed).await, &["First half, second half."]);
    assert_has(&text_of(second).await, &["You said faster", "finished"]);
    assert_eq!(texts(&there).await[..3], shop.last_request());
    assert!(there.follow("chat").await.unwrap().is_none());
}

#[tokio::test]
async fn a_stop_from_another_replica_keeps_the_sentence_in_every_stream() {
    let shop = Shop::new();
    let [here, there] = [shop.replica(), shop.replica()];
    let own = begin_slowly(&here, "a").await;
    let followed = there.follow("chat").await.unwrap().unwrap();
    there.stop("chat").await.unwrap();
    assert_has(&text_of(followed).await, &["First half,", "stopped"]);
    assert!(!text_of(own).await.contains("reset-step"));

    say(&there, "b", "why").await;
    assert_eq!(shop.last_request(), ["slow", "First half,", "why"]);
}

#[tokio::test]
async fn a_reply_that_is_cancelled_keeps_its_sentence_and_can_be_regenerated() {
    let shop = Shop::new();
    let chats = shop.replica();
    let body = begin_slowly(&chats, "a").await;
    chats.running("chat").unwrap().cancel();
    assert_has(&text_of(body).await, &["cancelled"]);
    assert_eq!(texts(&chats).await, ["slow", "First half,"]);

    let mut body = post(
        &chats,
        "a",
        "slow",
        json!({"trigger": "regenerate-message"}),
    )
    .await;
    while !body.next().await.unwrap().unwrap().contains("First half,") {}
    shop.model.go_on();
    assert_eq!(texts(&chats).await, ["slow", "First half, second half."]);
}

#[tokio::test]
async fn an_edit_stops_the_run_of_another_replica() {
    let shop = Shop::new();
    let [here, there] = [shop.replica(), shop.replica()];
    let first = begin_slowly(&here, "a").await;
    let edit = post(&there, "a", "fast", json!({"messageId": "a"})).await;
    assert_has(&text_of(edit).await, &["fast", "finished"]);
    assert_has(&text_of(first).await, &["[DONE]"]);
    assert_eq!(texts(&here).await, ["fast", "You said fast"]);
    assert_eq!(shop.last_request(), ["fast"]);
}

#[tokio::test]
async fn a_stale_tab_drops_and_brings_back_nothing() {
    let shop = Shop::new();
    let chats = shop.replica();
    say(&chats, "a", "one").await;
    say(&chats, "b", "two").await;
    let is_refused = async |id, text, body| {
        let before = texts(&chats).await;
        assert_has(
            &text_of(post(&chats, id, text, body).await).await,
            &["has changed"],
        );
        assert_eq!(texts(&chats).await, before);
    };
    let regenerate = json!({"trigger": "regenerate-message"});
    is_refused("a", "one", regenerate.clone()).await;
    is_refused("a", "uno", json!({"messageId": "a", "seen": ["a"]})).await;

    let edit = json!({"messageId": "a", "seen": ["a", "b"]});
    text_of(post(&chats, "a", "uno", edit).await).await;
    assert_eq!(texts(&chats).await, ["uno", "You said uno"]);
    is_refused("a", "one", regenerate.clone()).await;
    is_refused("b", "two", regenerate).await;
    is_refused("b", "two", json!({})).await;
}

#[tokio::test]
async fn a_prompt_of_the_hosts_is_edited_by_the_id_that_a_page_was_given() {
    let shop = Shop::new();
    let chats = shop.replica();
    let chat = chats.open("chat").await.unwrap();
    chat.push_once("secret key", "one").await.unwrap();
    chats.resume("chat").await.unwrap();
    assert_eq!(texts(&chats).await.len(), 2);

    let unknown = post(&chats, "a", "uno", json!({"messageId": "a"})).await;
    assert_has(&text_of(unknown).await, &["has changed"]);
    let snapshot = json!(chats.read("chat", None).await.unwrap());
    assert!(!snapshot.to_string().contains("secret"));
    let id = snapshot["messages"][0]["id"].as_str().unwrap();
    text_of(post(&chats, id, "uno", json!({"messageId": id})).await).await;
    assert_eq!(texts(&chats).await, ["uno", "You said uno"]);
}

#[tokio::test]
async fn a_fork_counts_the_prompts_that_a_page_shows() {
    let shop = Shop::new();
    let chats = shop.replica();
    let _first = begin_slowly(&chats, "a").await;
    let second = post(&chats, "b", "faster", json!({})).await;
    while chats.read("chat", None).await.unwrap().messages().len() < 3 {}
    shop.model.go_on();
    text_of(second).await;
    say(&chats, "c", "three").await;

    let chat = chats.open("chat").await.unwrap();
    for prompts in 0..=3 {
        assert_eq!(
            chat.fork(prompts).unwrap().history(),
            chat.history()[..2 * prompts]
        );
    }
}

#[tokio::test]
async fn steering_stands_where_the_model_has_read_it_after_a_drain() {
    let shop = Shop::new();
    let [here, there] = [shop.replica(), shop.replica()];
    let _first = begin_slowly(&here, "a").await;
    let second = post(&here, "b", "faster", json!({})).await;
    here.drain(Duration::ZERO).await;
    assert!(here.running("chat").is_none());

    assert_eq!(there.resume_interrupted().await.unwrap(), 1);
    assert_has(&text_of(second).await, &["You said faster"]);
    assert_eq!(texts(&there).await, ["slow", "faster", "You said faster"]);
    assert_eq!(shop.last_request(), ["slow", "faster"]);
}

#[tokio::test]
async fn a_decision_counts_while_a_reply_streams() {
    let shop = Shop::new();
    let [here, there] = [shop.replica(), shop.replica()];
    say(&here, "a", "later").await;
    let body = begin_slowly(&here, "b").await;
    for chats in [&here, &there] {
        assert_eq!(chats.open("chat").await.unwrap().pending().len(), 1);
    }
    let chat = there.open("chat").await.unwrap();
    let call = &chat.pending()[0];
    chat.approve(call.id()).by("sam").await.unwrap();
    assert!(
        here.open("chat")
            .await
            .unwrap()
            .deny(call.id(), "no")
            .await
            .is_err()
    );

    shop.model.go_on();
    assert_has(
        &text_of(body).await,
        &["data-call", "output-available", "Do"],
    );
}

#[tokio::test]
async fn a_wait_ends_by_itself_with_no_worker_for_the_store() {
    let shop = Shop::new();
    let chats = shop.replica();
    assert_has(&say(&chats, "a", "nap").await, &["ctx.sleep", "deadlines"]);
    let has_finished = |messages: &Value| messages[1]["metadata"]["stop"] == "finished";
    assert_eq!(
        texts_once(&chats, has_finished).await,
        ["nap", "One moment.", "Done."]
    );
}

/// A store of the host's own, which has no inbox.
struct Plain(FileStore);

#[fellow::async_trait]
impl Store for Plain {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        self.0.read(id, from).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        self.0.acquire(id).await
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.0.list().await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.0.delete(id).await
    }
}

#[tokio::test]
async fn without_an_inbox_a_process_still_steers_and_stops_its_own_runs() {
    let shop = Shop::new();
    let agent = agent_on(&shop.model, &shop.effects);
    let store = Plain(FileStore::new(&shop.folder));
    let chats = Chats::new(store, View::new(), move |chat| agent.resume(chat));
    let _first = begin_slowly(&chats, "a").await;
    let second = post(&chats, "b", "faster", json!({})).await;
    shop.model.go_on();
    assert_has(&text_of(second).await, &["faster", "finished"]);

    let third = begin_slowly(&chats, "c").await;
    chats.stop("chat").await.unwrap();
    assert_has(&text_of(third).await, &["stopped"]);
}
