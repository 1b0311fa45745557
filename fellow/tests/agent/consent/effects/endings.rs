//! Runs that end early: the status that they leave, and that they do end.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{
    Agent, CommandError, CommandOutput, Context, Conversation,
    ConversationStatus::*,
    Document, Error, ErrorKind, Events, Hook, Stop,
    testing::{Recorder, Replay},
};
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{Bank, Stored, agent_with, order};
use crate::{
    consent::{approve_first, in_background, open, outer},
    fixtures::*,
    recovery::Shaky,
};

#[tokio::test]
async fn after_a_fatal_error_only_the_host_carries_out_what_is_left() {
    for is_resumed in [true, false] {
        let stored = Stored::new().await;
        let chat = &stored.chat;
        let bank = Bank::default();
        let check = outer("fraud_check", |_| async {
            Err::<(), _>(CommandError::fatal("fraud"))
        });
        let client = script()
            .calls([
                ("tip", order(1)),
                ("fraud_check", json!({})),
                ("pay", order(7)),
            ])
            .text("Done.");
        let agent = Agent::builder(client)
            .commands(bank.pay())
            .commands(bank.command("tip"));
        let agent = agent
            .commands(check)
            .policy_for("tip", in_background)
            .build()
            .unwrap();
        agent.run("Refund.").conversation(chat).await.unwrap_err();
        assert_eq!(stored.status().await, Halted);
        approve_first(chat).await;
        assert_eq!(stored.status().await, Halted);

        if !is_resumed {
            chat.push("Never mind.").await.unwrap();
            assert_eq!(stored.status().await, Interrupted);
        }
        agent.resume(chat).await.unwrap();
        assert_eq!(bank.orders(), if is_resumed { vec![1, 7] } else { vec![] });
        assert_eq!(stored.status().await, Idle);
    }
}

#[tokio::test]
async fn a_handler_that_ignores_a_fatal_error_starts_no_further_effect() {
    let bank = Bank::default();
    let check = outer("fraud_check", |_| async {
        Err::<(), _>(CommandError::fatal("fraud"))
    });
    let refund = outer("refund", |ctx| async move {
        ctx.call("fraud_check", "{}").await;
        ctx.call("pay", order(7)).await
    });
    let agent = agent_with(script().call("refund", "{}"), [bank.pay(), check, refund]);
    assert_eq!(
        agent.run("Refund.").await.unwrap_err().kind(),
        ErrorKind::Command
    );
    assert!(bank.orders().is_empty());
}

#[tokio::test]
async fn a_stop_between_two_calls_halts_and_forgets_neither() {
    let stored = Stored::new().await;
    let bank = Bank::default();
    let begun = Arc::new(Notify::new());
    let stopped = Arc::new(Notify::new());
    let signals = (begun.clone(), stopped.clone());
    let first = outer("first", move |_| {
        let (begun, stopped) = signals.clone();
        async move {
            begun.notify_one();
            stopped.notified().await;
        }
    });
    let client = script()
        .calls([("first", json!({})), ("pay", order(7))])
        .text("Done.");
    let agent = agent_with(client, [first, bank.pay()]);
    let run = agent.run("Refund.").conversation(&stored.chat).spawn();
    begun.notified().await;
    run.stop();
    stopped.notify_one();
    assert_eq!(run.await.unwrap().stop(), Stop::Stopped);
    assert_eq!(stored.status().await, Halted);
    agent.resume(&stored.chat).await.unwrap();
    assert_eq!(bank.orders(), [7]);
    assert_eq!(stored.status().await, Idle);
}

#[tokio::test]
async fn an_error_leaves_work_due_only_if_it_may_pass() {
    for (error, status) in [
        (Error::new(ErrorKind::Server, "down"), Interrupted),
        (
            Error::new(ErrorKind::Server, "gone").with_retryable(false),
            Halted,
        ),
        (Error::new(ErrorKind::Authentication, "wrong key"), Halted),
    ] {
        let stored = Stored::new().await;
        let agent = Agent::builder(script().fail(error))
            .max_retries(0)
            .build()
            .unwrap();
        agent
            .run("Hello.")
            .conversation(&stored.chat)
            .await
            .unwrap_err();
        assert_eq!(stored.status().await, status);
    }
}

#[tokio::test]
async fn after_a_limit_a_call_in_the_background_still_becomes_due() {
    let stored = Stored::new().await;
    let agent = Agent::builder(script().call("pay", order(7))).commands(Bank::default().pay());
    let agent = agent.policy(in_background).max_steps(1).build().unwrap();
    agent.run("Pay.").conversation(&stored.chat).await.unwrap();
    assert_eq!(stored.status().await, Halted);
    approve_first(&stored.chat).await;
    assert_eq!(stored.status().await, Interrupted);
}

