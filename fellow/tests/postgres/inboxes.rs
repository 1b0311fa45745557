//! Inboxes, between processes and over a connection that loses answers.

use fellow::{InboxItem, Label, PostgresStore, Store};
use sqlx::{Connection, Executor, PgConnection};

use crate::{
    cluster::{Cluster, execute, fresh_url, number},
    fixtures::{entries, open, records, soon},
    proxy::{Fault, Proxy},
};

fn cancellation() -> InboxItem {
    InboxItem::new("cancellation", "{}", true)
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_post_whose_answer_is_lost_is_there_once_and_wakes_a_holder_elsewhere() {
    let url = fresh_url().await;
    let proxy = Proxy::to(&url).await;
    let sender = PostgresStore::connect(&proxy.url).await.unwrap();
    let store = PostgresStore::connect(&url).await.unwrap();
    let lease = store.acquire("a").await.unwrap();
    let item = InboxItem::new("unanswered", "{}", false);
    proxy.at("unanswered", Fault::LoseAnswer);
    let waiting = soon("the holder to wake", lease.wait_for_inbox());
    tokio::join!(waiting, sender.post("a", &item)).1.unwrap();
    assert!(proxy.has_struck());
    assert_eq!(store.inbox("a").await.unwrap(), [item]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_start_that_begins_before_a_cancellation_has_been_committed_is_refused() {
    let url = fresh_url().await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let lease = store.acquire("a").await.unwrap();
    let mut poster = PgConnection::connect(&url).await.unwrap();
    let post = "
        BEGIN;
        UPDATE fellow_conversations SET inbox_ids = '{a}', inbox_texts = '{1}', inbox_cancellations = '{true}'";
    poster.execute(post).await.unwrap();
    let label = Label::default();
    let starting = lease.append_unless_cancelled(0, records(&["call_started"]), &label);
    let cancelling = soon("the start to wait for the post", async {
        let blocked = "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))";
        while poster.fetch_all(blocked).await.unwrap().is_empty() {}
        poster.execute("COMMIT").await.unwrap();
    });
    assert!(!tokio::join!(starting, cancelling).0.unwrap());
    assert_eq!(store.read("a", 0).await.unwrap(), records(&[]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_start_that_has_landed_counts_although_its_answer_is_lost_and_a_cancellation_follows() {
    let url = fresh_url().await;
    let proxy = Proxy::to(&url).await;
    let holder = PostgresStore::connect(&proxy.url).await.unwrap();
    // The cancellation comes with the start itself, and so before the retry.
    let cancel_on_append = "
        CREATE FUNCTION cancel() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE fellow_conversations
            SET inbox_ids = '{a}', inbox_texts = '{1}', inbox_cancellations = '{true}';
            RETURN NULL;
        END $$;
        CREATE TRIGGER cancel AFTER INSERT ON fellow_records FOR EACH ROW EXECUTE FUNCTION cancel()";
    execute(&url, cancel_on_append).await;
    let lease = holder.acquire("a").await.unwrap();
    let label = Label::default();
    proxy.at("call_started", Fault::LoseAnswer);
    let starting = lease.append_unless_cancelled(0, records(&["call_started"]), &label);
    assert!(starting.await.unwrap() && proxy.has_struck());
    let next = lease.append_unless_cancelled(1, records(&["next"]), &label);
    assert!(!next.await.unwrap());
    assert_eq!(holder.read("a", 0).await.unwrap(), ["call_started"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_post_outlasts_a_crash_even_where_commits_are_set_not_to_wait() {
    let cluster = Cluster::start().await;
    execute(&cluster.url, "ALTER SYSTEM SET synchronous_commit = off").await;
    execute(&cluster.url, "ALTER SYSTEM SET wal_writer_delay = '10s'").await;
    cluster.restart().await;
    let store = PostgresStore::connect(&cluster.url).await.unwrap();
    store.post("a", &cancellation()).await.unwrap();
    cluster.crash().await;
    assert_eq!(store.inbox("a").await.unwrap(), [cancellation()]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_message_whose_sender_loses_its_lease_arrives_once() {
    // Another takes the lease over, and lets go: just before the sender's append, or just after it.
    for (length, loses_the_answer) in [(0, false), (2, true)] {
        let url = fresh_url().await;
        let proxy = Proxy::to(&url).await;
        let store = PostgresStore::connect(&proxy.url).await.unwrap();
        let take_over = format!(
            "CREATE FUNCTION take_over() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                UPDATE fellow_conversations SET epoch = 2, holder = NULL, expires_at = NULL;
                RETURN NULL;
            END $$;
            CREATE TRIGGER take_over AFTER INSERT OR UPDATE ON fellow_conversations FOR EACH ROW
            WHEN (new.epoch = 1 AND new.length = {length}) EXECUTE FUNCTION take_over()"
        );
        execute(&url, &take_over).await;
        if loses_the_answer {
            proxy.at("Go by train.", Fault::LoseAnswer);
        }
        open(&store, "a").await.push("Go by train.").await.unwrap();
        let epoch = number(&url, "SELECT max(epoch) FROM fellow_conversations").await;
        assert!(proxy.has_struck() && epoch >= 2);
        assert_eq!(entries(&store.read("a", 0).await.unwrap(), "prompt"), 1);
        assert_eq!(store.inbox("a").await.unwrap(), []);
    }
}
