//! Renewal, expiry and takeover.

use std::{sync::Arc, time::Duration};

use fellow::{
    Agent, Context, ErrorKind, Event, PostgresStore, State, Store, command, commands,
    testing::ScriptedClient,
};
use futures_util::FutureExt;
use tokio::{sync::Barrier, task::JoinSet, time::sleep};

use crate::{
    cluster::{execute, fresh_url, number},
    fixtures::{
        Payments, SHORT_LEASE, once_free, open, records, short_lease_store, soon, take_over, texts,
        until,
    },
    proxy::{Fault, Proxy},
};

const EXPIRE_ALL: &str = "UPDATE fellow_conversations SET expires_at = now()";

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn an_idle_lease_is_renewed() {
    let store = short_lease_store(&fresh_url().await).await;
    let lease = store.acquire("a").await.unwrap();
    sleep(SHORT_LEASE * 2).await;
    assert_eq!(
        store.acquire("a").await.err().unwrap().kind(),
        ErrorKind::Busy
    );
    assert!(lease.lost().now_or_never().is_none());
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_lease_expires_by_the_databases_clock_and_is_then_fenced_off() {
    let url = fresh_url().await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let old = store.acquire("a").await.unwrap();
    let term = "SELECT round(extract(epoch FROM expires_at - updated_at))::bigint \
                FROM fellow_conversations";
    assert_eq!(number(&url, term).await, 30);

    execute(&url, EXPIRE_ALL).await;
    let new = store.acquire("a").await.unwrap();
    assert_eq!(
        old.append(0, records(&["old"])).await.unwrap_err().kind(),
        ErrorKind::Busy
    );
    assert!(old.lost().now_or_never().is_some());
    old.release().await;

    assert_eq!(
        store.acquire("a").await.err().unwrap().kind(),
        ErrorKind::Busy
    );
    new.append(0, records(&["new"])).await.unwrap();
    assert_eq!(store.read("a", 0).await.unwrap(), ["new"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn an_old_lease_does_not_fit_a_conversation_that_was_begun_again() {
    let url = fresh_url().await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let old = store.acquire("a").await.unwrap();
    execute(&url, EXPIRE_ALL).await;
    store.delete("a").await.unwrap();
    let _new = store.acquire("a").await.unwrap();
    assert_eq!(
        old.append(0, records(&["old"])).await.unwrap_err().kind(),
        ErrorKind::Busy
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_lease_that_is_granted_after_its_caller_has_gone_is_released() {
    let url = fresh_url().await;
    let proxy = Proxy::to(&url).await;
    let builder = PostgresStore::builder().lease_time(Duration::from_secs(3600));
    let store = builder
        .max_connections(1)
        .connect(&proxy.url)
        .await
        .unwrap();
    // The statement is prepared by now, so that the request with the id is the one that commits.
    open(&store, "wanted").await.push("go").await.unwrap();

    proxy.at("wanted", Fault::Stall);
    tokio::select! {
        _ = store.acquire("wanted") => panic!("the answer is held up"),
        () = until("the request", || proxy.has_struck()) => proxy.resume(),
    }
    take_over(&store, "wanted").await.release().await;
    assert_eq!(
        number(&url, "SELECT epoch FROM fellow_conversations").await,
        3
    );
}

/// Meets the test, and then works until it is cancelled.
#[command]
async fn toil(context: &Context, meeting: State<Arc<Barrier>>) -> &'static str {
    meeting.wait().await;
    context.cancelled().await;
    meeting.wait().now_or_never();
    "stopped halfway"
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_run_that_is_cut_off_is_cancelled_and_starts_no_further_call() {
    let url = fresh_url().await;
    let proxy = Proxy::to(&url).await;
    let meeting = Arc::new(Barrier::new(2));
    let payments = Payments::default();
    let mut registry = payments.agent().build().unwrap().commands().clone();
    registry.add(toil::command());
    let client = ScriptedClient::new()
        .calls([("toil", "{}"), ("pay", "{}")])
        .text("done");
    let agent = Agent::builder(client).commands(registry);
    let agent = agent
        .state(meeting.clone())
        .state(payments.clone())
        .build()
        .unwrap();

    let chat = open(&short_lease_store(&proxy.url).await, "a").await;
    let run = tokio::spawn(agent.run("go").conversation(&chat).into_future());
    soon("the call", meeting.wait()).await;
    proxy.stall();
    soon("the call's cancellation", meeting.wait()).await;
    proxy.resume();
    assert_eq!(run.await.unwrap().unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(payments.count(), 0);

    // Nobody took over, so the first call's result was still saved.
    let chat = open(&PostgresStore::connect(&url).await.unwrap(), "a").await;
    once_free(async || agent.resume(&chat).await).await;
    assert_eq!(texts(&chat), ["go", "", "stopped halfway", "paid", "done"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_call_does_not_start_on_an_answer_that_comes_after_a_takeover() {
    let url = fresh_url().await;
    let proxy = Proxy::to(&url).await;
    let payments = Payments::default();
    let agent = payments.agent().build().unwrap();
    let slow = open(&short_lease_store(&proxy.url).await, "a").await;
    proxy.at("call_started", Fault::Stall);
    let run = tokio::spawn(agent.run("go").conversation(&slow).into_future());
    until("the call's start", || proxy.has_struck()).await;

    let store = PostgresStore::connect(&url).await.unwrap();
    let chat = open(&store, "a").await;
    assert_eq!(
        once_free(async || agent.resume(&chat).await).await.text(),
        "done"
    );
    assert!(
        texts(&chat)[2].starts_with("[ERROR] interrupted"),
        "{:?}",
        texts(&chat)
    );
    let journal = store.read("a", 0).await.unwrap();

    proxy.resume();
    assert_eq!(run.await.unwrap().unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(payments.count(), 0);
    assert_eq!(store.read("a", 0).await.unwrap(), journal);
}

/// Waits for all the other runs, and then until the test lets it go.
#[command]
async fn gather(meeting: State<Arc<Barrier>>) {
    meeting.wait().await;
    meeting.wait().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_thousand_runs_hold_and_renew_their_leases_on_ten_connections() {
    let url = fresh_url().await + "&application_name=thousand";
    let store = PostgresStore::connect(&url).await.unwrap();
    let meeting = Arc::new(Barrier::new(1001));
    let mut runs = JoinSet::new();
    for id in 0..1000 {
        let client = ScriptedClient::new().call("gather", "{}").text("done");
        let agent = Agent::builder(client)
            .commands(commands![gather])
            .state(meeting.clone());
        let agent = agent.call_timeout(Duration::from_secs(600)).build();
        let store = store.clone();
        runs.spawn(async move {
            agent?
                .run("go")
                .conversation(&open(&store, &id.to_string()).await)
                .await
        });
    }
    soon("all calls", meeting.wait()).await;

    let renewed = "SELECT count(*) FROM fellow_conversations \
                   WHERE expires_at > now() AND expires_at > updated_at + interval '39 s'";
    let renewals = async {
        while number(&url, renewed).await < 1000 {
            sleep(Duration::from_millis(500)).await;
        }
    };
    soon("all renewals", renewals).await;
    let connections = "SELECT count(*) FROM pg_stat_activity \
                       WHERE application_name = 'thousand' AND query NOT LIKE 'SELECT count%'";
    assert!((1..=10).contains(&number(&url, connections).await));

    meeting.wait().await;
    for outcome in runs.join_all().await {
        assert_eq!(outcome.unwrap().text(), "done");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn readers_that_stall_hold_no_connection() {
    let store = PostgresStore::connect(fresh_url().await).await.unwrap();
    let agent = Payments::default().agent().build().unwrap();
    let mut stalled = Vec::new();
    for id in 0..20 {
        let chat = open(&store, &id.to_string()).await;
        let mut events = agent.run("go").conversation(&chat).stream();
        while !matches!(events.next().await.unwrap().unwrap(), Event::Result { .. }) {}
        stalled.push(events);
    }
    let chat = open(&store, "another").await;
    assert_eq!(
        agent.run("go").conversation(&chat).await.unwrap().text(),
        "done"
    );
}
