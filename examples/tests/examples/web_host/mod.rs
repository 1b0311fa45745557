//! The web host, over HTTP and in a browser.

mod model;

use std::{fs, path::PathBuf, process::Stdio, sync::Arc};

use model::Model;
use reqwest::Client;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};

#[derive(Clone, Copy)]
enum User {
    Ada,
    Grace,
    Sam,
    Nobody,
}

struct Host {
    model: Arc<Model>,
    model_url: String,
    folder: TempDir,
    process: Option<Child>,
    port: String,
    /// In the order of [`User`].
    keys: Vec<String>,
}

impl Host {
    async fn start() -> Self {
        let (model, model_url) = Model::start().await;
        let mut host = Self {
            model,
            model_url,
            folder: tempfile::tempdir().unwrap(),
            process: None,
            port: "0".to_owned(),
            keys: Vec::new(),
        };
        host.restart().await;
        host
    }

    async fn restart(&mut self) {
        if let Some(process) = &mut self.process {
            process.kill().await.unwrap();
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_web_host"));
        command.env_clear().env("OPENAI_BASE_URL", &self.model_url);
        command.arg(&self.port).arg(self.folder.path());
        let mut process = command
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        self.process = Some(process);

        self.keys.clear();
        for name in ["Ada", "Grace", "Sam"] {
            let line = lines.next_line().await.unwrap().unwrap();
            let link = line.strip_prefix(&format!("{name}: http://127.0.0.1:"));
            let (port, key) = link.unwrap().split_once("/#").unwrap();
            self.port = port.to_owned();
            self.keys.push(key.to_owned());
        }
        self.keys.push("Ada".to_owned());
    }

    fn refunds(&self) -> PathBuf {
        self.folder.path().join("refunds.txt")
    }

    /// The status and the whole body. With a body of its own, the request is a POST.
    async fn request(&self, user: User, path: &str, body: Option<&Value>) -> (u16, String) {
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let url = format!("http://127.0.0.1:{}{path}", self.port);
        let request = match body {
            Some(body) => client.post(url).body(body.to_string()),
            None => client.get(url),
        };
        let request = request.bearer_auth(&self.keys[user as usize]);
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
    host.restart().await;

    let item = host.get(User::Sam, "/inbox").await[0].take();
    assert_eq!(
        item["about"],
        json!({"title": "Refund the teapot.", "user": "Ada"})
    );
    let verdict =
        json!({"chat": item["chat"], "call": item["call"]["id"], "revision": 0, "dollars": 20});
    for (user, status) in [(User::Ada, 403), (User::Nobody, 401)] {
        assert_eq!(host.request(user, "/inbox", None).await.0, status);
        assert_eq!(host.request(user, "/inbox", Some(&verdict)).await.0, status);
    }
    let mut chat = host.get(User::Ada, "/chats/chat").await;
    let call = &mut chat["messages"][1]["parts"][1];
    assert_eq!(call["state"], "approval-requested");
    call["state"] = "approval-responded".into();
    call["approval"]["approved"] = true.into();
    host.post(User::Ada, chat["messages"].take()).await;
    assert!(!host.refunds().exists());

    assert_eq!(
        host.request(User::Sam, "/inbox", Some(&verdict)).await.0,
        200
    );
    assert_eq!(
        host.request(User::Sam, "/inbox", Some(&verdict)).await.0,
        409
    );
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
    assert!(stream.contains(r#""delta":"Fail.""#), "{stream}");
}

#[tokio::test]
#[ignore = "needs Chromium and Playwright; .ci/run runs it"]
async fn the_page_works_in_chromium() {
    let mut host = Host::start().await;
    let python = std::env::var("FELLOW_WEB_PYTHON");
    let mut command =
        Command::new(python.expect("FELLOW_WEB_PYTHON names a Python with Playwright"));
    command.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/examples/web_host/browser.py"
    ));
    command
        .arg(&host.port)
        .args(&host.keys[..3])
        .arg(host.refunds());
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut browser = command.kill_on_drop(true).spawn().unwrap();

    let mut wishes = BufReader::new(browser.stdout.take().unwrap()).lines();
    let mut granted = browser.stdin.take().unwrap();
    while let Some(wish) = wishes.next_line().await.unwrap() {
        match wish.as_str() {
            "restart" => host.restart().await,
            "go on" => host.model.go_on.notify_one(),
            other => panic!("the browser wishes for {other}"),
        }
        granted.write_all(b"\n").await.unwrap();
    }
    assert!(browser.wait().await.unwrap().success());
}
