//! Retries and fallback.

use std::time::Duration;

use fellow::{
    Agent, Conversation, Error, ErrorKind, Event, Message, RefusedInput, Reply, Stop,
    testing::ScriptedClient,
};
use tokio::time::{Instant, sleep};

use crate::fixtures::*;

fn failing(kind: ErrorKind, times: usize) -> ScriptedClient {
    (0..times).fold(script(), |client, _| client.fail(Error::new(kind, "no")))
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_with_jitter() {
    let agent = Agent::builder(failing(ErrorKind::Server, 3).text("Hi."))
        .build()
        .unwrap();
    let events = events(agent.run("Hi.")).await;
    assert_eq!(
        kinds(&events),
        ["retry", "retry", "retry", "text", "replied", "end"]
    );
    for (event, full) in events.iter().zip([500, 1000, 2000]) {
        let Event::Retry { delay, .. } = event else {
            panic!()
        };
        assert!((full * 3 / 4..=full).contains(&delay.as_millis()));
    }
}

#[tokio::test(start_paused = true)]
async fn only_what_can_pass_is_retried() {
    use ErrorKind::*;
    let passing = [RateLimit, Server, Network, Timeout, BadReply].map(|kind| (kind, 4));
    for (kind, attempts) in
        passing
            .into_iter()
            .chain([(Quota, 1), (Authentication, 1), (BadRequest, 1)])
    {
        let client = failing(kind, 9);
        let error = Agent::builder(client.clone())
            .build()
            .unwrap()
            .run("Hi.")
            .await
            .unwrap_err();
        assert_eq!((error.kind(), client.requests().len()), (kind, attempts));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_the_provider_asks_for_is_obeyed_and_can_be_cancelled() {
    let agent = |seconds| {
        let limited =
            Error::new(ErrorKind::RateLimit, "wait").with_retry_after(Duration::from_secs(seconds));
        Agent::builder(script().fail(limited).text("Hi."))
            .build()
            .unwrap()
    };
    let started = Instant::now();
    agent(90).run("Hi.").await.unwrap();
    assert!((90..=113).contains(&started.elapsed().as_secs()));

    let started = Instant::now();
    let cancelled = agent(90)
        .run("Hi.")
        .cancel_on(sleep(Duration::from_secs(1)))
        .await
        .unwrap();
    assert_eq!(
        (cancelled.stop(), started.elapsed().as_secs()),
        (Stop::Cancelled, 1)
    );

    let too_long = agent(3600).run("Hi.").await.unwrap_err();
    assert_eq!(
        (
            too_long.retry_after().unwrap().as_secs(),
            started.elapsed().as_secs()
        ),
        (3600, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn the_next_client_takes_over_for_the_rest_of_the_run() {
    let first = failing(ErrorKind::Server, 2).text("Back.");
    let second = script().call("look", n(1)).text("Done.");
    let agent = clerk(first.clone(), &Effects::default())
        .max_retries(1)
        .fallback(second)
        .build()
        .unwrap();
    let events = events(agent.run("Look.")).await;
    assert!(matches!(
        events[..2],
        [
            Event::Retry {
                fallback: false,
                ..
            },
            Event::Retry { fallback: true, .. }
        ]
    ));
    assert_eq!(first.requests().len(), 2);
    assert_eq!(agent.run("Hi.").await.unwrap().text(), "Back.");
}

#[tokio::test]
async fn a_remedy_comes_before_any_fallback() {
    let refusal = |input| Error::new(ErrorKind::BadRequest, "no").with_refused_input(input);
    let signed = Message::assistant("Hi.").with_opaque("here", serde_json::json!([]));
    let first = script()
        .reply(Reply::new(signed))
        .fail(refusal(RefusedInput::Reasoning))
        .text("Again.");
    let agent = Agent::builder(first)
        .fallback(script().text("Fallback."))
        .build()
        .unwrap();
    let chat = Conversation::new();
    agent.run("Hi.").conversation(&chat).await.unwrap();
    assert_eq!(
        agent.run("Hi.").conversation(&chat).await.unwrap().text(),
        "Again."
    );

    // Without its image the prompt would make no sense, so another model is the better remedy.
    let agent = Agent::builder(script().fail(refusal(RefusedInput::Media)));
    let agent = agent.fallback(script().text("A cat.")).build().unwrap();
    let prompt = Message::user("What?").with_image(fellow::Image::new("image/png", "cat"));
    assert_eq!(agent.run(prompt).await.unwrap().text(), "A cat.");
}

#[tokio::test]
async fn no_other_model_finishes_what_a_policy_has_stopped() {
    let blocked = || Error::new(ErrorKind::SafetyPolicy, "no");
    let filtered = Error::new(ErrorKind::BadRequest, "no").with_refused_input(RefusedInput::Prompt);
    let other = script().text("Done.");
    for error in [blocked(), filtered] {
        let kind = error.kind();
        let agent = Agent::builder(script().fail(error)).fallback(other.clone());
        assert_eq!(
            agent.build().unwrap().run("Go.").await.unwrap_err().kind(),
            kind
        );
    }
    assert!(other.requests().is_empty());

    let after_a_call = script()
        .call("look", n(1))
        .fail(blocked().with_refused_input(RefusedInput::Prompt));
    let agent = clerk(after_a_call.text("Done."), &Effects::default())
        .build()
        .unwrap();
    assert_eq!(
        agent.run("Go.").await.unwrap_err().kind(),
        ErrorKind::SafetyPolicy
    );

    let below = Agent::builder(script().fail(blocked())).build().unwrap();
    let above = script()
        .call("clerk", serde_json::json!({"task": "Go."}))
        .text("Done.");
    let agent = Agent::builder(above.clone()).commands(below.into_command("clerk", "Helps."));
    let error = agent.build().unwrap().run("Go.").await.unwrap_err();
    assert_has(error.message(), &["blocked"]);
    assert_eq!(above.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_the_wait_for_a_retry() {
    let limited =
        Error::new(ErrorKind::RateLimit, "wait").with_retry_after(Duration::from_secs(90));
    let client = script().fail(limited).text("Hi.");
    let agent = Agent::builder(client.clone())
        .fallback(client.clone())
        .build()
        .unwrap();
    let started = Instant::now();
    let run = agent.run("Hi.").spawn();
    let mut events = run.events();
    assert!(matches!(events.next().await, Some(Ok(Event::Retry { .. }))));
    run.stop();
    let Some(Ok(Event::End { outcome, .. })) = events.next().await else {
        panic!()
    };
    assert_eq!(
        (outcome.stop(), started.elapsed().as_secs()),
        (Stop::Stopped, 0)
    );
    assert_eq!(client.requests().len(), 1);
    assert_eq!(
        agent.resume(outcome.conversation()).await.unwrap().text(),
        "Hi."
    );
}
