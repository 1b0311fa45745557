//! Commands that change while their calls are open, or in doubt.

use fellow::{
    Agent, Command, Conversation, ConversationStatus, ErrorKind, Stop,
    policy::RequireUserConfirmation,
};

use super::{Bank, Mishap::*, Stored, agent_with, order};
use crate::{
    consent::{approve_first, asking, crash, in_background, outer},
    fixtures::*,
    recovery::Shaky,
};

#[tokio::test(start_paused = true)]
async fn an_interrupted_call_is_followed_to_its_new_name_or_else_every_effect_asks() {
    type Deploy = fn(&Bank) -> Command;
    let deploys: [(Deploy, bool); 3] = [
        (|bank| bank.reconciled("charge").was("pay"), true),
        (|bank| bank.reconciled("pay").renamed("charge"), true),
        (|bank| bank.reconciled("charge"), false),
    ];
    for (deploy, is_followed) in deploys {
        let bank = Bank::with(&[(7, Hangs)]);
        let before = agent_with(script().call("pay", order(7)), [bank.reconciled("pay")]);
        let chat = crash(before.run("Pay."), &Shaky::default()).await;
        let client = if is_followed {
            script().text("Done.")
        } else {
            script().call("charge", order(7))
        };
        agent_with(client, [deploy(&bank)])
            .resume(&chat)
            .await
            .unwrap();
        assert_eq!(results(&chat)[0] == "receipt 7", is_followed);
        assert_eq!(chat.pending().is_empty(), is_followed);
        assert_eq!(bank.orders(), [7]);
    }
}

#[tokio::test]
async fn a_run_that_leaves_a_command_out_does_not_make_every_effect_ask() {
    let bank = Bank::with(&[(7, TimesOut)]);
    let client = script()
        .call("pay", order(7))
        .text("It failed.")
        .call("tip", order(8))
        .text("Done.");
    let agent = agent_with(client, [bank.pay(), bank.command("tip")]);
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    agent
        .run("Tip.")
        .conversation(&chat)
        .only(["tip"])
        .await
        .unwrap();
    assert_eq!(bank.orders(), [7, 8]);
}

#[tokio::test(start_paused = true)]
async fn a_second_pass_starts_no_effect_under_a_new_name() {
    for has_former_name in [false, true] {
        let bank = Bank::default();
        let deploy = |client, pay: Command| {
            let name = pay.name().to_owned();
            let settle = outer("settle", move |ctx| {
                let name = name.clone();
                async move {
                    format!(
                        "{} {}",
                        ctx.call(&name, order(7)).await,
                        ctx.call("mail", "{}").await
                    )
                }
            });
            let agent = Agent::builder(client)
                .commands(pay)
                .commands(settle.resumable());
            let agent = agent.commands(outer("mail", |_| async { "sent" }));
            agent
                .policy_for("mail", RequireUserConfirmation::default())
                .build()
                .unwrap()
        };
        let chat = Conversation::new();
        deploy(script().call("settle", "{}"), bank.pay())
            .run("Settle.")
            .conversation(&chat)
            .await
            .unwrap();
        approve_first(&chat).await;

        let mut charge = bank.command("charge");
        if has_former_name {
            charge = charge.was("pay");
        }
        deploy(script().text("Done."), charge)
            .resume(&chat)
            .await
            .unwrap();
        assert_eq!(bank.orders(), [7]);
        assert_eq!(results(&chat)[0] == "receipt 7 sent", has_former_name);
    }
}

#[tokio::test]
async fn an_approved_call_that_cannot_be_served_stays_open_and_can_be_found() {
    let stored = Stored::new().await;
    let chat = &stored.chat;
    let bank = Bank::default();
    let before = asking(Agent::builder(script().call("pay", order(7))).commands(bank.pay()));
    before.run("Pay.").conversation(chat).await.unwrap();
    approve_first(chat).await;
    assert!(before.check(&stored.store).await.unwrap().is_empty());

    let forgetful = agent_with(script(), [bank.command("charge")]);
    let error = forgetful.resume(chat).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    assert_has(error.message(), &["`was`", "`withdraw`"]);
    assert_eq!(stored.status().await, ConversationStatus::Halted);
    let blocked = forgetful.check(&stored.store).await.unwrap();
    assert_eq!(
        (blocked[0].conversation_id(), blocked[0].name()),
        ("a", "pay")
    );

    let mended = agent_with(script().text("Done."), [bank.command("charge").was("pay")]);
    assert!(mended.check(&stored.store).await.unwrap().is_empty());
    assert_eq!(mended.resume(chat).await.unwrap().stop(), Stop::Finished);
    assert_eq!(bank.orders(), [7]);
}

#[tokio::test]
async fn one_in_the_background_is_not_due_and_can_be_withdrawn() {
    let stored = Stored::new().await;
    let chat = &stored.chat;
    let bank = Bank::default();
    let client = script()
        .call("pay", order(7))
        .text("It waits.")
        .text("It is off.");
    let before = Agent::builder(client)
        .commands(bank.pay())
        .policy(in_background)
        .build()
        .unwrap();
    let id = before
        .run("Pay.")
        .conversation(chat)
        .await
        .unwrap()
        .pending()[0]
        .id()
        .to_owned();
    assert_eq!(
        chat.withdraw(&id, "too soon").await.unwrap_err().kind(),
        ErrorKind::NotPending
    );
    approve_first(chat).await;

    let without = agent_with(script(), []);
    without.resume(chat).await.unwrap();
    assert_eq!(stored.status().await, ConversationStatus::Halted);
    assert_eq!(without.check(&stored.store).await.unwrap()[0].call_id(), id);

    assert_eq!(
        chat.deny(&id, "no").await.unwrap_err().kind(),
        ErrorKind::NotPending
    );
    chat.withdraw(&id, "it was paid by hand")
        .by("sam")
        .await
        .unwrap();
    before.resume(chat).await.unwrap();
    assert_eq!(stored.status().await, ConversationStatus::Idle);
    assert!(bank.orders().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_promise_that_a_deploy_adds_does_not_cover_a_call_that_had_started() {
    let bank = Bank::with(&[(7, Hangs)]);
    let before = agent_with(script().call("pay", order(7)), [bank.pay()]);
    let chat = crash(before.run("Pay."), &Shaky::default()).await;
    let after = agent_with(script().call("pay", order(7)), [bank.pay().idempotent()]);
    assert_eq!(after.resume(&chat).await.unwrap().stop(), Stop::Waiting);
    assert_eq!(bank.orders(), [7]);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_call_in_the_background_is_in_doubt_under_a_new_name_too() {
    let store = Shaky::default();
    let bank = Bank::with(&[(7, Hangs)]);
    let client = script().call("pay", order(7)).text("It waits.");
    let before = Agent::builder(client)
        .commands(bank.pay())
        .policy(in_background)
        .build()
        .unwrap();
    let chat = crate::consent::open(&store).await;
    before.run("Pay.").conversation(&chat).await.unwrap();
    approve_first(&chat).await;
    let chat = crash(before.resume(&chat), &store).await;

    let after = agent_with(script().call("charge", order(7)), [bank.command("charge")]);
    let outcome = after.run("Is it paid?").conversation(&chat).await.unwrap();
    assert!(outcome.pending()[0].repeats_unknown_outcome());
    assert_eq!(bank.orders(), [7]);
}
