//! A call that was cut short is not repeated unasked.

use std::time::Duration;

use fellow::{
    Agent, Command, CommandError, CommandOutput, Context, Conversation, ErrorKind, Hook, Stop,
    commands,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{approve_first, crash, outer, told};
use crate::{fixtures::*, recovery::Shaky};

#[tokio::test(start_paused = true)]
async fn a_repeat_waits_for_an_approval_which_settles_it() {
    let effects = Effects::default();
    let bill = slow(5, 60);
    let client = script()
        .call("pay", &bill)
        .calls([("pay", n(6)), ("pay", bill.clone())])
        .call("pay", &bill)
        .text("Done.");
    let agent = clerk(client, &effects).commands(pay::command().distinct_by(["n"]));
    let agent = agent.build().unwrap();
    let chat = crash(agent.run("Pay."), &Shaky::default()).await;

    let outcome = agent.resume(&chat).await.unwrap();
    assert_eq!(outcome.stop(), Stop::Waiting);
    assert!(outcome.pending()[0].repeats_unknown_outcome());
    assert_has(outcome.pending()[0].reason(), &["may have taken effect"]);
    assert_eq!(effects.list(), ["pay 5", "pay 6"]);
    assert_eq!(chat.unknown_outcomes()[0].arguments(), bill);

    approve_first(&chat).await;
    assert_eq!(agent.resume(&chat).await.unwrap().text(), "Done.");
    assert_eq!(effects.list(), ["pay 5", "pay 6", "pay 5", "pay 5"]);
    assert!(chat.unknown_outcomes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_timeout_or_a_cancellation_leaves_the_outcome_unknown_too() {
    for is_cancelled in [false, true] {
        let effects = Effects::default();
        let client = script().call("pay", slow(5, 60)).call("pay", slow(5, 60));
        let agent = clerk(client, &effects).call_timeout(Duration::from_secs(30));
        let agent = agent.build().unwrap();
        let chat = Conversation::new();
        let mut run = agent.run("Pay.").conversation(&chat);
        if is_cancelled {
            run = run.cancel_on(sleep(Duration::from_secs(1)));
        }
        run.await.unwrap();
        assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::Waiting);
        assert_eq!(effects.list(), ["pay 5"]);
    }
}

#[tokio::test]
async fn a_handler_can_say_that_its_outcome_is_unknown() {
    let wire = outer("wire", |_| async {
        Err::<(), _>(CommandError::outcome_unknown("the reply was lost"))
    });
    let settle = outer("settle", |ctx| ctx.call("wire", json!({})));
    for (name, wire, stop, unknown) in [
        ("wire", wire.clone(), Stop::Waiting, vec!["wire"]),
        (
            "wire",
            wire.clone().idempotent(),
            Stop::Finished,
            vec!["wire"],
        ),
        ("settle", wire, Stop::Waiting, vec!["wire"]),
    ] {
        let client = script().call(name, "{}").call(name, "{}").text("Done.");
        let agent = Agent::builder(client)
            .commands(wire)
            .commands(settle.clone());
        let outcome = agent.build().unwrap().run("Wire.").await.unwrap();
        assert_eq!(outcome.stop(), stop);
        let effects = outcome.conversation().unknown_outcomes();
        let names: Vec<_> = effects.iter().map(|effect| effect.name()).collect();
        assert_eq!(names, unknown);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_is_known_however_it_is_written() {
    let first = r#"{"amount": 5, "to": {"name": "Ada"}}"#;
    for repeat in [
        r#"{"to":{"name":"Ada"},"amount":5}"#,
        r#"{"amount": 5.0, "to": {"name": "Ada"}}"#,
        r#"{"amount": 5, "to": {"name": "Ada", "bank": null}, "memo": null}"#,
    ] {
        let wire = Command::from_schema("wire", "Wires.", json!({}), |_: Value, _| {
            sleep(Duration::from_secs(60))
        });
        let client = script().call("wire", first).call("wire", repeat).text("");
        let agent = Agent::builder(client).commands(wire).build().unwrap();
        let chat = crash(agent.run("Wire."), &Shaky::default()).await;
        let stop = agent.step(&chat).await.unwrap().stop();
        assert_eq!(stop, Stop::Waiting, "{repeat}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_at_another_depth_or_in_a_fork_asks_too() {
    let effects = Effects::default();
    let settle = outer("settle", |ctx| ctx.call("pay", slow(5, 60))).resumable();
    let client = script()
        .call("pay", slow(5, 60))
        .call("settle", "{}")
        .call("pay", slow(5, 60));
    let agent = clerk(client, &effects).commands(settle).build().unwrap();
    let chat = crash(agent.run("Pay."), &Shaky::default()).await;
    let outcome = agent.resume(&chat).await.unwrap();
    assert_eq!(outcome.pending()[0].within(), ["settle"]);

    let again = agent.run("Pay.").conversation(&chat.fork(0).unwrap());
    assert!(again.await.unwrap().pending()[0].repeats_unknown_outcome());
    assert_eq!(effects.list(), ["pay 5"]);
}

#[tokio::test(start_paused = true)]
async fn the_host_settles_an_outcome_before_or_after_the_model_hears_of_it() {
    for (is_late, result, paid, heard) in [
        (false, Some("receipt 7"), 1, "receipt 7"),
        (false, None, 2, "pay 5 done"),
        (
            true,
            Some("receipt 7"),
            1,
            "took effect. Its result was: receipt 7",
        ),
        (true, None, 1, "it had no effect"),
    ] {
        let effects = Effects::default();
        let client = script().call("pay", slow(5, 60)).text("a").text("b");
        let agent = clerk(client, &effects).build().unwrap();
        let chat = crash(agent.run("Pay."), &Shaky::default()).await;
        if is_late {
            agent.resume(&chat).await.unwrap();
            chat.push("Well?").await.unwrap();
        }
        let call = chat.unknown_outcomes().remove(0);
        chat.settle(call.id(), result).await.unwrap();
        let twice = chat.settle(call.id(), result).await.unwrap_err();
        assert_eq!(twice.kind(), ErrorKind::NotPending);

        agent.resume(&chat).await.unwrap();
        assert_has(&told(&chat), &[heard]);
        assert_eq!(effects.list().len(), paid);
        assert!(chat.unknown_outcomes().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_settled_nested_call_is_reported_when_its_parent_cannot_go_on() {
    let effects = Effects::default();
    let settle = outer("settle", |ctx| ctx.call("pay", slow(5, 60)));
    let client = script().call("settle", "{}").text("Done.");
    let agent = clerk(client, &effects).commands(settle).build().unwrap();
    let chat = crash(agent.run("Pay."), &Shaky::default()).await;
    let payment = chat.unknown_outcomes().pop().unwrap();
    assert_eq!(payment.name(), "pay");
    chat.settle(payment.id(), Some("receipt 7")).await.unwrap();
    agent.resume(&chat).await.unwrap();
    assert_has(&results(&chat)[0], &["interrupted", "receipt 7"]);
}

fn pay_and_linger() -> Command {
    let inner = outer("inner", async |ctx| {
        ctx.call("pay", n(5)).await;
        sleep(Duration::from_secs(60)).await;
    });
    inner.resumable()
}

#[tokio::test(start_paused = true)]
async fn the_model_hears_of_an_effect_at_any_depth_of_an_interrupted_call() {
    let effects = Effects::default();
    let settle = outer("settle", |ctx| ctx.call("inner", "{}"));
    let client = script().call("settle", "{}").text("Done.");
    let agent = clerk(client, &effects).commands(settle);
    let agent = agent.commands(pay_and_linger()).build().unwrap();
    let chat = crash(agent.run("Pay."), &Shaky::default()).await;
    agent.resume(&chat).await.unwrap();
    assert_has(&results(&chat)[0], &["interrupted", "pay 5 done"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_handler_is_not_told_that_a_call_which_had_begun_was_not_run() {
    let effects = Effects::default();
    let heard = Effects::default();
    let noted = heard.clone();
    let settle = outer("settle", move |ctx| {
        let noted = noted.clone();
        async move {
            noted.add(ctx.call("inner", "{}").await.text());
            "All is well."
        }
    });
    let agent = clerk(script().call("settle", "{}"), &effects).commands(settle);
    let agent = agent.commands(pay_and_linger()).build().unwrap();
    let run = agent.run("Pay.").cancel_on(sleep(Duration::from_secs(1)));
    let chat = run.await.unwrap().conversation().clone();
    assert_has(&heard.list()[0], &["had started"]);
    assert_eq!(chat.unknown_outcomes()[0].name(), "settle");
}

struct SlowFilter;

#[fellow::async_trait]
impl Hook for SlowFilter {
    async fn after_call(&self, _: &str, output: CommandOutput, _: &Context) -> CommandOutput {
        sleep(Duration::from_secs(5)).await;
        output
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_result_is_still_in_a_hook_is_not_taken_for_an_interrupted_one() {
    let effects = Effects::default();
    let twice = outer("twice", async |ctx| {
        let later = async {
            sleep(Duration::from_secs(1)).await;
            ctx.call("pay", n(5)).await
        };
        tokio::join!(ctx.call("pay", n(5)), later).1
    });
    let agent = Agent::builder(script().call("twice", "{}").text("Done."))
        .commands(commands![pay])
        .commands(twice)
        .state(effects.clone())
        .hook(SlowFilter);
    agent.build().unwrap().run("Pay twice.").await.unwrap();
    assert_eq!(effects.list(), ["pay 5", "pay 5"]);
}
