//! Through PgBouncer in transaction mode, which gives each statement another of three connections.

use fellow::{PostgresStore, Store, testing::check_store};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use tokio::task::JoinSet;

use crate::{
    cluster::pooled_url,
    fixtures::{PAID, Payments, open, records, soon, texts},
};

const NO_CACHE: &str = "?statement-cache-capacity=0";

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer; .ci/run runs it"]
async fn passes_the_store_suite() {
    let url = pooled_url().await + NO_CACHE;
    check_store(PostgresStore::connect(&url).await.unwrap()).await;

    let options: PgConnectOptions = url.parse().unwrap();
    let pool = PgPoolOptions::new().connect_lazy_with(options.extra_float_digits(None));
    check_store(PostgresStore::from_pool(pool).await.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer; .ci/run runs it"]
async fn many_runs_and_their_watchers_share_the_servers_connections() {
    let url = pooled_url().await + NO_CACHE;
    let store = PostgresStore::connect(&url).await.unwrap();
    let elsewhere = PostgresStore::connect(&url).await.unwrap();
    let payments = Payments::default();
    let mut tasks = JoinSet::new();
    for number in 0..100 {
        let id = format!("$1'); -- {number}");
        let agent = payments.agent().build().unwrap();
        let store = store.clone();
        let elsewhere = elsewhere.clone();
        tasks.spawn(async move {
            let chat = open(&store, &id).await;
            let run = agent.run("go").conversation(&chat).into_future();
            let (seen, _) = tokio::try_join!(elsewhere.read_when_changed(&id, 0, 0), run).unwrap();
            assert!(!seen.is_empty() && store.read(&id, 0).await.unwrap().starts_with(&seen));
            assert_eq!(texts(&open(&store, &id).await), PAID);
        });
    }
    soon("all runs", tasks.join_all()).await;
    assert_eq!(payments.count(), 100);

    let raw = records(&["nul \0, $2, \\x00, '); DROP TABLE fellow_records; --"]);
    let lease = store.acquire("raw").await.unwrap();
    lease.append(0, raw.clone()).await.unwrap();
    assert_eq!(store.read("raw", 0).await.unwrap(), raw);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer; .ci/run runs it"]
async fn prepared_statements_work_or_the_error_names_the_option() {
    let url = pooled_url().await;
    // From version 1.24 on, PgBouncer carries prepared statements along by default.
    for _ in 0..5 {
        match PostgresStore::connect(&url).await {
            Ok(store) => check_store(store).await,
            Err(error) => assert!(error.message().contains(&NO_CACHE[1..]), "{error}"),
        }
    }
}