struct AfterCall(fn(Context) -> futures_util::future::BoxFuture<'static, ()>);

#[fellow::async_trait]
impl Hook for AfterCall {
    async fn after_call(&self, _: &str, output: CommandOutput, ctx: &Context) -> CommandOutput {
        self.0(ctx.clone()).await;
        output
    }
}

#[tokio::test]
async fn a_hook_that_calls_a_command_for_every_result_ends_at_the_limit_of_nesting() {
    let effects = Effects::default();
    let audit = AfterCall(|ctx| Box::pin(async move { drop(ctx.call("look", n(0)).await) }));
    let agent = clerk(script().call("look", n(1)).text("Done."), &effects).hook(audit);
    assert_eq!(
        agent.build().unwrap().run("Look.").await.unwrap().text(),
        "Done."
    );
    assert_eq!(effects.list().len(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_does_not_wait_for_a_hook_that_stalls() {
    let stalls = AfterCall(|_| Box::pin(std::future::pending()));
    let agent = clerk(script().call("pay", n(1)), &Effects::default()).hook(stalls);
    let begin = Instant::now();
    let run = agent
        .build()
        .unwrap()
        .run("Pay.")
        .cancel_on(sleep(Duration::from_secs(1)));
    let outcome = run.await.unwrap();
    assert_eq!(outcome.stop(), Stop::Cancelled);
    assert!(begin.elapsed() < Duration::from_secs(2));
    assert_has(
        &results(outcome.conversation())[0],
        &["withheld", "has taken effect"],
    );
}

#[tokio::test(start_paused = true)]
async fn steering_that_could_not_be_stored_comes_back_in_the_error() {
    let store = Shaky::default();
    let agent = clerk(
        script().call("look", slow(1, 10)).text("Done."),
        &Effects::default(),
    );
    let agent = agent.build().unwrap();
    let chat = open(&store).await;
    let run = agent.run("Look.").conversation(&chat).spawn();
    sleep(Duration::from_secs(1)).await;
    store.set_full(true);
    assert!(run.steer("Go by train.").is_none());
    let error = run.await.unwrap_err();
    assert_eq!(error.unrecorded_steering()[0].text(), "Go by train.");

    store.set_full(false);
    agent.resume(&chat).await.unwrap();
    assert!(
        chat.history()
            .iter()
            .all(|message| message.text() != "Go by train.")
    );
}

#[tokio::test]
async fn a_handler_that_drops_its_own_runs_events_cancels_the_run() {
    let slot: Arc<Mutex<Option<Events>>> = Arc::default();
    let dropped = Arc::new(Notify::new());
    let shared = (slot.clone(), dropped.clone());
    let leave = outer("leave", move |ctx| {
        let (slot, dropped) = shared.clone();
        async move {
            while slot.lock().unwrap().take().is_none() {
                tokio::task::yield_now().await;
            }
            assert!(ctx.is_cancelled());
            dropped.notify_one();
        }
    });
    let chat = Conversation::new();
    let mut events = agent_with(script().call("leave", "{}"), [leave])
        .run("Go.")
        .conversation(&chat)
        .stream();
    while tokio::time::timeout(Duration::from_millis(100), events.next())
        .await
        .is_ok()
    {}
    *slot.lock().unwrap() = Some(events);
    dropped.notified().await;
}

#[tokio::test]
async fn calls_that_give_different_documents_are_no_loop() {
    let pages = Effects::default();
    let next = outer("next", move |_| {
        pages.add("page");
        let page = Document::new("application/pdf", format!("%PDF-{}", pages.list().len()));
        async { CommandOutput::new("Here.").with_document(page) }
    });
    let client = (0..8).fold(script(), |client, _| client.call("next", "{}"));
    let outcome = agent_with(client.text("Done."), [next])
        .run("Read.")
        .await
        .unwrap();
    assert_eq!(outcome.stop(), Stop::Finished);
}

#[tokio::test]
async fn a_recording_plays_back_though_a_result_quotes_its_idempotency_key() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let pay = || {
        outer("pay", |ctx| async move {
            format!("Paid under {}.", ctx.idempotency_key())
        })
    };
    let recorder = Recorder::create(&path, script().call("pay", "{}").text("Done.")).unwrap();
    agent_with(recorder, [pay()]).run("Pay.").await.unwrap();
    let replayed = agent_with(Replay::open(&path).unwrap(), [pay()])
        .run("Pay.")
        .await;
    assert_eq!(replayed.unwrap().text(), "Done.");
}
