//! Approvals that wait while the chat goes on.

use fellow::{Agent, AgentBuilder, Client, Command, Conversation, ErrorKind, WaitingFor};
use serde_json::json;

use super::{approve_first, in_background, open, outer, told};
use crate::{fixtures::*, recovery::Shaky};

fn desk(client: impl Client, effects: &Effects) -> AgentBuilder {
    clerk(client, effects).policy_for("pay", in_background)
}

#[tokio::test]
async fn the_chat_goes_on_and_the_run_after_the_decision_pays_once() {
    let effects = Effects::default();
    let client = script()
        .call("pay", n(1))
        .text("It waits.")
        .call("pay", json!({"n": 1.0, "seconds": 0}))
        .text("It still waits.")
        .text("It is paid.");
    let agent = desk(client.clone(), &effects).build().unwrap();
    let store = Shaky::default();
    let chat = open(&store).await;
    let outcome = agent.run("Pay.").conversation(&chat).await.unwrap();
    assert_eq!(outcome.finished().unwrap(), "It waits.");
    assert!(outcome.pending()[0].is_in_background());
    assert_has(&client.requests()[1].last_text(), &["has not run yet"]);

    agent.run("Well?").conversation(&chat).await.unwrap();
    assert_has(&client.requests()[3].last_text(), &["already waits"]);
    assert_eq!(chat.pending(), outcome.pending());

    approve_first(&open(&store).await).await;
    for _ in 0..2 {
        assert_eq!(agent.resume(&chat).await.unwrap().text(), "It is paid.");
    }
    assert_has(&client.requests()[4].last_text(), &["`pay`", "pay 1 done"]);
    assert_eq!(effects.list(), ["pay 1"]);
    assert!(chat.pending().is_empty());
}

#[tokio::test]
async fn the_model_hears_of_a_denial() {
    let effects = Effects::default();
    let client = script().call("pay", n(1)).text("It waits.").text("Sorry.");
    let agent = desk(client, &effects).build().unwrap();
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    chat.deny(chat.pending()[0].id(), "too late").await.unwrap();
    agent.run("Well?").conversation(&chat).await.unwrap();
    assert_has(&told(&chat), &["denied: too late"]);
    assert!(effects.list().is_empty());
}

#[tokio::test]
async fn it_stays_pending_through_a_compaction() {
    let effects = Effects::default();
    let client = model(|request| {
        let last = request.messages().last().unwrap();
        if last.text() == "Pay." {
            return Ok(calls([("pay", n(1))]));
        }
        Ok(says("word ".repeat(100)))
    });
    let agent = desk(client, &effects).context_budget(1000).build().unwrap();
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    for _ in 0..20 {
        agent.run("Go on.").conversation(&chat).await.unwrap();
    }
    assert!(chat.messages().iter().all(|said| said.calls().is_empty()));

    approve_first(&chat).await;
    agent.resume(&chat).await.unwrap();
    assert_eq!(effects.list(), ["pay 1"]);
    assert_has(&told(&chat), &["pay 1 done"]);
}

#[tokio::test]
async fn a_run_without_its_command_leaves_it_to_one_that_has_it() {
    let effects = Effects::default();
    let client = script().call("pay", n(1)).text("a").text("b").text("c");
    let agent = desk(client, &effects).build().unwrap();
    let other = Agent::builder(script().text("Hello.")).build().unwrap();
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    approve_first(&chat).await;

    let narrow = agent.run("Look.").only(["look"]).conversation(&chat);
    narrow.await.unwrap();
    other.run("Hello.").conversation(&chat).await.unwrap();
    assert!(effects.list().is_empty());
    agent.run("Well?").conversation(&chat).await.unwrap();
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test]
async fn it_keeps_the_subset_and_the_state_of_the_run_that_made_it() {
    let admin = Effects::default();
    let guest = Effects::default();
    let settle = outer("settle", async |ctx| {
        ctx.call("look", n(1)).await;
        ctx.call("pay", n(1)).await
    });
    let client = script().call("settle", "{}").text("a").text("b");
    let agent = clerk(client, &admin).commands(settle);
    let agent = agent.policy_for("settle", in_background).build().unwrap();
    let chat = Conversation::new();
    let first = agent
        .run("Go.")
        .only(["settle", "look"])
        .state(guest.clone());
    first.conversation(&chat).await.unwrap();
    approve_first(&chat).await;

    let error = agent.run("Well?").conversation(&chat).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    agent.resume(&chat).state(guest.clone()).await.unwrap();
    assert_has(&told(&chat), &["unknown command `pay`"]);
    assert_eq!(guest.list(), ["look 1"]);
    assert!(admin.list().is_empty());
}

#[tokio::test]
async fn a_run_can_answer_a_call_in_the_background() {
    let form = Command::answered_by_host::<Numbered>("form", "Shows a form.");
    let client = script()
        .call("form", n(1))
        .text("It waits.")
        .text("Thanks.");
    let agent = Agent::builder(client).commands(form).policy(in_background);
    let agent = agent.build().unwrap();
    let chat = Conversation::new();
    agent.run("Ask.").conversation(&chat).await.unwrap();
    approve_first(&chat).await;
    agent.resume(&chat).await.unwrap();
    let call = chat.pending().remove(0);
    assert_eq!(call.waiting_for(), WaitingFor::Result);

    let outcome = agent.resume(&chat).answer(call.id(), "blue").await.unwrap();
    assert_eq!(outcome.text(), "Thanks.");
    assert_has(&told(&chat), &["blue"]);
}
