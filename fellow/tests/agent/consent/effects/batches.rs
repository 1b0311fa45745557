//! Handlers and sub-agents that fail halfway.

use std::time::Duration;

use fellow::{
    Agent, Command, Conversation, Error, ErrorKind, Role, Stop, policy::RequireUserConfirmation,
};
use serde_json::json;
use tokio::time::sleep;

use super::{Bank, Mishap::*, agent_with, order};
use crate::{
    consent::{approve_first, crash, outer},
    fixtures::*,
    recovery::Shaky,
};

/// Pays ten orders, with a pause after each that is new to it.
fn refund_all(bank: &Bank) -> Command {
    let bank = bank.clone();
    let batch = outer("refund_all", move |ctx| {
        let bank = bank.clone();
        async move {
            for number in 1..=10 {
                let is_new = !bank.orders().contains(&number);
                ctx.call("pay", order(number)).await;
                sleep(Duration::from_secs(if is_new { 10 } else { 0 })).await;
            }
            "All are paid."
        }
    });
    batch.resumable().timeout(Duration::from_secs(55))
}

#[tokio::test(start_paused = true)]
async fn the_repeat_of_a_batch_that_timed_out_continues_it() {
    let bank = Bank::default();
    let client = script()
        .call("refund_all", "{}")
        .call("refund_all", "{}")
        .text("Done.");
    let outcome = agent_with(client, [bank.pay(), refund_all(&bank)])
        .run("Refund.")
        .await
        .unwrap();
    assert_eq!(bank.orders(), Vec::from_iter(1..=10));
    let results = results(outcome.conversation());
    assert_has(
        &results[0],
        &["timed out", "receipt 6", "Effects in all: 6."],
    );
    assert_has(&results[1], &["All are paid.", "continued"]);
}

