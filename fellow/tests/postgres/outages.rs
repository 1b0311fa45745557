//! Connections that break, and a server that restarts.

use std::time::Duration;

use fellow::{ErrorKind, PostgresStore, Store};
use futures_util::FutureExt;
use tokio::time::sleep;

use crate::{
    cluster::{Cluster, execute, fresh_url, number},
    fixtures::{
        PAID, Payments, SHORT_LEASE, entries, once_free, open, records, short_lease_store, soon,
        texts,
    },
    proxy::{Fault, Proxy},
};

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_run_outlasts_the_loss_of_any_one_request_or_answer() {
    for fault in [Fault::LoseRequest, Fault::LoseAnswer] {
        let url = fresh_url().await;
        let direct = PostgresStore::connect(&url).await.unwrap();
        for request in 0.. {
            let proxy = Proxy::to(&url).await;
            let payments = Payments::default();
            let store = PostgresStore::builder()
                .max_connections(1)
                .connect(&proxy.url)
                .await;
            let id = request.to_string();
            let agent = payments.agent().build().unwrap();
            proxy.after(request, fault);
            let outcome = agent
                .run("go")
                .conversation(&open(&store.unwrap(), &id).await)
                .await;

            let case = format!("{fault:?} at request {request}");
            assert_eq!(outcome.expect(&case).text(), "done");
            assert_eq!(payments.count(), 1, "{case}");
            assert_eq!(texts(&open(&direct, &id).await), PAID, "{case}");
            assert_eq!(direct.read(&id, 0).await.unwrap().len(), 9, "{case}");
            if !proxy.has_struck() {
                assert!(request > 9, "a run makes more requests than {request}");
                break;
            }
        }
        let amiss =
            "SELECT count(*) FROM fellow_conversations WHERE holder IS NOT NULL OR epoch > 1";
        assert_eq!(
            number(&url, amiss).await,
            0,
            "each run took one lease and released it"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn an_outage_past_the_timeout_is_an_error_that_can_be_resumed() {
    let url = fresh_url().await;
    let proxy = Proxy::to(&url).await;
    let payments = Payments::default();
    let builder = PostgresStore::builder()
        .lease_time(SHORT_LEASE)
        .timeout(SHORT_LEASE);
    let store = builder.connect(&proxy.url).await.unwrap();
    let agent = payments.agent().build().unwrap();

    proxy.at("call_finished", Fault::Stall);
    let error = agent
        .run("go")
        .conversation(&open(&store, "a").await)
        .await
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Store && error.is_retryable(),
        "{error:?}"
    );
    assert!(
        error
            .message()
            .contains("cannot append to a conversation within 3s"),
        "{error}"
    );

    proxy.resume();
    once_free(async || agent.resume(error.conversation().unwrap()).await).await;
    assert_eq!(
        (texts(&open(&store, "a").await), payments.count()),
        (records(&PAID), 1)
    );
    assert_eq!(
        entries(&store.read("a", 0).await.unwrap(), "call_finished"),
        1
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_connection_that_goes_silent_does_not_keep_its_place_in_the_pool() {
    let proxy = Proxy::to(&fresh_url().await).await;
    let builder = PostgresStore::builder()
        .max_connections(1)
        .timeout(Duration::from_secs(6));
    let store = builder.connect(&proxy.url).await.unwrap();
    proxy.at("unheard", Fault::Silence);
    assert!(store.read("unheard", 0).await.unwrap_err().is_retryable());
    assert_eq!(store.list().await.unwrap(), records(&[]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_renewal_that_gets_no_answer_is_sent_again_in_time() {
    let proxy = Proxy::to(&fresh_url().await).await;
    let lease_time = SHORT_LEASE * 2;
    let store = PostgresStore::builder()
        .lease_time(lease_time)
        .connect(&proxy.url)
        .await
        .unwrap();
    proxy.at("SET expires_at", Fault::Silence);
    let lease = store.acquire("a").await.unwrap();
    sleep(lease_time + Duration::from_secs(1)).await;
    assert!(proxy.has_struck());
    assert!(lease.lost().now_or_never().is_none());
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_renewal_finds_out_that_the_lease_is_gone() {
    let url = fresh_url().await;
    let lease = short_lease_store(&url).await.acquire("a").await.unwrap();
    execute(&url, "DELETE FROM fellow_conversations").await;
    soon("the loss", lease.lost()).await;
    assert_eq!(
        lease.append(0, records(&["a"])).await.unwrap_err().kind(),
        ErrorKind::Busy
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn appends_outlast_a_crash_even_where_commits_are_set_not_to_wait() {
    let cluster = Cluster::start().await;
    execute(&cluster.url, "ALTER SYSTEM SET synchronous_commit = off").await;
    execute(&cluster.url, "ALTER SYSTEM SET wal_writer_delay = '10s'").await;
    cluster.restart().await;
    let builder = PostgresStore::builder().lease_time(Duration::from_secs(600));
    let store = builder
        .timeout(Duration::from_secs(120))
        .connect(&cluster.url)
        .await
        .unwrap();
    let lease = store.acquire("a").await.unwrap();
    lease.append(0, records(&["before"])).await.unwrap();
    cluster.crash().await;

    let mut written = records(&["before"]);
    let mut restart = Box::pin(cluster.restart());
    while (&mut restart).now_or_never().is_none() {
        let record = written.len().to_string();
        lease
            .append(written.len() as u64, vec![record.clone()])
            .await
            .unwrap();
        written.push(record);
    }
    assert_eq!(store.read("a", 0).await.unwrap(), written);
}
