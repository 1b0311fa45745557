//! Calls that wait for a person or for the host.

use std::time::Duration;

use fellow::{
    AgentBuilder, Client, Command, Context, Conversation, ErrorKind, FileStore, Stop, WaitingFor,
    policy::{Approval, Decision, Invocation, RequireUserConfirmation},
};
use serde_json::json;

use crate::fixtures::*;

fn careful(client: impl Client, effects: &Effects) -> AgentBuilder {
    clerk(client, effects).policy_for(
        "pay",
        RequireUserConfirmation::new("{command_name} {args}?"),
    )
}

#[tokio::test]
async fn a_run_pauses_and_another_handle_approves_and_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let effects = Effects::default();
    let open = async || {
        Conversation::open(FileStore::new(&folder), "bills")
            .await
            .unwrap()
    };
    let client = script().calls([("file", n(1)), ("pay", json!({"n": "2"})), ("look", n(3))]);
    let agent = careful(client.text("Done."), &effects).build().unwrap();

    let first = open().await;
    let outcome = agent.run("Go.").conversation(&first).await.unwrap();
    let [call] = outcome.pending() else { panic!() };
    assert_eq!(
        (outcome.stop(), call.reason()),
        (Stop::Waiting, r#"pay {"n":2,"seconds":0}?"#)
    );
    assert_eq!(
        agent.resume(&open().await).await.unwrap().pending(),
        outcome.pending()
    );
    assert_eq!(effects.list(), ["file 1"]);
    assert_eq!(results(&first), ["file 1 done"]);

    open().await.approve(call.id()).await.unwrap();
    assert_eq!(
        first.deny(call.id(), "late").await.unwrap_err().kind(),
        ErrorKind::NotPending
    );
    assert_eq!(agent.resume(&first).await.unwrap().text(), "Done.");
    assert_eq!(effects.list(), ["file 1", "pay 2", "look 3"]);
}

#[tokio::test]
async fn a_decision_binds_to_one_call() {
    let effects = Effects::default();
    let client = script().calls([("pay", n(1)), ("pay", n(1))]).text("Done.");
    let agent = careful(client, &effects).build().unwrap();
    let chat = Conversation::new();
    let first = agent.run("Pay.").conversation(&chat).await.unwrap();
    chat.approve(first.pending()[0].id()).await.unwrap();
    let second = agent.resume(&chat).await.unwrap();
    chat.deny(second.pending()[0].id(), "once is enough")
        .await
        .unwrap();
    agent.resume(&chat).await.unwrap();
    assert_eq!(
        results(&chat),
        ["pay 1 done", "[ERROR] denied: once is enough"]
    );
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test]
async fn on_resume_the_policies_run_again() {
    let effects = Effects::default();
    let outcome = careful(script().call("pay", n(1)), &effects)
        .build()
        .unwrap()
        .run("Pay.")
        .await
        .unwrap();
    let chat = outcome.conversation();
    chat.approve(outcome.pending()[0].id()).await.unwrap();

    let stricter = careful(script().text("Sorry."), &effects)
        .policy(|_: &Invocation, _: &Context| Decision::deny("frozen"));
    stricter.build().unwrap().resume(chat).await.unwrap();
    assert_eq!(results(chat), ["[ERROR] denied: frozen"]);
    assert!(effects.list().is_empty());
}

#[tokio::test]
async fn a_new_prompt_denies_what_is_pending() {
    let effects = Effects::default();
    let agent = careful(script().call("pay", n(1)).text("Fine."), &effects)
        .build()
        .unwrap();
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    agent.run("Never mind.").conversation(&chat).await.unwrap();
    assert_eq!(
        results(&chat),
        ["[ERROR] denied: the user sent a new message instead"]
    );
    assert!(chat.pending().is_empty() && effects.list().is_empty());
}

#[tokio::test(start_paused = true)]
async fn with_an_approver_the_run_waits_in_place_and_no_timeout_runs() {
    let relay = |args: Numbered, ctx: Context| async move { ctx.call("pay", n(args.n)).await };
    let client = script()
        .calls([("pay", n(1)), ("pay", n(2)), ("relay", n(3))])
        .text("Done.");
    let agent = careful(client, &Effects::default())
        .commands(Command::new(
            "relay",
            "Pays through another command.",
            relay,
        ))
        .max_time(Duration::from_secs(5))
        .approver(|call| async move {
            tokio::time::sleep(Duration::from_secs(86_400)).await;
            if call.arguments()["n"] == 2 {
                Approval::deny("not that one")
            } else {
                true.into()
            }
        });
    let outcome = agent.build().unwrap().run("Pay.").await.unwrap();
    assert_eq!(outcome.stop(), Stop::Finished);
    assert_eq!(
        results(outcome.conversation()),
        ["pay 1 done", "[ERROR] denied: not that one", "pay 3 done"]
    );
}

#[tokio::test]
async fn the_host_answers_a_command_itself() {
    let agent = clerk(
        script().call("form", n(1)).text("Thanks."),
        &Effects::default(),
    )
    .commands(Command::answered_by_host::<Numbered>(
        "form",
        "Shows a form.",
    ))
    .build()
    .unwrap();
    let outcome = agent.run("Ask me.").await.unwrap();
    let chat = outcome.conversation();
    let call = &outcome.pending()[0];
    assert_eq!(call.waiting_for(), WaitingFor::Result);
    assert_has(
        chat.approve(call.id()).await.unwrap_err().message(),
        &["`answer`"],
    );

    chat.answer(call.id(), "teal").await.unwrap();
    assert_eq!(agent.resume(chat).await.unwrap().text(), "Thanks.");
    assert_eq!(results(chat), ["teal"]);
}
