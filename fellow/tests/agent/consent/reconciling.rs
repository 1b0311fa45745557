//! A command's `reconcile` finds out what became of a call.

use std::{
    sync::{Arc, Barrier, Mutex},
    time::Duration,
};

use fellow::{
    Agent, AgentBuilder, Client, Command, CommandError, Context, Conversation, State, Stop,
    command, commands,
    policy::{Approval, RequireUserConfirmation},
};
use serde_json::json;
use tokio::time::sleep;

use super::{approve_first, crash, outer, told};
use crate::{fixtures::*, recovery::Shaky};

#[derive(Clone, Default)]
struct Bank(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    /// For each of the next requests, whether it takes effect before it hangs.
    hangs: Vec<bool>,
    is_down: bool,
    requested: Vec<String>,
    paid: Vec<String>,
}

impl Bank {
    fn that_hangs(hangs: &[bool]) -> Self {
        let bank = Self::default();
        bank.books().hangs = hangs.to_vec();
        bank
    }

    fn books(&self) -> std::sync::MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    fn agent(&self, client: impl Client) -> AgentBuilder {
        let agent = Agent::builder(Checked(client)).commands(commands![charge]);
        agent.state(self.clone())
    }
}

/// Charges a card.
#[command(reconcile = find_charge, timeout = "30s")]
async fn charge(_: Numbered, ctx: &Context, bank: State<Bank>) -> &'static str {
    let hang = {
        let mut books = bank.books();
        let hang = books.hangs.pop();
        books.requested.push(ctx.idempotency_key());
        if hang != Some(false) {
            books.paid.push(ctx.idempotency_key());
        }
        hang
    };
    if hang.is_some() {
        sleep(Duration::from_secs(3600)).await;
    }
    "charged"
}

async fn find_charge(
    _: Numbered,
    ctx: &Context,
    bank: State<Bank>,
) -> std::io::Result<Option<&'static str>> {
    let books = bank.books();
    if books.is_down {
        return Err(std::io::Error::other("the bank is down"));
    }
    let key = ctx.idempotency_key();
    Ok(books
        .paid
        .iter()
        .find(|paid| **paid == key)
        .map(|_| "found"))
}

fn charging() -> fellow::testing::ScriptedClient {
    script().call("charge", n(5)).text("Done.")
}

