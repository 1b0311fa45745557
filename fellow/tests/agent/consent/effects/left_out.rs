//! What a rewind or a fork leaves out, where the calls that it replays would not stand for it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fellow::{
    Error, Message, Stop,
    policy::{Decision, Invocation},
    testing::ScriptedClient,
};

use super::*;

const HOUR: Duration = Duration::from_hours(1);

/// Pays a bill and files it, but fails between the two the first time.
fn settle() -> Command {
    let has_failed = Arc::new(AtomicBool::new(false));
    let handler = move |args: Numbered, ctx: Context| {
        let has_failed = has_failed.clone();
        async move {
            ctx.call("pay", n(args.n)).await;
            if !has_failed.swap(true, SeqCst) {
                return Err(CommandError::new("the archive is closed"));
            }
            ctx.call("file", n(args.n)).await;
            Ok("settled")
        }
    };
    Command::new("settle", "Settles.", handler).resumable()
}

/// Waits for the bank's word, after it has paid any bill but 0.
fn transfer() -> Command {
    let handler = |args: Numbered, ctx: Context| async move {
        if args.n > 0 {
            ctx.call("pay", n(args.n)).await;
        }
        let word = ctx.wait_for("bank", HOUR).await?;
        Ok::<_, Error>(format!("the bank says {}", json!(word)))
    };
    Command::new("transfer", "Transfers.", handler).resumable()
}

fn repeating(name: &str, bill: u32, times: usize) -> ScriptedClient {
    (0..times).fold(script(), |client, _| client.call(name, n(bill)).text("So."))
}

#[tokio::test]
async fn a_continuation_that_is_left_behind_gives_its_result() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Conversation::open(FileStore::new(&folder), "chat");
    let effects = Effects::default();
    let agent = clerk(repeating("settle", 1, 4), &effects).commands(settle());
    let agent = agent.build().unwrap();
    let chat = open().await.unwrap();
    for prompt in ["Settle it.", "Try again."] {
        agent.run(prompt).conversation(&chat).await.unwrap();
    }
    for _ in 0..2 {
        chat.rewind(1, "Try again.").await.unwrap();
        let outcome = agent.resume(&open().await.unwrap()).await.unwrap();
        assert_eq!(effects.list(), ["pay 1", "file 1"]);
        assert_has(&results(outcome.conversation())[1], &["settled"]);
    }
}

#[tokio::test]
async fn a_handler_does_not_wait_again_for_the_signal_that_its_effect_has_caused() {
    let effects = Effects::default();
    let agent = clerk(repeating("transfer", 1, 3), &effects).commands(transfer());
    let agent = agent.build().unwrap();
    let chat = agent.run("Go.").await.unwrap().conversation().clone();
    chat.signal("bank", "paid").await.unwrap();
    agent.resume(&chat).await.unwrap();

    let fork = chat.fork(0).unwrap();
    fork.push("Go.").await.unwrap();
    chat.rewind(0, "Go.").await.unwrap();
    for chat in [chat, fork] {
        assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::Finished);
        assert_has(&results(&chat)[0], &[r#"the bank says "paid""#]);
    }
    assert_eq!(effects.list(), ["pay 1"]);
}

/// The signal may have been somebody's yes to another prompt.
#[tokio::test]
async fn a_handler_that_only_waited_needs_a_new_signal() {
    let agent = clerk(repeating("transfer", 0, 2), &Effects::default()).commands(transfer());
    let agent = agent.build().unwrap();
    let chat = agent.run("Go.").await.unwrap().conversation().clone();
    chat.signal("bank", "yes").await.unwrap();
    agent.resume(&chat).await.unwrap();

    chat.rewind(0, "Go further.").await.unwrap();
    assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::Waiting);
}

