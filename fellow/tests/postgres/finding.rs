//! Labels, the migration that brings them, and watchers.

use std::time::{Duration, SystemTime};

use fellow::{
    ConversationQuery, ConversationStatus, ErrorKind, Label, PostgresStore, Store,
    testing::check_store,
};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    cluster::{execute, fresh_url, number, pooled_url},
    fixtures::{Payments, open, records, soon},
    proxy::{Fault, Proxy},
};

const SCHEMA_1: &str = include_str!("version_1.sql");

/// Adds 450 answered conversations to [`SCHEMA_1`], ten for each day of early 2020, and a damaged
/// one.
const MORE_OF_SCHEMA_1: &str = r#"
    INSERT INTO fellow_conversations (id, length, updated_at)
    SELECT convert_to(lpad(n::text, 3, '0'), 'UTF8'), 3, timestamptz '2020-01-01Z' + n / 10 * interval '24 hours'
    FROM generate_series(0, 449) AS n;
    INSERT INTO fellow_records
    SELECT key, position, record FROM fellow_conversations, fellow_records WHERE key > 1;
    INSERT INTO fellow_records
    SELECT key, 2, '{"type":"reply","message":{"role":"assistant","content":"Hello."},"finish":"complete","usage":{"input_tokens":1,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}}'
    FROM fellow_conversations WHERE key > 1;
    DELETE FROM fellow_records WHERE conversation = 2 AND position = 1"#;

async fn all_ids(store: &PostgresStore, mut query: ConversationQuery) -> Vec<String> {
    let mut ids = Vec::new();
    loop {
        let page = store.find(&query).await.unwrap();
        ids.extend(
            page.conversations()
                .iter()
                .map(|found| found.id().to_owned()),
        );
        let Some(cursor) = page.next() else {
            return ids;
        };
        query = query.after(cursor);
    }
}

fn having(status: ConversationStatus) -> ConversationQuery {
    ConversationQuery::new().status(status).limit(7)
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn conversations_of_schema_1_are_found_with_their_times_and_then_not_read_again() {
    let url = fresh_url().await;
    execute(&url, SCHEMA_1).await;
    execute(&url, MORE_OF_SCHEMA_1).await;
    let store = PostgresStore::connect(&url).await.unwrap();

    let idle: Vec<_> = (0..450).rev().map(|n| format!("{n:03}")).collect();
    assert_eq!(
        all_ids(&store, having(ConversationStatus::Idle)).await,
        idle
    );
    let page = store.find(&having(ConversationStatus::Idle)).await.unwrap();
    let february_14 = SystemTime::UNIX_EPOCH + Duration::from_secs(1_581_638_400);
    assert_eq!(page.conversations()[0].updated_at(), Some(february_14));

    let damaged = "SELECT count(*) FROM fellow_conversations WHERE has_doubts";
    assert_eq!(number(&url, damaged).await, 1);

    execute(&url, "DELETE FROM fellow_records").await;
    assert_eq!(
        all_ids(&store, having(ConversationStatus::Interrupted)).await,
        ["café"]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_role_that_may_not_migrate_is_told_the_owners_one_step() {
    for runs_the_file in [false, true] {
        let url = fresh_url().await;
        let role = url.rsplit('=').next().unwrap();
        execute(&url, SCHEMA_1).await;
        let grants = format!(
            "CREATE ROLE {role};
             GRANT USAGE ON SCHEMA {role} TO {role};
             GRANT SELECT ON fellow_migrations TO {role};
             GRANT SELECT, INSERT, UPDATE, DELETE ON fellow_conversations TO {role};
             GRANT SELECT, INSERT ON fellow_records TO {role}"
        );
        execute(&url, &grants).await;
        let restricted = format!("{url}&options[role]={role}");
        let error = PostgresStore::connect(&restricted).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup);
        for wording in [
            "have version 1",
            "once as the role that owns them",
            "migrate.sql",
        ] {
            assert!(error.message().contains(wording), "{error}");
        }

        if runs_the_file {
            execute(&url, include_str!("../../src/store/postgres/migrate.sql")).await;
        } else {
            PostgresStore::connect(&url).await.unwrap();
        }
        let store = PostgresStore::connect(&restricted).await.unwrap();
        assert_eq!(all_ids(&store, ConversationQuery::new()).await, ["café"]);
        check_store(store).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_dead_processs_conversation_is_interrupted_once_its_lease_has_expired() {
    let url = fresh_url().await;
    let store = PostgresStore::connect(&url).await.unwrap();
    open(&store, "a").await.push("go").await.unwrap();
    let lease = "UPDATE fellow_conversations SET holder = 1, expires_at = now()";
    execute(&url, &format!("{lease} + interval '1 hour'")).await;
    assert_eq!(
        all_ids(&store, having(ConversationStatus::Running)).await,
        ["a"]
    );
    execute(&url, lease).await;
    assert_eq!(
        all_ids(&store, having(ConversationStatus::Interrupted)).await,
        ["a"]
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_thousand_watchers_share_one_connection_with_the_writer_and_outlast_its_loss() {
    let proxy = Proxy::to(&fresh_url().await).await;
    let builder = PostgresStore::builder().max_connections(1);
    let store = builder.connect(&proxy.url).await.unwrap();
    proxy.at("watched", Fault::LoseAnswer);
    let mut watchers = JoinSet::new();
    for number in 0..1000 {
        let store = store.clone();
        watchers.spawn(async move {
            let id = (number % 100).to_string();
            assert_eq!(store.read_when_changed(&id, 0, 0).await.unwrap(), [id]);
        });
    }
    for id in (0..100).map(|number| number.to_string()) {
        let lease = store.acquire(&id).await.unwrap();
        lease.append(0, records(&[&id])).await.unwrap();
    }
    soon("all watchers", watchers.join_all()).await;
    assert!(proxy.has_struck());
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer; .ci/run runs it"]
async fn a_label_with_any_metadata_is_kept_without_a_look_at_the_records() {
    let mut random = fastrand::Rng::with_seed(2);
    let long: String = (0..20_000).map(|_| random.alphanumeric()).collect();
    let label =
        json!({"waiting": true, "unfinished": true, "metadata": {"ab": "c\0", "long": long}});
    let label: Label = serde_json::from_value(label).unwrap();
    for url in [
        fresh_url().await,
        pooled_url().await + "?statement-cache-capacity=0",
    ] {
        let store = PostgresStore::connect(url).await.unwrap();
        let lease = store.acquire("a").await.unwrap();
        for position in 0..2 {
            lease
                .append_labelled(position, records(&["?"]), &label)
                .await
                .unwrap();
        }
        for status in [ConversationStatus::Waiting, ConversationStatus::Running] {
            let query = having(status).metadata("ab", "c\0").metadata("long", &long);
            assert_eq!(all_ids(&store, query).await, ["a"]);
        }
        let other = ConversationQuery::new().metadata("a", "bc\0");
        assert!(all_ids(&store, other).await.is_empty());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_run_leaves_nothing_to_be_labelled_later() {
    let url = fresh_url().await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let agent = Payments::default().agent().build().unwrap();
    let chat = open(&store, "a").await;
    agent.run("go").conversation(&chat).await.unwrap();
    chat.copy_to(store, "b").await.unwrap();
    let labelled =
        "SELECT count(*) FROM fellow_conversations WHERE NOT needs_label AND NOT unfinished";
    assert_eq!(number(&url, labelled).await, 2);
}
