//! The rows of the gate's table, and how arguments are compared.

use std::time::Duration;

use fellow::{Agent, Command, Conversation, ErrorKind, Stop, policy::RequireUserConfirmation};
use serde_json::{Value, json};

use super::{Bank, Mishap::*, agent_with, order, reworded};
use crate::{
    consent::{approve_first, crash, open},
    fixtures::*,
    recovery::Shaky,
};

#[derive(Debug, PartialEq)]
enum Then {
    Runs,
    RunsWithTheSameKey,
    Asks,
}

/// What becomes of the second call, after the reply to the first was lost.
async fn after_a_loss(declare: fn(Command) -> Command, first: Value, second: Value) -> Then {
    let bank = Bank::with(&[(7, TimesOut)]);
    let client = script()
        .call("pay", first)
        .call("pay", second)
        .text("Done.");
    let outcome = agent_with(client, [declare(bank.pay())])
        .run("Pay.")
        .await
        .unwrap();
    match &bank.keys()[..] {
        [first, second] if first == second => Then::RunsWithTheSameKey,
        [_, _] => Then::Runs,
        _ => {
            assert!(outcome.pending()[0].repeats_unknown_outcome());
            Then::Asks
        }
    }
}

#[tokio::test]
async fn what_a_command_declares_decides() {
    let plain: fn(Command) -> Command = |command| command;
    let by_order: fn(Command) -> Command = |command| command.distinct_by(["order"]);
    let by_euros: fn(Command) -> Command = |command| command.distinct_by(["euros"]);
    for (row, (declare, second, then)) in [
        (plain, order(7), Then::Asks),
        (plain, reworded(7), Then::Asks),
        (plain, order(8), Then::Asks),
        (Command::repeatable, order(7), Then::Runs),
        (Command::read_only, order(7), Then::Runs),
        (by_order, order(8), Then::Runs),
        (by_order, reworded(7), Then::Asks),
        (by_euros, json!({"order": 7, "euros": 5}), Then::Asks),
        (Command::idempotent, order(7), Then::RunsWithTheSameKey),
        (Command::idempotent, reworded(7), Then::Asks),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(
            after_a_loss(declare, order(7), second).await,
            then,
            "row {row}"
        );
    }
}

#[tokio::test]
async fn values_are_compared_so_as_to_err_towards_equal() {
    let by_euros: fn(Command) -> Command = |command| command.distinct_by(["euros"]);
    for (first, second, then) in [
        (json!("19.90"), json!(19.9), Then::Asks),
        (json!(1200), json!("1.2e3"), Then::Asks),
        (json!(" Ten "), json!("ten"), Then::Asks),
        (json!({"a": 1, "b": null}), json!({"a": 1.0}), Then::Asks),
        (json!(19.9), json!(-19.9), Then::Runs),
        (json!(100), json!(10), Then::Runs),
        (
            json!(9007199254740993u64),
            json!(9007199254740992u64),
            Then::Runs,
        ),
    ] {
        let call = |euros: &Value| json!({"order": 7, "euros": euros});
        assert_eq!(
            after_a_loss(by_euros, call(&first), call(&second)).await,
            then,
            "{first} {second}"
        );
    }
    let with_default = json!({"order": 7, "memo": ""});
    assert_eq!(
        after_a_loss(Command::idempotent, order(7), with_default).await,
        Then::RunsWithTheSameKey
    );
}

#[tokio::test(start_paused = true)]
async fn a_reworded_retry_after_a_crash_asks_and_says_why() {
    let bank = Bank::with(&[(7, Hangs)]);
    let client = script().call("pay", order(7)).call("pay", reworded(7));
    let agent = agent_with(client, [bank.pay()]);
    let chat = crash(agent.run("Pay."), &Shaky::default()).await;
    let outcome = agent.resume(&chat).await.unwrap();
    assert_eq!(bank.orders(), [7]);
    let advice = [
        "may have taken effect",
        "`read_only`",
        "`reconcile`",
        "`distinct_by`",
        "`repeatable`",
    ];
    assert_has(outcome.pending()[0].reason(), &advice);
}

#[tokio::test]
async fn an_approval_of_other_arguments_only_narrows_a_doubt() {
    // With many doubts, a call finds those that concern it through an index.
    for lost in [1, 50] {
        let orders = 100..100 + lost;
        let bank = Bank::with(
            &orders
                .clone()
                .map(|order| (order, TimesOut))
                .collect::<Vec<_>>(),
        );
        let client = script()
            .calls(orders.map(|number| ("pay", order(number))))
            .call("pay", order(1))
            .call("pay", order(2))
            .call("pay", order(100));
        let agent = agent_with(client, [bank.pay()]);
        let chat = Conversation::new();
        agent.run("Pay.").conversation(&chat).await.unwrap();
        assert_eq!(chat.pending()[0].arguments()["order"], 1);
        approve_first(&chat).await;
        agent.resume(&chat).await.unwrap();
        assert_eq!(bank.orders()[lost as usize..], [1, 2]);
        assert_eq!(chat.pending()[0].arguments()["order"], 100);
    }
}

