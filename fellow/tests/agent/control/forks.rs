//! Branches of a conversation.

use std::time::Duration;

use fellow::{
    Agent, Command, Context, Conversation, ErrorKind, Message, policy::RequireUserConfirmation,
};
use tokio::time::sleep;

use crate::fixtures::*;

#[tokio::test(start_paused = true)]
async fn a_fork_has_the_first_prompts_and_steering_is_not_one() {
    let client = script().call("look", slow(1, 10)).text("a").text("b");
    let agent = clerk(client, &Effects::default()).build().unwrap();
    let chat = Conversation::new();
    let run = agent.run("First.").conversation(&chat).spawn();
    sleep(Duration::from_secs(1)).await;
    run.steer("Hurry.");
    run.await.unwrap();
    let after_one = chat.history();
    agent.run("Second.").conversation(&chat).await.unwrap();

    assert!(chat.fork(0).unwrap().is_empty());
    assert_eq!(chat.fork(1).unwrap().history(), after_one);
    assert_eq!(chat.fork(2).unwrap().history(), chat.history());
    assert_eq!(chat.fork(3).unwrap_err().kind(), ErrorKind::Setup);
}

#[tokio::test]
async fn the_host_and_the_model_hear_of_the_effects_after_the_cut() {
    let client = script()
        .call("pay", n(1))
        .text("a")
        .calls([("look", n(2)), ("pay", n(3))])
        .text("b")
        .text("c");
    let agent = clerk(client.clone(), &Effects::default()).build().unwrap();
    let chat = Conversation::new();
    for prompt in ["First.", "Second."] {
        agent.run(prompt).conversation(&chat).await.unwrap();
    }

    let fork = chat.fork(1).unwrap();
    let effects = fork.effects_after_fork();
    let listed: Vec<_> = effects.iter().map(|effect| effect.result()).collect();
    assert_eq!(listed, [Some("pay 3 done")]);
    agent.run("Another.").conversation(&fork).await.unwrap();
    let sent = client.requests()[4].messages().to_vec();
    let sent: Vec<_> = sent.iter().map(Message::text).collect();
    assert_has(&sent.join("\n"), &["were not undone", "pay 3 done"]);
    assert_eq!(fork.fork(0).unwrap().effects_after_fork().len(), 2);
}

#[tokio::test]
async fn a_fork_has_keys_of_its_own() {
    let keys = Effects::default();
    let noted = keys.clone();
    let keyed = Command::new("keyed", "Notes.", move |_: Numbered, ctx: Context| {
        noted.add(ctx.idempotency_key());
        async {}
    });
    let mut client = script().text("Hello.");
    for _ in 0..3 {
        client = client.call("keyed", n(1)).text("Done.");
    }
    let agent = Agent::builder(client).commands(keyed).build().unwrap();
    let chat = Conversation::new();
    agent.run("Hello.").conversation(&chat).await.unwrap();
    for branch in [chat.fork(1).unwrap(), chat.fork(1).unwrap(), chat] {
        agent.run("Go.").conversation(&branch).await.unwrap();
    }
    let distinct: std::collections::HashSet<_> = keys.list().into_iter().collect();
    assert_eq!(distinct.len(), 3);
}

#[tokio::test]
async fn an_approved_call_runs_in_the_original_alone() {
    let effects = Effects::default();
    let client = script().call("pay", n(1)).text("a").text("b");
    let agent = clerk(client, &effects).policy(RequireUserConfirmation::default());
    let agent = agent.build().unwrap();
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    chat.approve(chat.pending()[0].id()).await.unwrap();

    agent.resume(&chat.fork(1).unwrap()).await.unwrap();
    assert!(effects.list().is_empty());
    agent.resume(&chat).await.unwrap();
    assert_eq!(effects.list(), ["pay 1"]);
}