#[tokio::test(start_paused = true)]
async fn one_lost_reply_does_not_halt_a_batch_and_its_result_names_it() {
    let bank = Bank::with(&[(3, TimesOut)]);
    let batch = refund_all(&bank).timeout(Duration::from_secs(600));
    let client = script().call("refund_all", "{}").text("Done.");
    let outcome = agent_with(client, [bank.pay(), batch])
        .run("Refund.")
        .await
        .unwrap();
    assert_eq!(bank.orders(), Vec::from_iter(1..=10));
    assert_has(
        &results(outcome.conversation())[0],
        &[r#"pay {"order":3}: its outcome is unknown"#],
    );
}

#[tokio::test(start_paused = true)]
async fn a_continuation_does_not_repeat_what_the_host_has_settled_meanwhile() {
    let bank = Bank::with(&[(3, Hangs)]);
    let client = script()
        .call("refund_all", "{}")
        .text("It timed out.")
        .text("Noted.")
        .call("refund_all", "{}")
        .text("Done.");
    let batch = refund_all(&bank).timeout(Duration::from_secs(100));
    let agent = agent_with(client, [bank.pay(), batch]);
    let chat = Conversation::new();
    agent.run("Refund.").conversation(&chat).await.unwrap();
    chat.settle(chat.unknown_outcomes()[0].id(), Some("receipt 3"))
        .await
        .unwrap();
    agent
        .run("The bank has answered.")
        .conversation(&chat)
        .await
        .unwrap();
    assert_eq!(
        agent
            .run("Go on.")
            .conversation(&chat)
            .await
            .unwrap()
            .text(),
        "Done."
    );
    assert_eq!(bank.orders(), Vec::from_iter(1..=10));
}

#[tokio::test]
async fn no_cut_drops_an_effect_without_counting_it() {
    for max_output in [200, 2_000, 32_000] {
        let batch = outer("batch", |ctx| async move {
            for number in 0..300 {
                ctx.call("pay", order(number)).await;
            }
            Err::<(), _>("too long ".repeat(10_000))
        });
        let agent = Agent::builder(script().call("batch", "{}").text("Sorry."));
        let agent = agent
            .commands(Bank::default().pay())
            .commands(batch)
            .max_output(max_output);
        let outcome = agent.build().unwrap().run("Go.").await.unwrap();
        let result = &results(outcome.conversation())[0];
        assert!(result.len() <= max_output);
        assert_has(result, &["Effects in all: 300."]);
    }
}

/// Looks up two things, pays, and then fails once.
fn flaky_clerk(bank: &Bank) -> Command {
    let long = outer("look", |_| async { "a long page ".repeat(100) }).read_only();
    let client = script()
        .calls([("look", json!({})), ("look", json!({"again": true}))])
        .call("pay", order(7))
        .fail(Error::new(ErrorKind::Quota, "no credit"))
        .text("It is paid.");
    agent_with(client, [long, bank.pay()]).into_command("clerk", "Pays.")
}

#[tokio::test]
async fn a_payment_is_named_at_any_depth() {
    let trip = outer("trip", |ctx| async move {
        ctx.call("clerk", json!({"task": "Pay."})).await;
        ctx.call("mail", "{}").await
    });
    let agent = Agent::builder(script().call("trip", "{}").text("Stopped."))
        .commands(flaky_clerk(&Bank::default()))
        .commands(trip.resumable())
        .commands(outer("mail", |_| async {}))
        .policy_for("mail", RequireUserConfirmation::default())
        .build()
        .unwrap();
    let chat = Conversation::new();
    agent.run("Book.").conversation(&chat).await.unwrap();
    agent.run("Stop.").conversation(&chat).await.unwrap();
    assert_has(&results(&chat)[0], &[r#"pay {"order":7}: receipt 7"#]);
}

#[tokio::test]
async fn a_sub_agent_goes_on_with_the_same_task_and_asks_about_another() {
    for (task, stop) in [(" pay. ", Stop::Finished), ("Pay, please.", Stop::Waiting)] {
        let bank = Bank::default();
        let client = script()
            .call("clerk", json!({"task": "Pay."}))
            .call("clerk", json!({"task": task}))
            .text("Done.");
        let outcome = agent_with(client, [flaky_clerk(&bank)])
            .run("Pay.")
            .await
            .unwrap();
        assert_eq!(outcome.stop(), stop);
        assert_eq!(bank.orders(), [7]);
    }
}

#[tokio::test(start_paused = true)]
async fn two_equal_calls_of_a_handler_are_two_payments_through_a_crash() {
    let bank = Bank::default();
    let late = bank.clone();
    let keys = bank.clone();
    let pay = Command::new(
        "pay",
        "Pays.",
        move |args: super::Payment, ctx: fellow::Context| {
            let bank = late.clone();
            async move {
                // The second has not reached the bank when the process dies.
                sleep(Duration::from_secs(if ctx.call_id().ends_with('2') {
                    20
                } else {
                    0
                }))
                .await;
                let receipt = bank.take(args.order, ctx.idempotency_key()).await;
                sleep(Duration::from_secs(20)).await;
                receipt
            }
        },
    );
    let pay = pay.reconcile(move |_: super::Payment, ctx: fellow::Context| {
        let found = Some("found").filter(|_| keys.keys().contains(&ctx.idempotency_key()));
        async move { Ok::<_, Error>(found) }
    });
    let twice = outer("twice", |ctx| async move {
        let (one, other) = tokio::join!(ctx.call("pay", order(7)), ctx.call("pay", order(7)));
        format!("{one}, {other}")
    });
    let agent = agent_with(
        script().call("twice", "{}").text("Done."),
        [pay, twice.resumable()],
    );
    let chat = crash(agent.run("Pay."), &Shaky::default()).await;
    agent.resume(&chat).await.unwrap();
    assert_eq!(results(&chat), ["found, receipt 7"]);
    assert_ne!(bank.keys()[0], bank.keys()[1]);
}

#[tokio::test]
async fn a_second_pass_gets_the_failure_of_a_side_question_again() {
    let settle = outer("settle", |ctx| async move {
        let number = if ctx.ask("Which order?").await.is_ok() {
            1
        } else {
            2
        };
        ctx.call("pay", order(number)).await
    });
    let asked = Effects::default();
    let client = model(move |request| match request.messages().last() {
        _ if request.commands().is_empty() && asked.list().is_empty() => {
            asked.add("once");
            Err(Error::new(ErrorKind::Quota, "no credit"))
        }
        Some(last) if last.role() == Role::User && !request.commands().is_empty() => {
            Ok(calls([("settle", json!({}))]))
        }
        _ => Ok(says("Done.")),
    });
    let bank = Bank::default();
    let agent = Agent::builder(client)
        .commands(bank.pay())
        .commands(settle.resumable());
    let agent = crate::consent::asking(agent);
    let chat = Conversation::new();
    agent.run("Settle.").conversation(&chat).await.unwrap();
    approve_first(&chat).await;
    agent.resume(&chat).await.unwrap();
    assert_eq!(bank.orders(), [2]);
}
