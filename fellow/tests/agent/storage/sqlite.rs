//! `SqliteStore`: its file, its tables and its leases.

use std::{fs, path::Path, time::Duration};

use fellow::{
    Agent, Conversation, ConversationQuery, ErrorKind, FileStore, InboxItem, SqliteStore, Store,
    testing::check_store,
};
use futures_util::future::join_all;
use sqlx::{ConnectOptions, SqliteConnection, sqlite::SqliteConnectOptions};
use tempfile::tempdir;
use tokio::{task::JoinSet, time::timeout};

use super::{VERSION_1, folder_with};
use crate::fixtures::{assert_has, script};

const PATIENCE: Duration = Duration::from_secs(60);

/// A connection of another program's.
async fn connect(path: &Path) -> SqliteConnection {
    let options = SqliteConnectOptions::new().filename(path);
    options.create_if_missing(true).connect().await.unwrap()
}

async fn execute(connection: &mut SqliteConnection, sql: &'static str) {
    sqlx::raw_sql(sql).execute(connection).await.unwrap();
}

async fn number(connection: &mut SqliteConnection, sql: &'static str) -> i64 {
    let query = sqlx::query_scalar(sql);
    query.fetch_one(connection).await.unwrap()
}

const ALL_ROWS: &str = "
    SELECT (SELECT count(*) FROM fellow_conversations) + (SELECT count(*) FROM fellow_records)
        + (SELECT count(*) FROM fellow_inbox) + (SELECT count(*) FROM fellow_metadata)";

#[tokio::test]
async fn passes_the_suite_and_leaves_no_rows() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("made/later/a ?#%20 é.db");
    check_store(SqliteStore::open(&path).await.unwrap()).await;
    assert_eq!(number(&mut connect(&path).await, ALL_ROWS).await, 0);
}

#[tokio::test]
async fn stores_that_open_together_share_a_file_with_the_hosts_own_tables() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("app.db");
    let mut host = connect(&path).await;
    execute(
        &mut host,
        "CREATE TABLE orders AS SELECT 7 AS id; PRAGMA user_version = 9",
    )
    .await;
    let opening: JoinSet<_> = (0..8).map(|_| SqliteStore::open(path.clone())).collect();
    let stores = opening.join_all().await;
    let pushes = stores.iter().enumerate().map(|(number, store)| async move {
        let store = store.as_ref().unwrap().clone();
        let chat = Conversation::open(store, number.to_string()).await.unwrap();
        chat.push("Hi.").await.unwrap();
    });
    join_all(pushes).await;
    assert_eq!(stores[0].as_ref().unwrap().list().await.unwrap().len(), 8);
    assert_eq!(number(&mut host, "SELECT id FROM orders").await, 7);
    assert_eq!(number(&mut host, "PRAGMA user_version").await, 9);
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("a.db")).await.unwrap();
    store.list().await.unwrap();
    let files = fs::read_dir(&folder).unwrap().map(Result::unwrap);
    let modes = files.map(|file| file.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(Vec::from_iter(modes), [0o600; 3]);
}

#[tokio::test]
async fn what_is_no_database_of_this_fellows_is_refused_and_left_alone() {
    for url in ["", ":memory:", "sqlite://agents.db", "file:agents.db"] {
        let error = SqliteStore::open(url).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup, "{url}");
    }
    let folder = folder_with(VERSION_1);
    let error = SqliteStore::open(&folder).await.unwrap_err();
    assert_has(error.message(), &[folder.path().to_str().unwrap()]);

    let journal = folder.path().join("chat.jsonl");
    let error = SqliteStore::open(&journal).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreadable);
    assert_has(error.message(), &["chat.jsonl", "not a database"]);
    assert_eq!(fs::read_to_string(journal).unwrap(), VERSION_1);

    let path = folder.path().join("a.db");
    SqliteStore::open(&path).await.unwrap();
    let mut newer = connect(&path).await;
    execute(&mut newer, "INSERT INTO fellow_migrations VALUES (99)").await;
    let error = SqliteStore::open(&path).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreadable);
    assert_has(error.message(), &["version 99", "a newer Fellow"]);
}

