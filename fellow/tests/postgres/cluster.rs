//! The servers that the tests use, all made by `.ci/servers`.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::process::Command;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/servers");

/// The URL of a new, empty schema on the server that the tests share.
pub(crate) async fn fresh_url() -> String {
    let server = url_in(&shared_folder());
    let schema = format!("test_{}", fastrand::u64(..));
    execute(&server, &format!("CREATE SCHEMA {schema}")).await;
    format!("{server}?options[search_path]={schema}")
}

/// The URL of a new, empty database behind the shared PgBouncer.
pub(crate) async fn pooled_url() -> String {
    let database = format!("test_{}", fastrand::u64(..));
    execute(
        &url_in(&shared_folder()),
        &format!("CREATE DATABASE {database}"),
    )
    .await;
    let pooler = fs::read_to_string(shared_folder().join("pgbouncer/url")).unwrap();
    format!("{}/{database}", pooler.rsplit_once('/').unwrap().0)
}

fn shared_folder() -> PathBuf {
    let folder = env::var_os("FELLOW_SERVERS");
    folder
        .expect("run `eval \"$(.ci/servers start postgres pgbouncer)\"` first")
        .into()
}

pub(crate) async fn execute(url: &str, sql: &str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql))
        .execute(&mut connection)
        .await
        .unwrap();
}

pub(crate) async fn number(url: &str, sql: &'static str) -> i64 {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::query_scalar(sql)
        .fetch_one(&mut connection)
        .await
        .unwrap()
}

fn url_in(folder: &Path) -> String {
    fs::read_to_string(folder.join("postgres/url"))
        .unwrap()
        .trim()
        .to_owned()
}

/// A server for one test alone, which may restart it.
pub(crate) struct Cluster {
    folder: PathBuf,
    pub(crate) url: String,
}

impl Cluster {
    pub(crate) async fn start() -> Self {
        let output = Command::new(SCRIPT)
            .args(["start", "postgres"])
            .output()
            .await
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let settings = String::from_utf8(output.stdout).unwrap();
        let folder = settings
            .lines()
            .find_map(|line| line.strip_prefix("export FELLOW_SERVERS="));
        let folder = PathBuf::from(folder.unwrap());
        Self {
            url: url_in(&folder),
            folder,
        }
    }

    pub(crate) fn data_folder(&self) -> PathBuf {
        self.folder.join("postgres/data")
    }

    pub(crate) fn program(&self, name: &str) -> PathBuf {
        self.folder.join("bin").join(name)
    }

    pub(crate) async fn restart(&self) {
        self.restart_in_mode("fast").await;
    }

    /// Stops the server without letting it write anything more, and starts it again.
    pub(crate) async fn crash(&self) {
        self.restart_in_mode("immediate").await;
    }

    async fn restart_in_mode(&self, mode: &str) {
        let mut script = Command::new(SCRIPT);
        script
            .args(["restart-postgres", mode])
            .env("FELLOW_SERVERS", &self.folder);
        assert!(script.status().await.unwrap().success());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let mut script = std::process::Command::new(SCRIPT);
        let _ = script
            .arg("stop")
            .env("FELLOW_SERVERS", &self.folder)
            .status();
    }
}
