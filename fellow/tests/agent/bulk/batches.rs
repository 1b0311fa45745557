//! `concurrency`, `internal`, and one visit for the calls that a handler makes side by side.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use fellow::{
    Agent, Command, Context, Conversation, FileStore, Registry, State, Stop, command, commands,
    policy::RequireUserConfirmation,
};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{approve_all, offered};
use crate::fixtures::*;

/// Pays the bills below this number.
#[command(resumable)]
async fn pay_all(args: Numbered, ctx: &Context) -> usize {
    let results = join_all((0..args.n).map(|bill| ctx.call("pay", slow(bill, 1)))).await;
    results.iter().filter(|result| !result.is_error()).count()
}

#[tokio::test(start_paused = true)]
async fn one_visit_denies_edits_and_approves_a_batch() {
    let effects = Effects::default();
    let agent = clerk(script().call("pay_all", n(300)).text("Done."), &effects)
        .commands(commands![pay_all])
        .policy_for("pay", RequireUserConfirmation::new("Pay?"))
        .build()
        .unwrap();
    let outcome = agent.run("Pay.").await.unwrap();
    let chat = outcome.conversation();
    let pending = chat.pending();
    assert_eq!(pending.len(), 300);
    chat.deny(pending[0].id(), "no").await.unwrap();
    chat.approve(pending[1].id())
        .with_arguments(n(1001))
        .await
        .unwrap();
    approve_all(chat).await;

    assert_eq!(agent.resume(chat).await.unwrap().stop(), Stop::Finished);
    let mut paid = effects.list();
    paid.sort();
    let mut wanted: Vec<_> = (2..300).chain([1001]).map(|n| format!("pay {n}")).collect();
    wanted.sort();
    assert_eq!(paid, wanted);
    assert!(results(chat)[0].starts_with("299\n"));
}

#[tokio::test(start_paused = true)]
async fn the_macro_limits_a_command_in_all_agents() {
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);

    /// Pays.
    #[command(name = "pay", concurrency = 3, timeout = "2s")]
    async fn limited(_: Numbered) {
        MOST.fetch_max(RUNNING.fetch_add(1, SeqCst) + 1, SeqCst);
        sleep(Duration::from_secs(1)).await;
        RUNNING.fetch_sub(1, SeqCst);
    }

    let start = Instant::now();
    let run = |_| async {
        let agent = Agent::builder(script().call("pay_all", n(15)).text("Done."));
        let agent = agent.commands(commands![pay_all, limited]).build().unwrap();
        results(agent.run("Pay.").await.unwrap().conversation())
    };
    assert_eq!(join_all((0..2).map(run)).await, [["15"], ["15"]]);
    assert_eq!(MOST.load(SeqCst), 3);
    assert_eq!(start.elapsed().as_secs(), 10);
}

#[tokio::test]
async fn calls_that_wait_for_a_slot_have_not_started() {
    let folder = tempfile::tempdir().unwrap();
    let effects = Effects::default();
    let agent = clerk(script().call("pay_all", n(20)), &effects)
        .commands(Registry::from_iter([
            pay_all::command(),
            pay::command().concurrency(2),
        ]))
        .build()
        .unwrap();
    let open = || Conversation::open(FileStore::new(&folder), "chat");
    let chat = open().await.unwrap();
    let two_have_begun = async {
        while effects.list().len() < 2 {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        biased;
        () = two_have_begun => {}
        _ = agent.run("Pay.").conversation(&chat) => panic!("the run has ended"),
    }
    assert_eq!(open().await.unwrap().unknown_outcomes().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_run_leaves_the_waiting_calls_to_the_next() {
    let effects = Effects::default();
    let agent = clerk(script().call("pay_all", n(6)).text("Done."), &effects)
        .commands(Registry::from_iter([
            pay_all::command(),
            pay::command().concurrency(2),
        ]))
        .build()
        .unwrap();
    let chat = Conversation::new();
    let run = agent.run("Pay.").conversation(&chat).spawn();
    sleep(Duration::from_millis(500)).await;
    run.stop();
    assert_eq!(run.await.unwrap().stop(), Stop::Stopped);
    assert_eq!(effects.list().len(), 2);
    agent.resume(&chat).await.unwrap();
    assert_eq!(
        (effects.list().len(), results(&chat)),
        (6, vec!["6".to_owned()])
    );
}

#[tokio::test]
async fn a_sync_handler_keeps_its_slot_past_its_timeout() {
    type Gate = std::sync::Mutex<std::sync::mpsc::Receiver<()>>;

    /// Hangs.
    #[command(read_only, concurrency = 1, timeout = "20ms")]
    fn hang(gate: State<Gate>) {
        let _ = gate.lock().unwrap().recv();
    }

    let (open, gate) = std::sync::mpsc::channel::<()>();
    let registry = Registry::from(hang::command().with_state(State::new(Gate::new(gate))));
    // On a busy machine, a call may time out before its thread has begun, and then it never does.
    let mut tries = 0;
    let try_once = || tokio::time::timeout(Duration::from_secs(1), call(&registry, "hang", "{}"));
    while let Ok(result) = try_once().await {
        assert_has(&result, &["timed out"]);
        tries += 1;
        assert!(tries < 100, "no call waits for the slot");
    }
    drop(open);
}

#[tokio::test]
async fn a_limit_that_could_never_be_met_is_an_error() {
    let none = Agent::builder(script()).commands(pay::command().concurrency(0));
    assert_has(
        &none.build().unwrap_err().to_string(),
        &["`concurrency` must be 1 or more"],
    );

    let again = |_: Numbered, ctx: Context| ctx.call("again", n(1));
    let registry = Registry::from(Command::new("again", "Recurs.", again).concurrency(1));
    assert_has(
        &call(&registry, "again", n(1)).await,
        &["would wait for the one above it"],
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_handler_sees_an_internal_command() {
    /// Pays a bill.
    #[command(name = "pay", internal)]
    fn hidden(args: Numbered, effects: State<Effects>) {
        effects.add(format!("pay {}", args.n));
    }

    let effects = Effects::default();
    let client = script()
        .call("pay", n(7))
        .call("call_command", json!({"name": "pay", "arguments": n(8)}))
        .call("find_commands", json!({"query": "pay a bill"}))
        .call("pay_all", n(1))
        .text("Done.");
    let agent = Agent::builder(client.clone())
        .commands(commands![pay_all])
        .commands_on_demand(commands![hidden, look])
        .state(effects.clone())
        .build()
        .unwrap();
    let outcome = agent.run("Pay.").only(["pay_all", "look"]).await.unwrap();
    let results = results(outcome.conversation());
    for refused in &results[..2] {
        assert_has(refused, &["unknown command `pay`"]);
        assert!(
            !refused.contains("pay,") && !refused.contains(" pay."),
            "{refused}"
        );
    }
    assert!(!results[2].contains("\"pay\""), "{}", results[2]);
    assert_eq!(effects.list(), ["pay 0"]);
    assert_has(
        &call(agent.commands(), "pay", n(9)).await,
        &["unknown command"],
    );

    let client = script().text("Hello.");
    let agent = Agent::builder(client.clone()).commands(commands![pay_all, hidden]);
    let agent = agent
        .commands(commands![pay])
        .state(effects)
        .build()
        .unwrap();
    agent.run("Hello.").await.unwrap();
    assert_eq!(offered(&client.requests()[0]), ["pay_all"]);
}
