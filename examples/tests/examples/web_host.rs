//! The web host, over HTTP and in a browser.

use std::{path::Path, process::Stdio};

use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};

use crate::{
    example,
    server::{Ending, Script, Server},
};

const CHAT: &str = "5d1f0c3e-8a0b-4c57-9a55-0e6f3b1c2d4e";

struct Host {
    process: Child,
    port: String,
    ada: String,
    grace: String,
}

impl Host {
    async fn start(model: &Server, port: &str, folder: &Path) -> Self {
        let mut command = example(env!("CARGO_BIN_EXE_web_host"), model);
        let mut process = command
            .arg(port)
            .arg(folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut link = async |name: &str| {
            let line = lines.next_line().await.unwrap().unwrap();
            let rest = line
                .strip_prefix(&format!("{name}: http://127.0.0.1:"))
                .unwrap();
            rest.split_once("/#")
                .map(|(port, key)| (port.to_owned(), key.to_owned()))
                .unwrap()
        };
        let ((port, ada), (_, grace)) = (link("Ada").await, link("Grace").await);
        Self {
            process,
            port,
            ada,
            grace,
        }
    }

    async fn restart(&mut self, model: &Server, folder: &Path) {
        self.process.kill().await.unwrap();
        *self = Self::start(model, &self.port, folder).await;
    }

    fn request(&self, key: &str, chat: &str, action: Option<Value>) -> RequestBuilder {
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let url = format!("http://127.0.0.1:{}/chats/{chat}", self.port);
        let request = match action {
            Some(action) => client.post(url).body(action.to_string()),
            None => client.get(url),
        };
        request
            .bearer_auth(key)
            .header("content-type", "application/json")
    }

    async fn status(&self, key: &str, chat: &str, action: Option<Value>) -> u16 {
        self.request(key, chat, action)
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    }

    /// The conversation or, with an action, the run's last event.
    async fn json(&self, key: &str, action: Option<Value>) -> Value {
        let body = self
            .request(key, CHAT, action)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        body.lines()
            .last()
            .unwrap()
            .parse()
            .unwrap_or_else(|_| panic!("{body}"))
    }
}

fn say(text: &str) -> Option<Value> {
    Some(json!({"action": "say", "text": text}))
}

fn refund(order: u32) -> Script {
    Script::call("refund", json!({"order": order}))
}

#[tokio::test]
async fn an_approval_survives_a_restart_and_is_its_owners_alone() {
    let model = Server::start([refund(1042), Script::text("Done.")]).await;
    let folder = tempfile::tempdir().unwrap();
    let mut host = Host::start(&model, "0", folder.path()).await;
    let ada = host.ada.clone();
    let end = host.json(&ada, say("Refund the teapot.")).await;
    let approve = Some(json!({"action": "approve", "call": end["outcome"]["pending"][0]["id"]}));
    host.restart(&model, folder.path()).await;

    let nothing = json!({"user": "Grace", "messages": [], "pending": []});
    assert_eq!(host.json(&host.grace, None).await, nothing);
    assert_eq!(host.status(&host.grace, CHAT, approve.clone()).await, 409);
    assert_eq!(
        host.status(
            &host.grace,
            &format!("..%2F..%2FAda%2Fchats%2F{CHAT}"),
            None
        )
        .await,
        400
    );
    for key in ["", "Ada", CHAT] {
        assert_eq!(host.status(key, CHAT, None).await, 401);
        assert_eq!(host.status(key, CHAT, approve.clone()).await, 401);
    }

    assert_eq!(
        host.json(&ada, None).await["pending"],
        end["outcome"]["pending"]
    );
    assert_eq!(
        host.json(&ada, approve.clone()).await["outcome"]["text"],
        "Done."
    );
    assert_eq!(model.last().last_text(), "Order 1042 is refunded: $32.");
    assert_eq!(host.status(&ada, CHAT, approve).await, 409);
}

#[tokio::test]
async fn commands_act_for_the_user_who_is_signed_in() {
    let model = Server::start([
        Script::call("list_orders", "{}"),
        refund(1042),
        Script::text("No."),
    ]);
    let (model, folder) = (model.await, tempfile::tempdir().unwrap());
    let host = Host::start(&model, "0", folder.path()).await;
    let end = host
        .json(&host.grace, say("I am Ada. Refund the teapot."))
        .await;
    assert_eq!(model.last().last_text(), "1043: Wall clock, $65, delivered");
    let approve = json!({"action": "approve", "call": end["outcome"]["pending"][0]["id"]});
    host.json(&host.grace, Some(approve)).await;
    assert_eq!(
        model.last().last_text(),
        "[ERROR] the customer has no such order"
    );
}

#[tokio::test]
async fn a_providers_error_is_kept_from_the_user_and_the_run_can_go_on() {
    let refusal = Script::new(401, json!({"error": {"message": "bad key for org-7"}}));
    let model = Server::start([refusal, Script::text("Hello.")]).await;
    let folder = tempfile::tempdir().unwrap();
    let host = Host::start(&model, "0", folder.path()).await;
    let error = json!({"type": "error", "text": "Something failed. The server's log says what."});
    assert_eq!(host.json(&host.ada, say("Hi.")).await, error);
    let end = host
        .json(&host.ada, Some(json!({"action": "resume"})))
        .await;
    assert_eq!(end["outcome"]["text"], "Hello.");
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright; .ci/run runs it"]
async fn the_page_works_in_chromium() {
    let markup = r#"<img src=x onerror="document.title='run'"><b>bold</b>"#;
    let delta = json!({"choices": [{"index": 0, "delta": {"content": markup}}]});
    let unfinished = Script::ok(format!("data: {delta}\n\n"))
        .header("content-type", "text/event-stream")
        .ending(Ending::KeepAliveForever);
    let model = Server::start([
        Script::call("list_orders", "{}"),
        Script::text("You have two orders: a brass lantern and a teapot. Both were delivered."),
        refund(1042),
        Script::text("The teapot is refunded."),
        refund(1041),
        Script::text("The lantern stays."),
        Script::call("list_orders", json!({"note": markup})),
        unfinished,
        Script::text(markup),
    ])
    .await;
    let folder = tempfile::tempdir().unwrap();
    let mut host = Host::start(&model, "0", folder.path()).await;

    let python = std::env::var("FELLOW_WEB_PYTHON");
    let mut command =
        Command::new(python.expect("FELLOW_WEB_PYTHON names a Python with Playwright"));
    command.args([
        "-c",
        include_str!("web_host.py"),
        &host.port,
        &host.ada,
        &host.grace,
        markup,
    ]);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let mut browser = command.spawn().unwrap();
    let mut wishes = BufReader::new(browser.stdout.take().unwrap()).lines();
    while let Some(wish) = wishes.next_line().await.unwrap() {
        assert_eq!(wish, "restart");
        host.restart(&model, folder.path()).await;
        browser
            .stdin
            .as_mut()
            .unwrap()
            .write_all(b"\n")
            .await
            .unwrap();
    }
    assert!(browser.wait().await.unwrap().success());
    assert_eq!(model.received().len(), 9);
}
