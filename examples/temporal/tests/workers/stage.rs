//! One conversation, with a task queue, a folder and a model server of its own.

use std::{
    env, fs,
    path::PathBuf,
    process::{Output, Stdio},
    time::Duration,
};

use fellow::{Conversation, PostgresStore};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

use crate::server::{Script, Server};

const PATIENCE: Duration = Duration::from_secs(180);

pub struct Stage {
    pub id: String,
    pub model: Server,
    folder: TempDir,
    store: PostgresStore,
}

impl Stage {
    pub async fn new(replies: impl IntoIterator<Item = Script>) -> Self {
        Self {
            id: format!("test-{}", fastrand::u64(..)),
            model: Server::start(Vec::from_iter(replies)).await,
            folder: tempfile::tempdir().unwrap(),
            store: PostgresStore::connect(setting("postgres/url"))
                .await
                .unwrap(),
        }
    }

    pub fn worker(&self) -> Child {
        self.example().arg("worker").spawn().unwrap()
    }

    /// Runs one of the example's commands on this conversation, and gives what it printed.
    pub async fn run(&self, command: &str, rest: &[&str]) -> String {
        printed(self.try_run(command, rest).await)
    }

    pub async fn try_run(&self, command: &str, rest: &[&str]) -> Output {
        let output = self.example().args([command, &self.id]).args(rest).output();
        timeout(PATIENCE, output)
            .await
            .expect("the command did not end")
            .unwrap()
    }

    /// Runs one of Temporal's own `workflow` commands on this workflow.
    pub async fn temporal(&self, args: &[&str]) -> Value {
        let mut command = self.command(servers().join("temporal/temporal"));
        command
            .arg("workflow")
            .args(args)
            .args(["--workflow-id", &self.id, "--output", "json"]);
        serde_json::from_str(&printed(command.output().await.unwrap())).unwrap_or_default()
    }

    pub async fn chat(&self) -> Conversation {
        Conversation::open(self.store.clone(), &self.id)
            .await
            .unwrap()
    }

    /// The texts of the conversation's messages, without those that only make a call.
    pub async fn said(&self) -> Vec<String> {
        let history = self.chat().await.history();
        history
            .iter()
            .map(|m| m.text().into_owned())
            .filter(|text| !text.is_empty())
            .collect()
    }

    pub fn file(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.folder.path().join(name)).ok()
    }

    pub async fn until_request(&self, number: usize) {
        until("a request", async || self.model.received().len() >= number).await;
    }

    /// Waits until a call is pending and no activity is, and gives the call's id.
    pub async fn until_waiting(&self) -> String {
        until("a pending call", async || {
            !self.chat().await.pending().is_empty()
        })
        .await;
        let is_idle = async || self.temporal(&["describe"]).await["pendingActivities"].is_null();
        until("the activity to end", is_idle).await;
        self.chat().await.pending()[0].id().to_owned()
    }

    fn example(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_fellow-temporal").into())
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .env_clear();
        command
            .env("HOME", self.folder.path())
            .env("DATABASE_URL", setting("postgres/url"));
        command.env("TEMPORAL_ADDRESS", setting("temporal/address"));
        command.env("TEMPORAL_TASK_QUEUE", &self.id);
        command.env("OPENAI_BASE_URL", format!("{}/v1", self.model.url));
        command
    }
}

pub async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    let polling = async {
        while !holds().await {
            sleep(Duration::from_millis(200)).await;
        }
    };
    timeout(PATIENCE, polling)
        .await
        .unwrap_or_else(|_| panic!("waited in vain for {what}"));
}

fn servers() -> PathBuf {
    env::var_os("FELLOW_SERVERS")
        .expect("run `eval \"$(.ci/servers start)\"` first")
        .into()
}

fn setting(file: &str) -> String {
    fs::read_to_string(servers().join(file))
        .unwrap()
        .trim()
        .to_owned()
}

fn printed(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
