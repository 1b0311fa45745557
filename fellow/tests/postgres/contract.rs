//! What every store must do, and what the tables must stay.

use fellow::{
    Agent, Conversation, ErrorKind, FileStore, PostgresStore, Stop, Store,
    policy::RequireUserConfirmation,
    testing::{ScriptedClient, check_store},
};
use sqlx::postgres::PgPoolOptions;

use crate::{
    cluster::{execute, fresh_url, number},
    fixtures::{PAID, Payments, open, records, texts},
};

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn passes_the_store_suite_and_leaves_no_rows() {
    let url = fresh_url().await;
    check_store(PostgresStore::connect(&url).await.unwrap()).await;
    assert_eq!(
        number(&url, "SELECT count(*) FROM fellow_conversations").await,
        0
    );
    assert_eq!(number(&url, "SELECT count(*) FROM fellow_records").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn passes_the_suite_through_a_hosts_pool_of_one() {
    let pool = PgPoolOptions::new()
        .max_connections(1)
        .connect(&fresh_url().await)
        .await
        .unwrap();
    check_store(PostgresStore::from_pool(pool).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn passes_the_suite_where_transactions_are_serializable() {
    let url = fresh_url().await + "&options[default_transaction_isolation]=serializable";
    check_store(PostgresStore::connect(url).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn passes_the_suite_in_a_database_that_is_not_utf8() {
    let url = fresh_url().await;
    let name = format!("latin_{}", fastrand::u64(..));
    execute(
        &url,
        &format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING 'LATIN1'"),
    )
    .await;
    let server = url.split_once("/postgres?").unwrap().0;
    check_store(
        PostgresStore::connect(format!("{server}/{name}"))
            .await
            .unwrap(),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn any_text_survives_as_an_id_a_message_or_a_record() {
    let store = PostgresStore::connect(fresh_url().await).await.unwrap();
    let text = "nul \0, \\x00, 🦀, '); DROP TABLE fellow_records; --";
    let agent = Agent::builder(ScriptedClient::new().text(text))
        .build()
        .unwrap();
    agent
        .run(text)
        .conversation(&open(&store, text).await)
        .await
        .unwrap();
    assert_eq!(texts(&open(&store, text).await), [text, text]);

    store
        .acquire("raw")
        .await
        .unwrap()
        .append(0, records(&[text]))
        .await
        .unwrap();
    assert_eq!(store.read("raw", 0).await.unwrap(), [text]);
    assert_eq!(store.read("raw", u64::MAX).await.unwrap(), records(&[]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn refuses_what_is_past_its_limits() {
    let store = PostgresStore::connect(fresh_url().await).await.unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let longest: String = (0..1000).map(|_| random.alphanumeric()).collect();
    for id in ["", &format!("{longest}a")] {
        let error = Conversation::open(store.clone(), id).await.unwrap_err();
        assert_eq!(
            error.to_string(),
            "a conversation's id must have 1 to 1000 bytes"
        );
    }

    let lease = store.acquire(&longest).await.unwrap();
    let error = lease
        .append(0, vec!["a".repeat((512 << 20) + 1)])
        .await
        .unwrap_err();
    assert_eq!(error.to_string(), "one append holds at most 512 MiB");
    assert!(lease.append(u64::MAX, records(&["a"])).await.is_err());
    lease.append(0, records(&["a"])).await.unwrap();
    // The same records again are a mistake of the caller's, and not a lost answer.
    let error = lease.append(0, records(&["a"])).await.unwrap_err();
    assert!(
        error.to_string().ends_with("has 1 records, not 0"),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_waiting_conversation_is_copied_from_files_and_back() {
    let store = PostgresStore::connect(fresh_url().await).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let payments = Payments::default();
    let agent = payments
        .agent()
        .policy(RequireUserConfirmation::default())
        .build()
        .unwrap();
    let original = Conversation::open(FileStore::new(&folder), "first")
        .await
        .unwrap();
    assert_eq!(
        agent
            .run("go")
            .conversation(&original)
            .await
            .unwrap()
            .stop(),
        Stop::Waiting
    );

    let copy = original.copy_to(store.clone(), "second").await.unwrap();
    copy.approve(copy.pending()[0].id()).await.unwrap();
    agent.resume(&open(&store, "second").await).await.unwrap();

    let back = copy
        .copy_to(FileStore::new(&folder), "third")
        .await
        .unwrap();
    assert_eq!((texts(&back), payments.count()), (records(&PAID), 1));
    let in_files = FileStore::new(&folder).read("third", 0).await.unwrap();
    assert!(in_files.starts_with(&store.read("second", 0).await.unwrap()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn tables_of_version_1_keep_opening() {
    let url = fresh_url().await;
    execute(&url, include_str!("version_1.sql")).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    assert_eq!(store.list().await.unwrap(), ["café"]);

    let agent = Agent::builder(ScriptedClient::new().text("Hello."))
        .build()
        .unwrap();
    agent.resume(&open(&store, "café").await).await.unwrap();
    assert_eq!(texts(&open(&store, "café").await), ["Hi", "Hello."]);
    assert_eq!(
        number(&url, "SELECT epoch FROM fellow_conversations").await,
        8
    );
    check_store(store).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn damaged_rows_are_named() {
    let url = fresh_url().await;
    let store = PostgresStore::connect(&url).await.unwrap();
    store
        .acquire("a")
        .await
        .unwrap()
        .append(0, records(&["0", "1", "2"]))
        .await
        .unwrap();
    for (damage, problem) in [
        (
            r"UPDATE fellow_records SET record = '\xff' WHERE position = 1",
            "not UTF-8",
        ),
        ("DELETE FROM fellow_records WHERE position = 1", "missing"),
    ] {
        execute(&url, damage).await;
        let error = store.read("a", 0).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unreadable);
        assert_eq!(
            error.to_string(),
            format!(r#"record 1 of conversation "a" is {problem}"#)
        );
    }
}