#[tokio::test]
async fn a_late_result_that_came_with_the_prompt_is_told_again() {
    let client = script().call("pay", n(1)).text("Asked.");
    let ask = |call: &Invocation, _: &Context| match call.arguments()["n"].as_u64() {
        Some(1) => Decision::ask_in_background("Pay?"),
        _ => Decision::ask("Pay?"),
    };
    let agent = clerk(client.call("pay", n(2)).text("So."), &Effects::default());
    let agent = agent.policy(ask).build().unwrap();
    let chat = Conversation::new();
    for prompt in ["Pay 1.", "Pay 2."] {
        agent.run(prompt).conversation(&chat).await.unwrap();
    }
    let pending = chat.pending();
    let bill = |bill: u32| pending.iter().find(|call| call.arguments()["n"] == bill);
    chat.deny(bill(1).unwrap().id(), "too dear").await.unwrap();
    chat.approve(bill(2).unwrap().id()).await.unwrap();
    agent.run("And?").conversation(&chat).await.unwrap();

    for _ in 0..2 {
        chat.rewind(2, "Well?").await.unwrap();
        let messages = chat.messages();
        let read: String = messages.iter().map(Message::text).collect();
        assert_eq!(read.matches("too dear").count(), 1, "{read}");
    }
}

#[tokio::test]
async fn a_result_that_is_taken_whole_leaves_the_effects_beneath_it_guarded() {
    let effects = Effects::default();
    let client = repeating("transfer", 1, 1).call("transfer", n(1));
    let agent = clerk(client.call("pay", n(1)).text("So."), &effects);
    let agent = agent.commands(transfer()).build().unwrap();
    let chat = Conversation::new();
    chat.signal("bank", "paid").await.unwrap();
    agent.run("Go.").conversation(&chat).await.unwrap();

    chat.rewind(0, "Go.").await.unwrap();
    agent.resume(&chat).await.unwrap();
    assert_has(&results(&chat)[1], &["pay 1 done", "not run again"]);
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test]
async fn a_fork_knows_of_a_signal_that_a_continuation_took() {
    let has_failed = Arc::new(AtomicBool::new(false));
    let handler = move |args: Numbered, ctx: Context| {
        let has_failed = has_failed.clone();
        async move {
            ctx.call("pay", n(args.n)).await;
            if !has_failed.swap(true, SeqCst) {
                return Err(CommandError::new("the line is busy"));
            }
            Ok(json!(ctx.wait_for("bank", HOUR).await?).to_string())
        }
    };
    let effects = Effects::default();
    let agent = clerk(repeating("order", 1, 3), &effects);
    let order = Command::new("order", "Orders.", handler).resumable();
    let agent = agent.commands(order).build().unwrap();
    let chat = Conversation::new();
    agent.run("Order.").conversation(&chat).await.unwrap();
    chat.signal("bank", "paid").await.unwrap();
    agent.run("Try again.").conversation(&chat).await.unwrap();

    let fork = chat.fork(0).unwrap();
    let outcome = agent.run("Order.").conversation(&fork).await.unwrap();
    assert_eq!(outcome.stop(), Stop::Finished);
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test]
async fn an_approval_that_is_left_behind_narrows_no_doubt_however_many_there_are() {
    let lose = |args: Numbered, _: Context| async move {
        match args.n {
            0..100 => Err::<(), _>(CommandError::outcome_unknown("no reply")),
            _ => Err(CommandError::new("declined")),
        }
    };
    let batch = |args: Numbered, ctx: Context| async move {
        for bill in 0..args.n {
            ctx.call("send", n(bill)).await;
        }
    };
    for count in [2, 40] {
        let client = script().call("batch", n(count)).call("send", n(100));
        let client = client.call("send", n(101)).text("So.").call("send", n(102));
        let agent = Agent::builder(client.text("So."))
            .commands(Command::new("send", "Sends.", lose))
            .commands(Command::new("batch", "Sends many.", batch).resumable());
        let agent = agent.build().unwrap();
        let chat = agent.run("Go.").await.unwrap().conversation().clone();
        chat.approve(chat.pending()[0].id()).await.unwrap();
        assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::Finished);

        chat.rewind(0, "Go.").await.unwrap();
        let outcome = agent.resume(&chat).await.unwrap();
        assert_eq!(outcome.stop(), Stop::Waiting, "with {count} doubts");
    }
}
