//! The billing service, over HTTP, through a restart.

use std::{fs, path::Path, process::Stdio, time::Duration};

use reqwest::{Client, Method, StatusCode};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::{sleep, timeout},
};

use crate::{
    example,
    server::{Script, Server},
};

const KEYS: &str = r#"{"app": ["acme", "app"], "manager": ["acme", "manager"], "bank": ["acme", "bank"],
    "rival": ["other", "manager"]}"#;

struct Service {
    process: Child,
    url: String,
}

impl Service {
    async fn start(model: &Server, folder: &Path, database: Option<&str>) -> Self {
        let mut command = example(env!("CARGO_BIN_EXE_billing"), model);
        command
            .current_dir(folder)
            .stdout(Stdio::piped())
            .env_remove("DATABASE_URL");
        command
            .env("BILLING_KEYS", KEYS)
            .env("PORT", "0")
            .envs(database.map(|url| ("DATABASE_URL", url)));
        let mut process = command.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .await
            .unwrap();
        let url = line
            .trim()
            .strip_prefix("Listening on ")
            .unwrap()
            .to_owned();
        Self { process, url }
    }

    async fn ask(&self, method: Method, key: &str, path: &str, body: Value) -> (StatusCode, Value) {
        let client = Client::builder().no_proxy().build().unwrap();
        let request = client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(key);
        let request = request
            .header("content-type", "application/json")
            .body(body.to_string());
        let response = request.send().await.unwrap();
        (
            response.status(),
            serde_json::from_str(&response.text().await.unwrap()).unwrap_or_default(),
        )
    }

    async fn post(&self, key: &str, path: &str, body: &Value) -> StatusCode {
        self.ask(Method::POST, key, path, body.clone()).await.0
    }

    async fn get(&self, key: &str, path: &str) -> Value {
        self.ask(Method::GET, key, path, Value::Null).await.1
    }

    /// The chat, once it holds this text.
    async fn until_it_shows(&self, text: &str) -> Value {
        let polling = async {
            loop {
                let chat = self.get("app", "/chats/ada").await;
                if chat.to_string().contains(text) {
                    return chat;
                }
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(Duration::from_secs(120), polling)
            .await
            .expect(text)
    }

    async fn terminate(mut self) {
        let id = self.process.id().unwrap().to_string();
        assert!(
            Command::new("kill")
                .args(["-s", "TERM", &id])
                .status()
                .await
                .unwrap()
                .success()
        );
        assert!(self.process.wait().await.unwrap().success());
    }
}

async fn a_refund_outlasts_a_restart(database: Option<&str>) {
    let folder = tempfile::tempdir().unwrap();
    let model = Server::start([
        Script::call("refund", json!({"order": 7, "cents": 500})),
        Script::text("A manager will look at it."),
        Script::text("It has arrived."),
        Script::call("remind_tomorrow", json!({"text": "Your invoice is due."})),
    ])
    .await;
    let service = Service::start(&model, folder.path(), database).await;
    let message = json!({"id": "m1", "text": "Refund order 7."});
    assert_eq!(
        service.post("manager", "/chats/ada", &message).await,
        StatusCode::FORBIDDEN
    );
    for _ in 0..2 {
        assert_eq!(
            service.post("app", "/chats/ada", &message).await,
            StatusCode::ACCEPTED
        );
    }
    service.until_it_shows("A manager will look at it.").await;
    service.terminate().await;

    let service = Service::start(&model, folder.path(), database).await;
    assert_eq!(service.get("rival", "/approvals").await, json!([]));
    let call = service.get("manager", "/approvals").await[0]["call"].take();
    assert_eq!(call["reason"], "Refund 500 cents on order 7?");
    let hours = (call["until"].as_u64().unwrap() - call["since"].as_u64().unwrap()) / 3_600_000_000;
    assert_eq!(hours, 48);
    let approval = json!({"verdict": "approve", "call": call["id"], "by": "sam"});
    for (key, status) in [("rival", 404), ("manager", 200), ("manager", 409)] {
        assert_eq!(
            service.post(key, "/chats/ada/decisions", &approval).await,
            status
        );
    }
    let delivery = json!({"id": "d1", "order": 7, "status": "settled"});
    for _ in 0..2 {
        assert_eq!(
            service.post("bank", "/chats/ada/webhook", &delivery).await,
            StatusCode::OK
        );
    }
    service.until_it_shows("It has arrived.").await;

    service
        .post(
            "app",
            "/chats/ada",
            &json!({"id": "m2", "text": "Remind me."}),
        )
        .await;
    let chat = service.until_it_shows("ctx.sleep").await;
    assert_eq!(chat["messages"].as_array().unwrap().len(), 4);
    service.terminate().await;
    for (file, words) in [("bank.jsonl", r#""cents":500"#), ("mail.jsonl", "settled")] {
        let text = fs::read_to_string(folder.path().join(file)).unwrap();
        assert!(
            text.lines().count() == 1 && text.contains(words) && text.contains("acme"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn on_sqlite() {
    a_refund_outlasts_a_restart(None).await;
}

#[tokio::test]
#[ignore = "needs a new PostgreSQL database; .ci/run runs it"]
async fn on_postgresql() {
    a_refund_outlasts_a_restart(Some(&std::env::var("DATABASE_URL").unwrap())).await;
}