#[tokio::test(start_paused = true)]
async fn it_gives_the_result_or_lets_the_call_run_with_the_same_key() {
    for (took_effect, result, requests) in [(true, "found", 1), (false, "charged", 2)] {
        for is_a_crash in [true, false] {
            let bank = Bank::that_hangs(&[took_effect]);
            let agent = bank.agent(charging()).build().unwrap();
            let mut run = agent.run("Pay.");
            if is_a_crash {
                run = agent.resume(&crash(run, &Shaky::default()).await);
            }
            let outcome = run.await.unwrap();
            assert_eq!(results(outcome.conversation()), [result]);
            assert!(outcome.conversation().unknown_outcomes().is_empty());
            let books = bank.books();
            assert_eq!(books.paid.len(), 1);
            assert_eq!(books.requested, vec![books.paid[0].clone(); requests]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_runs_again_once_in_a_run_and_never_after_a_new_prompt() {
    let bank = Bank::that_hangs(&[false; 5]);
    let outcome = bank.agent(charging()).build().unwrap().run("Pay.").await;
    assert_has(&told(outcome.unwrap().conversation()), &["had no effect"]);
    assert_eq!(bank.books().requested.len(), 2);

    let bank = Bank::that_hangs(&[false]);
    let agent = bank.agent(charging()).build().unwrap();
    let chat = crash(agent.run("Pay."), &Shaky::default()).await;
    agent.run("Stop.").conversation(&chat).await.unwrap();
    assert_has(&told(&chat), &["had no effect"]);
    assert_eq!(bank.books().requested.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn after_a_failure_the_outcome_is_unknown_until_a_repeat_finds_it_out() {
    for (took_effect, result) in [(true, "not run again"), (false, "charged")] {
        let bank = Bank::that_hangs(&[took_effect]);
        bank.books().is_down = true;
        let client = charging().call("charge", n(5)).text("Done.");
        let agent = bank.agent(client).build().unwrap();
        let chat = Conversation::new();
        agent.run("Pay.").conversation(&chat).await.unwrap();
        assert_eq!(chat.unknown_outcomes().len(), 1);

        bank.books().is_down = false;
        agent.run("Try again.").conversation(&chat).await.unwrap();
        assert_has(&results(&chat)[1], &[result]);
        assert!(chat.unknown_outcomes().is_empty());
        let books = bank.books();
        assert_eq!(books.paid, books.requested[..1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_had_no_effect_keeps_its_approval_but_answers_no_new_question() {
    let bank = Bank::that_hangs(&[false]);
    let client = charging();
    let asking = |question| {
        let agent = bank.agent(client.clone());
        agent.policy(RequireUserConfirmation::new(question))
    };
    let approving = asking("Pay?").approver(async |_| true).build().unwrap();
    let chat = crash(approving.run("Pay."), &Shaky::default()).await;

    let flagged = asking("The account is flagged. Allow?").build().unwrap();
    assert_eq!(flagged.resume(&chat).await.unwrap().stop(), Stop::Waiting);
    assert!(bank.books().paid.is_empty());
    approve_first(&chat).await;
    flagged.resume(&chat).await.unwrap();
    assert_eq!(bank.books().paid.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_approver_is_asked_once_for_a_call_that_runs_again() {
    for answer in [Approval::Approve, Approval::with_arguments(n(4))] {
        let bank = Bank::that_hangs(&[false]);
        let agent = bank
            .agent(charging())
            .policy(RequireUserConfirmation::default())
            .approver(move |_| std::future::ready(answer.clone()));
        let outcome = agent.build().unwrap().run("Pay.").await.unwrap();
        assert_has(&results(outcome.conversation())[0], &["charged"]);
        assert_eq!(outcome.conversation().decisions().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_asked_for_a_nested_call_whose_parent_does_not_go_on() {
    for name in ["settle", "clerk"] {
        let bank = Bank::that_hangs(&[true]);
        let inner = bank.agent(charging()).build().unwrap();
        let mut agent = Agent::builder(script().call(name, json!({"task": "Pay."})).text("Done."));
        if name == "clerk" {
            agent = agent.commands(inner.into_command("clerk", "Pays."));
        } else {
            let settle = outer("settle", |ctx| ctx.call("charge", n(5))).resumable();
            agent = agent.commands(commands![charge]).commands(settle);
            agent = agent.state(bank.clone());
        }
        let agent = agent.build().unwrap();
        let chat = crash(agent.run("Pay."), &Shaky::default()).await;
        agent.run("Stop.").conversation(&chat).await.unwrap();
        assert_has(&results(&chat)[0], &[r#"charge {"n":5}: "#, "found"]);
        assert!(chat.unknown_outcomes().is_empty());
    }
}

#[tokio::test]
async fn it_has_the_last_word_after_a_handler_fails() {
    let failures: [fn() -> Result<(), CommandError>; 2] =
        [|| Err("no reply".into()), || panic!("no reply")];
    for fail in failures {
        for (finding, result, unknown) in [
            (Ok(Some("found")), "found", 0),
            (Ok(None), "no reply", 0),
            (Err("the bank is down"), "may have taken effect", 1),
        ] {
            let effects = Effects::default();
            let requests = effects.clone();
            let charge = Command::new("charge", "Charges.", move |_: Numbered, _| {
                requests.add("charge");
                async move { fail() }
            });
            let charge = charge.reconcile(move |_: Numbered, _| async move { finding });
            let agent = Agent::builder(charging()).commands(charge).build().unwrap();
            let outcome = agent.run("Pay.").await.unwrap();
            assert_has(&results(outcome.conversation())[0], &[result]);
            assert_eq!(outcome.conversation().unknown_outcomes().len(), unknown);
            assert_eq!(effects.list(), ["charge"]);
        }
    }
}

/// Wires money, when the test lets it.
#[command(reconcile = find_wire)]
fn wire(ctx: &Context, gate: State<Arc<Barrier>>) {
    ctx.log("begun");
    gate.wait();
}

async fn find_wire(asked: State<Effects>) -> std::io::Result<Option<String>> {
    asked.add("asked");
    Ok(Some("found".to_owned()))
}

#[tokio::test]
async fn it_is_not_asked_while_the_handler_still_runs_even_in_a_copy() {
    let gate = Arc::new(Barrier::new(2));
    let asked = Effects::default();
    let client = script().call("wire", "{}").text("a").text("b");
    let agent = Agent::builder(client).commands(commands![wire]);
    let agent = agent.state(gate.clone()).state(asked.clone());
    let agent = agent.build().unwrap();
    let chat = Conversation::new();
    let run = agent.run("Wire.").conversation(&chat).spawn();
    let mut events = run.events();
    while !matches!(events.next().await, Some(Ok(fellow::Event::Log { .. }))) {}
    run.cancel();
    run.await.unwrap();

    let copy = chat.copy_to(Shaky::default(), "copy").await.unwrap();
    let outcomes = [agent.resume(&chat).await, agent.resume(&copy).await];
    gate.wait();
    assert!(asked.list().is_empty());
    for outcome in outcomes {
        assert_eq!(outcome.unwrap().conversation().unknown_outcomes().len(), 1);
    }
}
