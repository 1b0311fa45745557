//! The binary reads a database, and changes nothing in it.

use fellow::PostgresStore;
use tokio::process::Command;

use crate::{
    cluster::{execute, fresh_url, number},
    fixtures::{Payments, open},
};

/// What it printed, or else its complaint.
async fn fellow(args: &[&str], url: &str) -> Result<String, String> {
    let mut program = Command::new(env!("CARGO_BIN_EXE_fellow"));
    let ran = program
        .args(args)
        .args(["--store", url])
        .output()
        .await
        .unwrap();
    if !ran.status.success() {
        return Err(String::from_utf8(ran.stderr).unwrap());
    }
    Ok(String::from_utf8(ran.stdout).unwrap())
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn it_lists_and_shows_conversations_and_neither_creates_nor_migrates_tables() {
    let url = fresh_url().await;
    assert!(
        fellow(&["runs"], &url)
            .await
            .unwrap_err()
            .contains("none of Fellow's tables")
    );

    execute(&url, include_str!("version_2.sql")).await;
    assert!(
        fellow(&["show", "finished"], &url)
            .await
            .unwrap()
            .contains("run ended · finished")
    );
    assert!(
        fellow(&["runs"], &url)
            .await
            .unwrap_err()
            .contains("have version 2")
    );
    assert_eq!(
        number(&url, "SELECT max(version)::bigint FROM fellow_migrations").await,
        2
    );

    let store = PostgresStore::connect(&url).await.unwrap();
    let agent = Payments::default().agent().build().unwrap();
    agent
        .run("go")
        .conversation(&open(&store, "ada").await)
        .await
        .unwrap();
    let unlabelled = || {
        number(
            &url,
            "SELECT count(*) FROM fellow_conversations WHERE needs_label",
        )
    };
    let before = unlabelled().await;
    assert!(
        fellow(&["runs"], &url)
            .await
            .unwrap()
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("ada")
    );
    assert!(
        fellow(&["show", "ada"], &url)
            .await
            .unwrap()
            .contains("result: paid")
    );
    assert!(before > 0 && unlabelled().await == before);
}
