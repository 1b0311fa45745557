//! One conversation, with a task queue, a schema, a folder and a model server of its own.

use std::{
    env, fs,
    path::PathBuf,
    process::{Output, Stdio},
    time::Duration,
};

use fellow::{Conversation, ConversationQuery, ConversationStatus, PostgresStore, Store};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

use crate::server::{Script, Server};

const PATIENCE: Duration = Duration::from_secs(180);

/// Who decides when a worker takes the conversation up.
#[derive(Clone, Copy, PartialEq)]
pub enum Scheduler {
    Worker,
    Temporal,
}

pub struct Stage {
    scheduler: Scheduler,
    pub id: String,
    pub model: Server,
    folder: TempDir,
    database: String,
    store: PostgresStore,
}

impl Stage {
    pub async fn new(scheduler: Scheduler, replies: impl IntoIterator<Item = Script>) -> Self {
        let id = format!("test_{}", fastrand::u64(..));
        let url = setting("postgres/url");
        let mut psql = Command::new(servers().join("bin/psql"));
        printed(
            psql.args([&url, "-c", &format!("create schema {id}")])
                .output()
                .await
                .unwrap(),
        );
        let separator = if url.contains('?') { '&' } else { '?' };
        let database = format!("{url}{separator}options[search_path]={id}");
        Self {
            scheduler,
            model: Server::start(Vec::from_iter(replies)).await,
            folder: tempfile::tempdir().unwrap(),
            store: PostgresStore::connect(&database).await.unwrap(),
            database,
            id,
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
        command.arg("workflow").args(args).args([
            "--workflow-id",
            &format!("{0}/{0}", self.id),
            "--output",
            "json",
        ]);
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

    pub async fn until_status(&self, status: ConversationStatus) {
        let has_it = async || {
            let page = self.store.find(&ConversationQuery::new()).await.unwrap();
            page.conversations().iter().any(|it| it.status() == status)
        };
        until(&format!("{status:?}"), has_it).await;
    }

    /// Waits until a call is pending and no run is under way, and gives the call's id.
    pub async fn until_waiting(&self) -> String {
        self.until_status(ConversationStatus::Waiting).await;
        self.chat().await.pending()[0].id().to_owned()
    }

    fn example(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_demo").into())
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
            .env("DATABASE_URL", &self.database);
        if self.scheduler == Scheduler::Temporal {
            command.env("TEMPORAL_ADDRESS", setting("temporal/address"));
        }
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