#[tokio::test]
async fn a_writer_that_never_ends_stops_no_reader_and_is_an_error_that_may_pass() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.db");
    let builder = SqliteStore::builder().timeout(Duration::from_secs(3));
    let store = builder.open(&path).await.unwrap();
    let lease = store.acquire("a").await.unwrap();
    let mut other = connect(&path).await;
    execute(&mut other, "BEGIN IMMEDIATE").await;
    assert!(store.list().await.unwrap().is_empty());
    let error = lease.append(0, vec!["1".into()]).await.unwrap_err();
    assert!(error.is_retryable(), "{error}");
    assert_has(error.message(), &["within 3s", "locked"]);

    execute(&mut other, "COMMIT").await;
    store.acquire("b").await.unwrap();
}

#[tokio::test]
async fn a_lease_that_was_taken_over_writes_nothing() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.db");
    let first = SqliteStore::open(&path).await.unwrap();
    let second = SqliteStore::open(&path).await.unwrap();
    let stale = first.acquire("a").await.unwrap();
    let busy = second.acquire("a").await.err().unwrap();
    assert_eq!(busy.kind(), ErrorKind::Busy);

    let expire = "UPDATE fellow_conversations SET expires_at = 0";
    execute(&mut connect(&path).await, expire).await;
    let lease = second.acquire("a").await.unwrap();
    let error = stale.append(0, vec!["1".into()]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Busy);
    timeout(PATIENCE, stale.lost()).await.unwrap();
    stale.release().await;
    lease.append(0, vec!["2".into()]).await.unwrap();
    assert_eq!(first.read("a", 0).await.unwrap(), ["2"]);

    let item = InboxItem::new("a", "{}", false);
    first.post("a", &item).await.unwrap();
    timeout(PATIENCE, lease.wait_for_inbox()).await.unwrap();
}

#[tokio::test]
async fn a_conversation_moves_in_from_a_file_whole() {
    let folder = folder_with(VERSION_1);
    let store = SqliteStore::open(folder.path().join("a.db")).await.unwrap();
    let chat = Conversation::open(FileStore::new(&folder), "chat");
    let chat = chat.await.unwrap();
    chat.move_to(store.clone(), "chat").await.unwrap();
    let moved = Conversation::open(store.clone(), "chat").await.unwrap();
    assert_eq!(moved.history(), chat.history());
    assert_eq!(moved.pending().len(), 1);
    let records = store.read("chat", 0).await.unwrap();
    assert!(records.join("\n").starts_with(VERSION_1));
}

#[tokio::test]
async fn the_manuals_sql_forgets_only_old_conversations_with_nothing_left() {
    let manual = include_str!("../../../../docs/sqlite.md");
    let (_, sql) = manual.split_once("```sql").unwrap();
    let (sql, _) = sql.split_once("```").unwrap();
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.db");
    let store = SqliteStore::open(&path).await.unwrap();
    for id in ["finished", "posted", "recent", "unanswered"] {
        let chat = Conversation::open(store.clone(), id).await.unwrap();
        chat.set_metadata("user", "ada").await.unwrap();
        chat.push("Hi.").await.unwrap();
        if id != "unanswered" {
            let agent = Agent::builder(script().text("Hi.")).build().unwrap();
            agent.resume(&chat).await.unwrap();
        }
    }
    let item = InboxItem::new("a", "{}", false);
    store.post("posted", &item).await.unwrap();

    let mut host = connect(&path).await;
    let aging = "UPDATE fellow_conversations SET updated_at = updated_at - 86400000000 * iif(id = 'recent', 89, 91)";
    execute(&mut host, aging).await;
    execute(&mut host, sql).await;
    assert_eq!(
        store.list().await.unwrap(),
        ["posted", "recent", "unanswered"]
    );
    let page = store
        .find(&ConversationQuery::new().metadata("user", "ada"))
        .await;
    assert_eq!(page.unwrap().conversations().len(), 3);
    let journals = "SELECT count(DISTINCT conversation) FROM fellow_records";
    assert_eq!(number(&mut host, journals).await, 3);
}
