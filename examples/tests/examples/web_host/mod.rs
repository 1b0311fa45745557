//! Two replicas of the web host, over HTTP and in a browser.

mod fleet;
mod model;
mod proxy;

use std::{fs, path::PathBuf, time::Duration};

pub(crate) use fleet::Fleet;
use reqwest::Client;
use serde_json::{Value, json};

#[derive(Clone, Copy)]
enum User {
    Ada,
    Grace,
    Sam,
    Nobody,
}

struct Host(Fleet);

impl Host {
    async fn start() -> Self {
        Self(Fleet::start(env!("CARGO_BIN_EXE_web_host"), 3, None).await)
    }

    fn refunds(&self) -> PathBuf {
        self.0.folder.path().join("refunds.txt")
    }

    /// The status and the whole body. With a body of its own, the request is a POST.
    async fn request(&self, user: User, path: &str, body: Option<&Value>) -> (u16, String) {
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let url = format!("{}{path}", self.0.proxy.url);
        let request = match body {
            Some(body) => client.post(url).body(body.to_string()),
            None => client.get(url),
        };
        let link = self.0.paths.get(user as usize);
        let request = request.bearer_auth(link.map_or("Ada", |link| &link[1..]));
        let response = request
            .header("content-type", "application/json")
            .send()
            .await
            .unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    async fn get(&self, user: User, path: &str) -> Value {
        let (_, body) = self.request(user, path, None).await;
        body.parse().unwrap_or_else(|_| panic!("{body}"))
    }

    async fn post(&self, user: User, messages: Value) -> String {
        let body = json!({"id": "chat", "messages": messages});
        self.request(user, "/chats", Some(&body)).await.1
    }

    async fn say(&self, user: User, text: &str) -> String {
        let message = json!({"role": "user", "parts": [{"type": "text", "text": text}]});
        self.post(user, json!([message])).await
    }
}

#[tokio::test]
async fn a_refund_survives_a_restart_and_only_a_manager_decides_it() {
    let mut host = Host::start().await;
    host.say(User::Ada, "Refund the teapot.").await;
    host.0.restart().await;

    let item = host.get(User::Sam, "/inbox").await[0].take();
    assert_eq!(
        item["about"],
        json!({"title": "Refund the teapot.", "user": "Ada"})
    );
    let verdict = json!({"chat": item["chat"], "call": item["call"]["id"], "dollars": 20});
    for (user, status) in [(User::Ada, 403), (User::Nobody, 401)] {
        assert_eq!(host.request(user, "/inbox", None).await.0, status);
        assert_eq!(host.request(user, "/decisions", None).await.0, status);
        assert_eq!(host.request(user, "/inbox", Some(&verdict)).await.0, status);
    }
    let mut chat = host.get(User::Ada, "/chats/chat").await;
    let call = &mut chat["messages"][1]["parts"][1];
    assert_eq!(call["state"], "approval-requested");
    call["state"] = "approval-responded".into();
    call["approval"]["approved"] = true.into();
    host.post(User::Ada, chat["messages"].take()).await;
    assert_eq!(fs::read_to_string(host.refunds()).unwrap(), "");

    assert_eq!(
        host.request(User::Sam, "/inbox", Some(&verdict)).await.0,
        200
    );
    assert_eq!(
        host.request(User::Sam, "/inbox", Some(&verdict)).await.0,
        409
    );
    while host.get(User::Sam, "/decisions").await[0]["result"].is_null() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let paid = fs::read_to_string(host.refunds()).unwrap();
    assert!(
        paid.starts_with("1042 $20 ") && paid.lines().count() == 1,
        "{paid}"
    );
    assert_eq!(host.get(User::Sam, "/inbox").await, json!([]));
}

#[tokio::test]
async fn users_are_apart_and_commands_act_for_the_one_who_is_signed_in() {
    let host = Host::start().await;
    host.say(User::Ada, "Hello.").await;
    let listed = json!([{"id": "chat", "title": "Hello.", "status": "idle"}]);
    assert_eq!(host.get(User::Ada, "/chats").await, listed);
    assert_eq!(host.get(User::Grace, "/chats").await, json!([]));
    let mut message = host.get(User::Ada, "/chats/chat").await["messages"][0].take();
    message["parts"][0]["text"] = "Hi.".into();
    let edit = json!({"id": "chat", "messageId": message["id"], "message": message});
    host.request(User::Ada, "/chats", Some(&edit)).await;
    assert_eq!(host.get(User::Ada, "/chats").await[0]["title"], "Hi.");
    for path in ["/chats/chat", "/chats/..%2FAda%2Fchat"] {
        assert_eq!(host.get(User::Grace, path).await["messages"], json!([]));
        assert_eq!(host.request(User::Nobody, path, None).await.0, 401);
    }

    let stream = host.say(User::Grace, "Refund the teapot.").await;
    assert!(stream.contains("tool-output-denied"), "{stream}");
    assert_eq!(host.get(User::Sam, "/inbox").await, json!([]));
}

#[tokio::test]
async fn a_providers_error_is_kept_from_the_user_and_the_run_can_go_on() {
    let host = Host::start().await;
    let stream = host.say(User::Ada, "Fail.").await;
    let shown = stream + &host.get(User::Ada, "/chats/chat").await.to_string();
    assert!(
        shown.contains("Something went wrong.") && !shown.contains("org-7"),
        "{shown}"
    );
    let stream = host.post(User::Ada, json!([])).await;
    assert!(stream.contains("You said: Fail."), "{stream}");

    let refusal = host.say(User::Ada, "  ").await;
    assert_eq!(refusal, "That message is empty, or cannot be read.");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and Playwright; .ci/run runs it"]
async fn the_page_works_in_chromium() {
    Host::start().await.0.browse("web_host/browser.py").await;
}
