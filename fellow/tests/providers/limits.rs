//! The limits that all runs of one client share.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{Router, http::StatusCode, response::IntoResponse, routing::post};
use fellow::{Agent, ErrorKind, OpenAi, OpenAiBuilder};
use futures_util::future::join_all;
use tokio::sync::Semaphore;

use crate::{
    protocol::Chat,
    server::{Ending, Script, Server},
    wire::{hello, listen},
};

const RUNS: usize = 200;
const SERVERS_LIMIT: usize = 20;

/// Starts all runs at once against a server that refuses what is past its limit, and gives how
/// many runs finished and how many requests were refused.
async fn crowd(settings: fn(OpenAiBuilder) -> OpenAiBuilder) -> (usize, usize) {
    let places = Arc::new(Semaphore::new(SERVERS_LIMIT));
    let refused = Arc::new(AtomicUsize::new(0));
    let count = refused.clone();
    let answer = async move |_: String| {
        let Ok(_place) = places.try_acquire() else {
            count.fetch_add(1, Relaxed);
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after-ms", "200")]).into_response();
        };
        tokio::time::sleep(Duration::from_millis(100)).await;
        Chat.stream_of(&["hi"]).into_response()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let routes = Router::new().route("/chat/completions", post(answer));
    tokio::spawn(axum::serve(listener, routes).into_future());

    let client = settings(OpenAi::builder("model").base_url(url).api_key(""));
    let agent = Agent::builder(client.build().unwrap()).build().unwrap();
    let outcomes = join_all((0..RUNS).map(|_| agent.run("Go.").into_future())).await;
    let finished = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
    (finished, refused.load(Relaxed))
}

#[tokio::test]
async fn runs_that_were_refused_together_do_not_come_back_together() {
    let (finished, refused) = crowd(|builder| builder).await;
    assert_eq!(finished, RUNS);
    assert!(refused < RUNS * 3 / 2, "{refused}");
}

#[tokio::test]
async fn a_refusal_of_one_request_makes_the_next_one_wait() {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let log = arrivals.clone();
    let server = Server::answering(move |number, _| {
        log.lock().unwrap().push(Instant::now());
        match number {
            0 => Script::new(429, "Slow down.").header("retry-after-ms", "400"),
            // No run waits this long, so this holds nobody back.
            1 => Script::new(429, "Tomorrow.").header("retry-after", "86400"),
            _ => hello(),
        }
    });
    let server = server.await;
    let client = server.builder().build().unwrap();
    for _ in 0..2 {
        let error = listen(&client.clone()).await.0.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::RateLimit);
    }
    listen(&client).await.0.unwrap();
    let arrivals = arrivals.lock().unwrap();
    assert!(arrivals[1] - arrivals[0] >= Duration::from_millis(400));
}

#[tokio::test]
async fn a_limit_of_the_hosts_own_keeps_every_request_within_the_servers() {
    let limited = |builder: OpenAiBuilder| builder.max_concurrent_requests(SERVERS_LIMIT);
    assert_eq!(crowd(limited).await, (RUNS, 0));
    let none = OpenAi::builder("model")
        .api_key("key")
        .max_concurrent_requests(0);
    assert_eq!(none.build().unwrap_err().kind(), ErrorKind::Setup);
}

#[tokio::test]
async fn a_request_that_is_dropped_frees_its_place() {
    let endless = Script::ok("").ending(Ending::KeepAliveForever);
    let server = Server::start([endless, hello()]).await;
    let client = server.builder().max_concurrent_requests(1).build().unwrap();
    let has_arrived = async {
        while server.received().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        _ = join_all([listen(&client), listen(&client)]) => panic!("the first reply never ends"),
        () = has_arrived => {}
    }
    listen(&client).await.0.unwrap();
    assert_eq!(server.received().len(), 2);
}
