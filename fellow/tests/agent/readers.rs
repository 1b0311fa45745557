//! A reader holds back no running call, and one run's handlers do not hold back another run.

use std::{
    sync::{Arc, RwLock},
    time::Duration,
};

use fellow::{
    Agent, Client, Command, Context, Conversation, Delta, Error, Event, Events, FileStore, Lease,
    Reply, Request, State, Stop, Store, command, commands,
    policy::{Decision, Invocation},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{fixtures::*, recovery::Shaky};

async fn read_until(events: &mut Events, kind: &str) {
    while json!(events.next().await.unwrap().unwrap())["type"] != kind {}
}

async fn eventually(is_true: impl Fn() -> bool) {
    let waiting = async {
        while !is_true() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(Duration::from_secs(120), waiting).await.unwrap();
}

/// Takes its time over each append.
#[derive(Clone, Default)]
struct Slow(Shaky);

#[fellow::async_trait]
impl Store for Slow {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        self.0.read(id, from).await
    }

    async fn acquire(&self, _: &str) -> Result<Box<dyn Lease>, Error> {
        Ok(Box::new(self.clone()))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.0.list().await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.0.delete(id).await
    }
}

#[fellow::async_trait]
impl Lease for Slow {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        sleep(Duration::from_millis(30)).await;
        self.0.append(position, records).await
    }
}

#[tokio::test(start_paused = true)]
async fn what_an_event_reports_is_stored_and_a_dropped_stream_frees_its_conversation() {
    let store = Slow::default();
    let open = async || Conversation::open(store.clone(), "a").await.unwrap();
    let client = script().call("pay", n(1)).text("Done.").text("Done.");
    let agent = clerk(client, &Effects::default()).build().unwrap();
    let chat = open().await;
    let mut events = agent.run("Pay.").conversation(&chat).stream();
    read_until(&mut events, "result").await;
    drop(events);
    assert_eq!(results(&open().await), ["pay 1 done"]);
    assert_eq!(agent.resume(&chat).await.unwrap().text(), "Done.");
}

/// Logs, and waits to be cancelled.
#[command(timeout = "200ms")]
fn dawdle(ctx: &Context, effects: State<Effects>) {
    ctx.log("dawdling");
    while !ctx.is_cancelled() {
        std::thread::sleep(Duration::from_millis(5));
    }
    effects.add("cancelled");
}

