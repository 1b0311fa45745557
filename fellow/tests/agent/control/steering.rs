//! Messages that reach a run which is under way.

use std::time::Duration;

use fellow::{
    Agent, Client, Conversation, Error, Message, Reply, Request, Role, Stop,
    testing::ScriptedClient,
};
use tokio::time::{sleep, timeout};

use crate::{fixtures::*, recovery::Shaky};

/// A model that takes ten seconds for each reply.
struct Slow(ScriptedClient);

#[fellow::async_trait]
impl Client for Slow {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        sleep(Duration::from_secs(10)).await;
        self.0.complete(request).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_during_a_call_follows_that_calls_result() {
    let client = script().call("pay", slow(1, 10)).text("Done.");
    let agent = clerk(client.clone(), &Effects::default()).build().unwrap();
    let run = agent.run("Pay.").spawn();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(run.steer("Be brief."), None);
    run.await.unwrap();
    let sent = client.requests()[1].messages()[2..].to_vec();
    let sent: Vec<_> = sent.iter().map(Message::text).collect();
    assert_eq!(sent, ["pay 1 done", "Be brief."]);
}

#[tokio::test(start_paused = true)]
async fn a_message_during_the_last_reply_keeps_the_run_going() {
    let client = script().text("98 feet.").text("30 metres.");
    let agent = Agent::builder(Slow(client.clone())).build().unwrap();
    let run = agent.run("How long?").spawn();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(run.steer("In metres."), None);
    assert_eq!(run.await.unwrap().text(), "30 metres.");
    assert_eq!(client.requests()[1].last_text(), "In metres.");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_message_is_either_read_or_handed_back() {
    for turns in 0..200 {
        let agent = Agent::builder(model(|_| Ok(says("Done."))))
            .build()
            .unwrap();
        let run = agent.run("Go.").spawn();
        for _ in 0..turns {
            std::thread::yield_now();
        }
        let handed_back = run.steer("Stop.");
        let control = run.control();
        let history = run.await.unwrap().conversation().history();
        let is_read = history.iter().any(|message| message.text() == "Stop.");
        assert_ne!(is_read, handed_back.is_some());
        assert_eq!(history.last().map(Message::role), Some(Role::Assistant));
        assert_eq!(control.steer("Late."), Some(Message::user("Late.")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_a_stopped_run_has_not_read_is_stored_for_the_next() {
    let client = script().call("pay", slow(1, 10)).text("Done.");
    let agent = clerk(client.clone(), &Effects::default()).build().unwrap();
    let store = Shaky::default();
    let open = async || Conversation::open(store.clone(), "a").await.unwrap();
    let run = agent.run("Pay.").conversation(&open().await).spawn();
    sleep(Duration::from_secs(1)).await;
    run.steer("Be brief.");
    run.stop();
    assert_eq!(run.await.unwrap().stop(), Stop::Stopped);

    agent.resume(&open().await).await.unwrap();
    assert_eq!(client.requests()[1].last_text(), "Be brief.");
}

#[tokio::test(start_paused = true)]
async fn a_run_that_never_gets_its_conversation_hands_the_message_back_in_its_error() {
    let agent = Agent::builder(Slow(script().text("Done.")))
        .build()
        .unwrap();
    let chat = Conversation::new();
    let first = agent.run("Go.").conversation(&chat).spawn();
    sleep(Duration::from_secs(1)).await;
    let second = agent.run("Go too.").conversation(&chat).spawn();
    assert_eq!(second.steer("Hurry."), None);
    let error = second.await.unwrap_err();
    assert_eq!(error.unrecorded_steering(), [Message::user("Hurry.")]);
    let first = timeout(Duration::from_secs(60), first).await;
    assert_eq!(first.unwrap().unwrap().text(), "Done.");
}

#[tokio::test]
async fn a_person_can_answer_in_the_models_place() {
    let client = script().text("You are welcome.");
    let agent = Agent::builder(client.clone()).build().unwrap();
    let chat = Conversation::new();
    chat.push("Help!").await.unwrap();
    chat.push(Message::assistant("Sam here.")).await.unwrap();
    assert_eq!(agent.resume(&chat).await.unwrap().text(), "Sam here.");
    assert!(client.requests().is_empty());

    agent.run("Thanks.").conversation(&chat).await.unwrap();
    let sent = client.requests()[0].messages().to_vec();
    assert_eq!(sent[1], Message::assistant("Sam here."));
}
