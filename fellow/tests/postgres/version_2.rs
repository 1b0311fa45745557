//! A database with schema 2, as the release that had it left it.

#[path = "../agent/format-2/cases.rs"]
mod cases;

use fellow::{ConversationQuery, ConversationStatus, PostgresStore, Store, testing::check_store};

use crate::cluster::{execute, fresh_url};

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn its_conversations_have_the_status_that_their_entries_imply_and_go_on() {
    let url = fresh_url().await;
    execute(&url, include_str!("version_2.sql")).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    cases::each_has_its_status(&store).await;
    cases::each_goes_on(&store).await;
    check_store(store).await;
}

/// The manual's own SQL.
fn forgetting() -> &'static str {
    let manual = include_str!("../../../docs/postgres.md");
    let (_, sql) = manual.split_once("-- Forget old ones").unwrap();
    let (_, sql) = sql.split_once('\n').unwrap();
    sql.split_once("```").unwrap().0
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn the_manuals_sql_forgets_only_old_conversations_with_nothing_left() {
    let url = fresh_url().await;
    execute(&url, include_str!("version_2.sql")).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let all = store.list().await.unwrap();
    let forget_at_age = async |days: u32| {
        let aging = format!(
            "UPDATE fellow_conversations SET updated_at = now() - interval '{days} days', \
             expires_at = NULL, holder = NULL"
        );
        execute(&url, &aging).await;
        execute(&url, forgetting()).await;
        let left = store.list().await.unwrap();
        Vec::from_iter(all.iter().filter(|id| !left.contains(id)).cloned())
    };

    // Nothing is known of them until they have been labelled.
    assert_eq!(forget_at_age(91).await, [""; 0]);
    store.find(&ConversationQuery::new()).await.unwrap();
    assert_eq!(forget_at_age(89).await, [""; 0]);
    assert_eq!(forget_at_age(91).await, ["finished", "forked"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn what_a_replica_of_version_2_appends_after_the_migration_is_labelled_anew() {
    let url = fresh_url().await;
    execute(&url, include_str!("version_2.sql")).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let is_halted = async || {
        let halted = ConversationQuery::new().status(ConversationStatus::Halted);
        let page = store.find(&halted).await.unwrap();
        page.conversations().iter().any(|it| it.id() == "stopped")
    };
    // This is how that version appends and labels, here the last record, which stops the run.
    let append = |change: &str| {
        format!(
            "UPDATE fellow_conversations SET length = length {change}, labelled_length = length {change}
             WHERE id = 'stopped'"
        )
    };
    let take_last = "
        CREATE TABLE last AS SELECT fellow_records.* FROM fellow_records, fellow_conversations
        WHERE id = 'stopped' AND conversation = key AND position = length;
        DELETE FROM fellow_records WHERE (conversation, position) = (SELECT conversation, position FROM last)";
    execute(&url, &format!("{}; {take_last}", append("- 1"))).await;
    assert!(!is_halted().await);

    let put_back = "INSERT INTO fellow_records SELECT * FROM last";
    execute(&url, &format!("{}; {put_back}", append("+ 1"))).await;
    assert!(is_halted().await);
}