#[tokio::test]
async fn a_timeout_holds_and_its_result_is_recorded_while_nobody_reads() {
    let effects = Effects::default();
    let agent = clerk(script().call("dawdle", "{}").text("Done."), &effects);
    let agent = agent.commands(commands![dawdle]).build().unwrap();
    let chat = Conversation::new();
    let mut events = agent.run("Go.").conversation(&chat).stream();
    read_until(&mut events, "log").await;
    eventually(|| effects.list() == ["cancelled"] && chat.history().len() == 4).await;
    assert_has(&results(&chat)[0], &["timed out"]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_holds_back_the_models_next_call_but_no_nested_one() {
    let relay = Command::new("relay", "Pays.", async |_: Numbered, ctx: Context| {
        ctx.log("relaying");
        ctx.call("pay", n(1)).await;
        ctx.call("pay", n(2)).await
    });
    let effects = Effects::default();
    let client = script().call("relay", n(0)).call("pay", n(3)).text("Done.");
    let agent = clerk(client, &effects).commands(relay).build().unwrap();
    let mut events = agent.run("Go.").stream();
    read_until(&mut events, "log").await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(effects.list(), ["pay 1", "pay 2"]);
    read_until(&mut events, "end").await;
    assert_eq!(effects.list().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_spawned_run_outlives_its_handle_and_a_stream_does_not() {
    let effects = Effects::default();
    let client = || {
        script()
            .call("pay", slow(1, 5))
            .call("pay", n(2))
            .text("Done.")
    };
    let agent = || clerk(client(), &effects).build().unwrap();
    let run = agent().run("Pay.").spawn();
    let control = run.control();
    drop((run.events(), run));
    sleep(Duration::from_secs(60)).await;
    assert_eq!(effects.list(), ["pay 1", "pay 2"]);
    read_until(&mut control.events(), "end").await;

    let mut events = agent().run("Pay.").stream();
    let reading = timeout(Duration::from_secs(1), read_until(&mut events, "end"));
    reading.await.unwrap_err();
    drop(events);
    sleep(Duration::from_secs(60)).await;
    assert_eq!(effects.list(), ["pay 1", "pay 2", "pay 1"]);
}

/// Streams 10 MB before each reply of its script.
struct Wordy(fellow::testing::ScriptedClient);

#[fellow::async_trait]
impl Client for Wordy {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        for _ in 0..10_000 {
            request.emit(Delta::Text(&"x".repeat(1000)));
        }
        self.0.complete(request).await
    }
}

#[tokio::test]
async fn a_reader_that_falls_behind_loses_only_live_events_and_is_told() {
    let client = Wordy(script().call("pay", n(1)).text("Done."));
    let run = clerk(client, &Effects::default())
        .build()
        .unwrap()
        .run("Go.")
        .spawn();
    let mut events = run.events();
    assert_eq!(run.await.unwrap().stop(), Stop::Finished);

    let mut kept = 0;
    let mut lost = 0;
    let mut recorded = Vec::new();
    while let Some(event) = events.next().await {
        match event.unwrap() {
            Event::Text { .. } => kept += 1,
            Event::Lagged { missed, .. } => lost += missed,
            event => recorded.push(event),
        }
    }
    assert_eq!(
        kinds(&recorded),
        ["replied", "call", "result", "replied", "end"]
    );
    assert_eq!(kept + lost, 20_001);
    assert!((1..1000).contains(&kept), "{kept}");
}

#[tokio::test]
async fn a_panic_in_a_client_ends_a_spawned_run_with_an_error() {
    let agent = Agent::builder(model(|_| panic!("a bug"))).build().unwrap();
    let error = agent.run("Go.").spawn().await.unwrap_err();
    assert_has(error.message(), &["panicked: a bug"]);
    error
        .conversation()
        .unwrap()
        .push("It is free again.")
        .await
        .unwrap();
}

/// Blocks its thread until the test lets go.
#[command(read_only)]
fn block(gate: State<Arc<RwLock<()>>>, effects: State<Effects>) {
    effects.add("blocked");
    drop(gate.read());
}

#[tokio::test]
#[expect(clippy::await_holding_lock, reason = "only other threads wait for it")]
async fn handlers_that_block_cannot_starve_a_store() {
    let gate = Arc::new(RwLock::new(()));
    let closed = gate.write().unwrap();
    let effects = Effects::default();
    let blocked: Vec<_> = (0..520)
        .map(|_| {
            let agent = clerk(script().call("block", "{}").text("Done."), &effects);
            let agent = agent.commands(commands![block]).state(gate.clone());
            agent.build().unwrap().run("Go.").spawn()
        })
        .collect();
    eventually(|| effects.list().len() == 520).await;

    let folder = tempfile::tempdir().unwrap();
    let chat = Conversation::open(FileStore::new(&folder), "a")
        .await
        .unwrap();
    let agent = Agent::builder(script().text("Hi.")).build().unwrap();
    assert_eq!(
        agent.run("Hi.").conversation(&chat).await.unwrap().text(),
        "Hi."
    );
    drop(closed);
    for run in blocked {
        assert_eq!(results(run.await.unwrap().conversation()), ["[OK]"]);
    }
}

#[tokio::test]
async fn a_blocking_method_in_async_code_is_an_error_that_names_the_fix() {
    let asks = Command::new(
        "asks",
        "Asks.",
        async |args: Numbered, ctx: Context| match args.n {
            0 => ctx.ask_blocking("Why?"),
            1 => Ok(ctx.call_blocking("look", n(1)).to_string()),
            2 => tokio::spawn(async move { ctx.ask_blocking("Why?") })
                .await
                .unwrap(),
            _ => tokio::task::spawn_blocking(move || ctx.ask_blocking("Why?"))
                .await
                .unwrap(),
        },
    );
    let in_a_policy = |_: &Invocation, ctx: &Context| {
        Decision::deny(ctx.ask_blocking("May it?").unwrap_err().to_string())
    };
    let all = (0..4).map(|way| ("asks", n(way))).chain([("pay", n(1))]);
    let agent = clerk(
        script().calls(all).text("Because.").text("Done."),
        &Effects::default(),
    );
    let agent = agent
        .commands(asks)
        .policy_for("pay", in_a_policy)
        .build()
        .unwrap();
    let results = results(agent.run("Go.").await.unwrap().conversation());
    for (index, fix) in [
        (0, "`ask(..).await`"),
        (1, "`call(..).await`"),
        (2, "`ask("),
        (4, "`Policy`"),
    ] {
        assert_has(&results[index], &["[ERROR]", fix]);
    }
    assert_eq!(results[3], "Because.");
}