#[tokio::test]
async fn distinct_by_finds_its_doubt_among_many() {
    let bank = Bank::with(&(0..50).map(|order| (order, TimesOut)).collect::<Vec<_>>());
    let client = script()
        .calls((0..50).map(|number| ("pay", order(number))))
        .call("pay", order(50))
        .call("pay", reworded(20));
    let agent = agent_with(client, [bank.pay().distinct_by(["order"])]);
    assert_eq!(agent.run("Pay.").await.unwrap().stop(), Stop::Waiting);
    assert_eq!(bank.orders(), Vec::from_iter(0..=50));
}

#[tokio::test]
async fn an_ordinary_approval_does_not_cover_a_repeat() {
    let bank = Bank::with(&[(7, TimesOut)]);
    let client = script().call("pay", order(7)).call("pay", order(7));
    let agent = Agent::builder(client)
        .commands(bank.pay())
        .policy(RequireUserConfirmation::default())
        .approver(|call| async move { !call.repeats_unknown_outcome() });
    let _ = agent.build().unwrap().run("Pay.").await;
    assert_eq!(bank.orders(), [7]);
}

#[tokio::test(start_paused = true)]
async fn a_continuation_asks_after_a_day_or_once_it_has_failed_too() {
    for (mishaps, hours, paid) in [(1, 23, 2), (1, 25, 1), (2, 0, 2)] {
        let bank = Bank::with(&vec![(7, TimesOut); mishaps]);
        let mut client = script()
            .call("pay", order(7))
            .text("It failed.")
            .call("pay", order(7));
        if mishaps == 2 {
            client = client.call("pay", order(7));
        }
        let agent = agent_with(client.text("Done."), [bank.pay().idempotent()]);
        let chat = Conversation::new();
        agent.run("Pay.").conversation(&chat).await.unwrap();
        tokio::time::sleep(Duration::from_secs(hours * 3600)).await;
        agent.run("Again.").conversation(&chat).await.unwrap();
        assert_eq!(bank.orders().len(), paid);
        assert_eq!(chat.pending().is_empty(), hours == 23);
    }
}

#[tokio::test]
async fn a_repeat_that_was_recorded_before_the_host_settled_gets_the_outcome() {
    for (repeat, receipt, result, paid) in [
        (
            order(7),
            Some("receipt 7"),
            "receipt 7\n(This was not run again",
            1,
        ),
        (
            reworded(7),
            Some("receipt 7"),
            "not run: it could repeat",
            1,
        ),
        (order(7), None, "receipt 7", 2),
    ] {
        let store = Shaky::default();
        let bank = Bank::with(&[(7, TimesOut)]);
        let client = script()
            .call("pay", order(7))
            .call("pay", repeat)
            .text("Done.");
        let agent = agent_with(client, [bank.pay()]);
        agent
            .run("Pay.")
            .conversation(&open(&store).await)
            .await
            .unwrap();

        let chat = open(&store).await;
        chat.settle(chat.unknown_outcomes()[0].id(), receipt)
            .await
            .unwrap();
        assert_eq!(agent.resume(&chat).await.unwrap().text(), "Done.");
        assert_has(&results(&chat)[1], &[result]);
        assert_eq!(bank.keys(), vec![bank.keys()[0].clone(); paid]);
    }
}

#[tokio::test]
async fn only_a_commands_own_reconcile_settles_its_calls() {
    let cards = Bank::with(&[(7, TimesOut)]);
    let vouchers = Bank::default();
    let paying = || script().call("pay", order(7)).text("Done.");
    let task = json!({"task": "Pay."});
    let client = script().call("cards", &task).call("vouchers", &task);
    let agent = agent_with(
        client,
        [
            agent_with(paying(), [cards.pay()]).into_command("cards", "Cards."),
            agent_with(paying(), [vouchers.reconciled("pay")])
                .into_command("vouchers", "Vouchers."),
        ],
    );
    let outcome = agent.run("Pay.").await.unwrap();
    assert_eq!(outcome.pending()[0].within(), ["vouchers"]);
    assert_eq!(outcome.conversation().unknown_outcomes().len(), 1);
    assert_has(
        &results(outcome.conversation())[0],
        &["Done.", "outcome is unknown"],
    );
}

#[test]
fn distinct_by_must_name_a_field() {
    let pay = Bank::default().pay().distinct_by(["oder"]);
    let error = Agent::builder(script()).commands(pay).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    assert_has(error.message(), &["`oder`", "are: order"]);
}

#[tokio::test]
async fn an_override_and_the_command_that_it_calls_both_keep_distinct_by() {
    let bank = Bank::with(&[(7, TimesOut)]);
    let wrapper = Command::new(
        "pay",
        "Pays.",
        |args: super::Payment, ctx: fellow::Context| ctx.call("pay", order(args.order)),
    );
    let client = script()
        .call("pay", order(7))
        .call("pay", order(8))
        .call("pay", order(7));
    let commands = [bank.pay(), wrapper].map(|command| command.distinct_by(["order"]));
    assert_eq!(
        agent_with(client, commands)
            .run("Pay.")
            .await
            .unwrap()
            .stop(),
        Stop::Waiting
    );
    assert_eq!(bank.orders(), [7, 8]);
}
