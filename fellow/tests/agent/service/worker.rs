//! What a worker takes up, in which order, and when it gives up.

use std::{
    future::pending,
    panic::resume_unwind,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use fellow::{
    Agent, Command, CommandError, Context,
    ConversationStatus::{Halted, Idle, Interrupted, Waiting},
    Error, ErrorKind, Event, Hook, NextRequest, Role, Stop, Store, Worker,
};
use tokio::time::{Instant, advance, sleep};

use super::{
    Endings, HOUR, SECOND, Slow, desk,
    store::{SharedStore, unfinished_label},
    worker,
};
use crate::fixtures::{Effects, Numbered, calls, model, n, says, script, slow};

fn greeter() -> Agent {
    Agent::builder(Slow(model(|_| Ok(says("Hi.")))))
        .build()
        .unwrap()
}

async fn begin(store: &SharedStore, id: &str, tenant: &str) {
    let chat = store.open(id).await;
    chat.set_metadata("tenant", tenant).await.unwrap();
    chat.push("Hello.").await.unwrap();
    advance(SECOND / 1000).await;
}

#[tokio::test(start_paused = true)]
async fn it_wakes_at_once_and_opens_only_what_is_due_and_its_own() {
    let store = SharedStore::default();
    let effects = Effects::default();
    let agent = desk(script().call("pay_later", n(1)).text("Hi."), &effects)
        .build()
        .unwrap();
    agent
        .run("Pay later.")
        .conversation(&store.open("waiting").await)
        .await
        .unwrap();
    begin(&store, "another's", "b").await;
    let endings = Endings::default();
    endings
        .of(worker(&store, &agent).metadata("tenant", "a"))
        .spawn();
    sleep(SECOND * 3 / 2).await;
    begin(&store, "own", "a").await;
    sleep(SECOND / 100).await;
    assert_eq!(endings.ids(), ["own"]);

    store.take_acquired();
    sleep(60 * SECOND).await;
    assert_eq!(store.take_acquired(), [""; 0]);
    assert_eq!(
        (store.status("waiting"), store.status("another's")),
        (Waiting, Interrupted)
    );
}

#[tokio::test(start_paused = true)]
async fn one_tenants_backlog_does_not_hold_up_the_rest() {
    for concurrency in [1, 4] {
        let store = SharedStore::default();
        for number in 0..200 {
            begin(&store, &format!("a{number:03}"), "a").await;
        }
        let endings = Endings::default();
        endings
            .of(worker(&store, &greeter()).concurrency(concurrency))
            .spawn();
        sleep(SECOND).await;
        for id in ["b1", "b2", "c1"] {
            begin(&store, id, &id[..1]).await;
        }
        sleep(55 * SECOND).await;
        let ids = endings.ids();
        assert_eq!(ids.len(), 5 * concurrency);
        assert!(ids[..concurrency].contains(&"a000".to_owned()));
        assert_eq!(
            ids.iter().filter(|id| !id.starts_with('a')).count(),
            3,
            "{ids:?}"
        );

        sleep(HOUR).await;
        assert_eq!(endings.list(), vec![Ok(Stop::Finished); 203]);
    }
}

#[tokio::test(start_paused = true)]
async fn two_workers_run_each_conversation_once() {
    let store = SharedStore::default();
    let endings = Endings::default();
    for _ in 0..2 {
        endings
            .of(worker(&store, &greeter()).concurrency(5))
            .spawn();
    }
    for number in 0..50 {
        begin(&store, &number.to_string(), "a").await;
    }
    sleep(55 * SECOND).await;
    assert_eq!(endings.list(), vec![Ok(Stop::Finished); 50]);
}

#[tokio::test(start_paused = true)]
async fn an_error_that_may_pass_backs_off_and_one_that_will_not_halts() {
    for (kind, runs, last) in [
        (ErrorKind::Server, 5, ErrorKind::Unfinished),
        (ErrorKind::BadRequest, 1, ErrorKind::BadRequest),
    ] {
        let store = SharedStore::default();
        let times = Arc::new(Mutex::new(Vec::new()));
        let noted = times.clone();
        let client = model(move |_| {
            noted.lock().unwrap().push(Instant::now());
            Err(Error::new(kind, "no"))
        });
        let agent = Agent::builder(client).max_retries(0).build().unwrap();
        let endings = Endings::default();
        endings.of(worker(&store, &agent).max_attempts(5)).spawn();
        begin(&store, "c", "a").await;
        sleep(HOUR).await;

        let times = times.lock().unwrap().clone();
        assert_eq!((times.len(), store.status("c")), (runs, Halted));
        assert_eq!(endings.list().last(), Some(&Err(last)));
        for (doublings, pair) in times.windows(2).enumerate() {
            assert!(pair[1] - pair[0] >= SECOND * (1 << doublings), "{times:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn attempts_start_afresh_on_progress_and_honour_the_providers_wait() {
    let store = SharedStore::default();
    let mut client = script();
    for number in 0..4 {
        client = client
            .fail(Error::new(ErrorKind::Server, "no"))
            .call("pay", n(number));
    }
    let throttled = Error::new(ErrorKind::RateLimit, "later").with_retry_after(HOUR);
    let agent = desk(client.fail(throttled).text("Done."), &Effects::default()).max_retries(0);
    worker(&store, &agent.build().unwrap())
        .max_attempts(2)
        .spawn();
    begin(&store, "c", "a").await;
    sleep(HOUR / 2).await;
    assert_eq!(store.status("c"), Interrupted);
    sleep(HOUR).await;
    assert_eq!(store.status("c"), Idle);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_panics_is_tried_five_times_and_harms_no_other() {
    let store = SharedStore::default();
    let client = model(
        |request| match &*request.messages().last().unwrap().text() {
            "Poison." => resume_unwind(Box::new("a bug")),
            _ => Ok(says("Hi.")),
        },
    );
    let endings = Endings::default();
    endings
        .of(worker(&store, &Agent::builder(client).build().unwrap()).concurrency(1))
        .spawn();
    let chat = store.open("poison").await;
    chat.push("Poison.").await.unwrap();
    begin(&store, "other", "a").await;
    sleep(HOUR).await;
    assert_eq!(
        (store.count("poison", "attempt"), store.status("poison")),
        (5, Halted)
    );
    assert_eq!((store.status("other"), endings.list().len()), (Idle, 7));

    chat.push("Something else.").await.unwrap();
    sleep(SECOND).await;
    assert_eq!(store.status("poison"), Idle);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_kills_its_process_kills_five_however_its_model_retries() {
    let store = SharedStore::default();
    begin(&store, "c", "a").await;
    let kills = Arc::new(AtomicUsize::new(0));
    for _ in 0..8 {
        let process = store.in_another_process();
        let victim = (process.clone(), kills.clone());
        let kill = move |_: Numbered, _| {
            victim.0.kill();
            victim.1.fetch_add(1, SeqCst);
            pending::<String>()
        };
        let command = Command::new("poison", "Kills.", kill)
            .repeatable()
            .timeout(100 * HOUR);
        let agent = Agent::builder(model(|_| Ok(calls([("poison", n(1))])))).commands(command);
        let agent = agent.build().unwrap();
        Worker::new(process, move |chat| agent.resume(chat)).spawn();
    }
    sleep(HOUR / 10).await;
    assert_eq!((kills.load(SeqCst), store.status("c")), (5, Halted));
}

#[tokio::test(start_paused = true)]
async fn a_drain_lets_calls_end_in_time_and_leaves_the_rest_due() {
    for (time, unknown) in [(20 * SECOND, 0), (2 * SECOND, 1)] {
        let store = SharedStore::default();
        let effects = Effects::default();
        let client = script()
            .calls([("pay", slow(1, 10)), ("file", n(2))])
            .text("Done.");
        let agent = desk(client, &effects).build().unwrap();
        let endings = Endings::default();
        let first = endings.of(worker(&store, &agent).max_attempts(1)).spawn();
        begin(&store, "c", "a").await;
        sleep(SECOND).await;
        first.drain(time).await;
        assert_eq!(
            (endings.list(), store.status("c")),
            (vec![Ok(Stop::Drained)], Interrupted)
        );
        assert_eq!(
            (
                effects.list().len(),
                store.open("c").await.unknown_outcomes().len()
            ),
            (1, unknown)
        );

        sleep(60 * SECOND).await;
        assert_eq!(effects.list().len(), 1);
        worker(&store, &agent).max_attempts(1).spawn();
        sleep(SECOND).await;
        assert_eq!(
            (effects.list(), store.status("c")),
            (vec!["pay 1".to_owned(), "file 2".to_owned()], Idle)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_cannot_be_made_is_tried_again_and_a_wrong_one_halts() {
    let store = SharedStore::default();
    let tries = Arc::new(AtomicUsize::new(0));
    let endings = Endings::default();
    let make_run = move |chat: fellow::Conversation| {
        let is_early = tries.fetch_add(1, SeqCst) < 2;
        async move {
            match chat.id() {
                _ if is_early => Err("the database is down"),
                Some("wrong") => Ok(greeter().run("A prompt of the worker's own.")),
                _ => Ok(greeter().resume(&chat)),
            }
        }
    };
    endings.of(Worker::try_new(store.clone(), make_run)).spawn();
    for id in ["c", "wrong"] {
        begin(&store, id, "a").await;
        sleep(60 * SECOND).await;
    }
    let setup = Err(ErrorKind::Setup);
    assert_eq!(endings.list(), [setup, setup, Ok(Stop::Finished), setup]);
    assert_eq!((store.status("c"), store.status("wrong")), (Idle, Halted));
}

#[tokio::test(start_paused = true)]
async fn what_had_failed_for_good_in_an_earlier_release_is_not_taken_up() {
    let store = SharedStore::default();
    for (id, kind) in [("for good", "bad_request"), ("for now", "server")] {
        let message = serde_json::to_string(&fellow::Message::user("Hello.")).unwrap();
        let records = vec![
            r#"{"type":"conversation","version":2,"uid":"u","time":1}"#.to_owned(),
            format!(r#"{{"type":"prompt","message":{message},"time":2}}"#),
            format!(r#"{{"type":"run_failed","kind":"{kind}","time":3}}"#),
        ];
        store.plant(id, records, unfinished_label());
    }
    store.plant("damaged", vec!["{".to_owned()], unfinished_label());
    let endings = Endings::default();
    endings.of(worker(&store, &greeter())).spawn();
    sleep(600 * SECOND).await;
    assert_eq!(
        (endings.ids(), store.status("for good")),
        (vec!["for now".to_owned()], Halted)
    );
    assert!(store.take_acquired().len() < 30);
}

#[tokio::test(start_paused = true)]
async fn a_host_sees_each_runs_events_and_can_schedule_turns_itself() {
    let store = SharedStore::default();
    let agent = desk(
        script().call("pay_later", n(1)).text("Paid."),
        &Effects::default(),
    );
    let runs = Arc::new(Mutex::new(Vec::new()));
    let noted = runs.clone();
    let worker = worker(&store, &agent.build().unwrap())
        .on_start(move |run| noted.lock().unwrap().push(run));
    assert_eq!(worker.take_up("c", pending()).await.unwrap(), None);
    assert_eq!(store.list().await.unwrap(), [""; 0]);

    begin(&store, "c", "a").await;
    let lease = store.acquire("c").await.unwrap();
    assert_eq!(
        worker.take_up("c", pending()).await.unwrap_err().kind(),
        ErrorKind::Busy
    );
    drop(lease);
    let deadline = worker.take_up("c", pending()).await.unwrap();
    assert_eq!(deadline, store.open("c").await.pending()[0].until());
    assert_eq!(worker.take_up("c", pending()).await.unwrap(), deadline);
    advance(2 * HOUR).await;
    assert_eq!(worker.take_up("c", pending()).await.unwrap(), None);

    let runs = runs.lock().unwrap().clone();
    assert_eq!(runs.len(), 2);
    let mut events = runs[1].events();
    let mut said = String::new();
    while let Some(event) = events.next().await {
        if let Event::Text { text, .. } = event.unwrap() {
            said += &text;
        }
    }
    assert_eq!(said, "Paid.");
    assert_eq!(
        store.open("c").await.history().last().unwrap().role(),
        Role::Assistant
    );
}

struct LooksFirst;

#[fellow::async_trait]
impl Hook for LooksFirst {
    async fn before_request(&self, _: &mut NextRequest, ctx: &Context) -> Result<(), CommandError> {
        ctx.call("look", n(1)).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_hook_calls_is_no_progress() {
    let store = SharedStore::default();
    let client = model(|_| Err(Error::new(ErrorKind::Server, "no")));
    let agent = desk(client, &Effects::default())
        .hook(LooksFirst)
        .max_retries(0);
    worker(&store, &agent.build().unwrap())
        .max_attempts(3)
        .spawn();
    begin(&store, "c", "a").await;
    sleep(60 * SECOND).await;
    assert_eq!(
        (store.count("c", "attempt"), store.status("c")),
        (3, Halted)
    );
}

#[tokio::test(start_paused = true)]
async fn a_turn_says_that_what_was_sent_at_its_end_is_due() {
    let store = SharedStore::default();
    let worker = worker(&store, &greeter())
        .on_end(|chat, _| async move { chat.remind("Go on.").await.unwrap() });
    begin(&store, "c", "a").await;
    assert!(worker.take_up("c", pending()).await.unwrap().is_some());
}
