//! The loop: order, events, chats, and the ways in which a run ends.

use std::time::Duration;

use fellow::{Agent, Call, Conversation, ErrorKind, Event, Finish, Message, Reply, Stop, Usage};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::fixtures::*;

#[tokio::test]
async fn a_run_streams_its_events_from_any_task() {
    let agent = clerk(
        script().call("pay", n(1)).text("Paid."),
        &Effects::default(),
    );
    let events = tokio::spawn(events(agent.build().unwrap().run("Pay.")))
        .await
        .unwrap();
    assert_eq!(
        kinds(&events),
        ["replied", "call", "result", "text", "replied", "end"]
    );
    let time = events[1]
        .time()
        .unwrap()
        .duration_since(std::time::UNIX_EPOCH);
    let time = time.unwrap().as_micros();
    assert_eq!(
        json!(events[1]),
        json!({"type": "call", "id": "call00001", "name": "pay", "arguments": {"n": 1}, "time": time})
    );
    assert_eq!(json!(events[2])["output"]["text"], "pay 1 done");
    assert_eq!(json!(events[5])["outcome"]["stop"], "finished");
}

#[tokio::test(start_paused = true)]
async fn neighbouring_read_only_calls_overlap_and_the_others_run_alone() {
    let batch = [
        ("look", slow(1, 9)),
        ("look", slow(2, 5)),
        ("pay", slow(3, 20)),
        ("pay", slow(4, 20)),
    ];
    let client = script()
        .calls(batch.into_iter().chain([("look", slow(5, 100))]))
        .text("Done.");
    let started = Instant::now();
    let outcome = clerk(client, &Effects::default())
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert_eq!(started.elapsed().as_secs(), 9 + 20 + 20 + 100);
    assert_eq!(
        results(outcome.conversation()),
        [
            "look 1 done",
            "look 2 done",
            "pay 3 done",
            "pay 4 done",
            "look 5 done"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn only_so_many_calls_overlap() {
    for (limit, count, seconds) in [(None, 16, 10), (None, 17, 20), (Some(2), 6, 30)] {
        let client = script()
            .calls((0..count).map(|n| ("look", slow(n, 10))))
            .text("Done.");
        let agent = clerk(client, &Effects::default());
        let agent = limit
            .into_iter()
            .fold(agent, |agent, limit| agent.max_parallel_calls(limit));
        let started = Instant::now();
        agent.build().unwrap().run("Go.").await.unwrap();
        assert_eq!(started.elapsed().as_secs(), seconds);
    }
}

#[tokio::test]
async fn one_run_has_its_own_instructions_and_commands() {
    let client = script().call("pay", n(1)).text("No.").text("Hi.");
    let effects = Effects::default();
    let agent = clerk(client.clone(), &effects)
        .instructions("Be a clerk.")
        .build()
        .unwrap();
    agent
        .run("Pay.")
        .instructions("Only look.")
        .only(["look"])
        .await
        .unwrap();
    agent.run("Hi.").await.unwrap();

    let sent = client.requests();
    assert_eq!(
        (sent[0].instructions(), sent[0].commands().len()),
        (Some("Only look."), 1)
    );
    assert_eq!(
        (sent[2].instructions(), sent[2].commands().len()),
        (Some("Be a clerk."), 3)
    );
    assert_has(&sent[1].last_text(), &["unknown command `pay`"]);
    assert!(effects.list().is_empty());
    assert_has(
        agent.run("Hi.").only(["lok"]).await.unwrap_err().message(),
        &["`lok`", ": look"],
    );
}

#[tokio::test]
async fn a_chat_goes_on_from_messages_that_the_host_kept() {
    let client = script().call("pay", n(1)).text("Paid.").text("Once.");
    let effects = Effects::default();
    let agent = clerk(client.clone(), &effects).build().unwrap();
    let kept = json!(agent.run("Pay.").await.unwrap().conversation().messages());

    let messages: Vec<Message> = serde_json::from_value(kept).unwrap();
    let chat = Conversation::from_messages(messages.clone());
    assert_eq!(
        agent
            .run("How often?")
            .conversation(&chat)
            .await
            .unwrap()
            .text(),
        "Once."
    );
    assert_eq!(client.requests()[2].messages()[..4], messages);
}

#[tokio::test]
async fn broken_messages_from_the_host_are_made_valid_and_run_nothing() {
    let paying = Message::assistant("").with_call(Call::new("a", "pay", r#"{"n": 1}"#));
    let chat = Conversation::from_messages([
        Message::result("orphan", "?"),
        Message::user("Pay."),
        paying.clone(),
        Message::result("a", "paid"),
        paying,
    ]);
    let effects = Effects::default();
    clerk(script().text("Done."), &effects)
        .build()
        .unwrap()
        .resume(&chat)
        .await
        .unwrap();
    assert_eq!(results(&chat)[0], "paid");
    assert_has(&results(&chat)[1], &["[ERROR] interrupted"]);
    assert!(effects.list().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_keeps_its_work_and_can_be_resumed() {
    let first = calls([("pay", n(1)), ("look", slow(2, 60))]).with_usage(Usage::new(5, 5));
    let effects = Effects::default();
    let agent = clerk(script().reply(first).text("Done."), &effects)
        .build()
        .unwrap();

    let outcome = agent
        .run("Go.")
        .cancel_on(sleep(Duration::from_secs(1)))
        .await
        .unwrap();
    assert_eq!(
        (outcome.stop(), outcome.usage().total_tokens()),
        (Stop::Cancelled, 10)
    );

    agent.resume(outcome.conversation()).await.unwrap();
    assert_eq!(
        results(outcome.conversation()),
        ["pay 1 done", "look 2 done"]
    );
    assert_eq!(effects.list(), ["pay 1", "look 2", "look 2"]);
}

#[tokio::test]
async fn a_stream_can_be_cancelled_before_a_call_runs() {
    let effects = Effects::default();
    let mut stream = clerk(script().call("pay", n(1)), &effects)
        .build()
        .unwrap()
        .run("Pay.")
        .stream();
    let mut stop = None;
    while let Some(event) = stream.next().await {
        match event.unwrap() {
            Event::Call { .. } => stream.cancel(),
            Event::End { outcome, .. } => stop = Some(outcome.stop()),
            _ => {}
        }
    }
    assert_eq!((stop, effects.list().len()), (Some(Stop::Cancelled), 0));
}

#[tokio::test(start_paused = true)]
async fn after_a_run_is_dropped_mid_call_the_next_request_is_valid() {
    let client = script()
        .calls([("pay", slow(1, 60)), ("pay", n(2))])
        .text("Sorry.");
    let effects = Effects::default();
    let chat = Conversation::new();
    let agent = clerk(client, &effects).build().unwrap();
    timeout(
        Duration::from_secs(1),
        agent.run("Pay.").conversation(&chat),
    )
    .await
    .unwrap_err();

    agent.run("Stop that.").conversation(&chat).await.unwrap();
    assert_has(
        &results(&chat)[0],
        &["[ERROR] interrupted", "outcome is unknown"],
    );
    assert_has(&results(&chat)[1], &["[ERROR] not run"]);
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test]
async fn an_engine_drives_a_run_one_step_at_a_time() {
    let client = script().call("pay", n(1)).call("pay", n(2)).text("Paid.");
    let effects = Effects::default();
    let chat = Conversation::new();
    let agent = clerk(client, &effects).build().unwrap();
    assert_eq!(
        agent.step(&chat).await.unwrap_err().kind(),
        ErrorKind::Setup
    );
    chat.push_once("key", "Pay.").await.unwrap();
    chat.push_once("key", "Pay.").await.unwrap();

    for (stop, paid) in [
        (Stop::Stepped, 1),
        (Stop::Stepped, 2),
        (Stop::Finished, 2),
        (Stop::Finished, 2),
    ] {
        assert_eq!(
            (
                agent.step(&chat).await.unwrap().stop(),
                effects.list().len()
            ),
            (stop, paid)
        );
    }
    assert_eq!(chat.messages().len(), 6);
}

#[tokio::test]
async fn an_empty_reply_or_a_leaked_call_is_no_answer() {
    let cases = [
        (" \n", Stop::EmptyReply),
        ("<think>Hm.</think>", Stop::EmptyReply),
        (
            r#"<tool_call>{"name": "pay", "arguments": {"n": 1}}</tool_call>"#,
            Stop::LeakedCall,
        ),
        (
            "```json\n{\"name\": \"pay\", \"parameters\": {\"n\": 1}}\n```",
            Stop::LeakedCall,
        ),
        ("[pay(n=1)]", Stop::LeakedCall),
    ];
    for (text, stop) in cases {
        let client = (0..5)
            .fold(script(), |client, _| client.text(text))
            .text("Done.");
        let effects = Effects::default();
        let agent = clerk(client, &effects).build().unwrap();
        let outcome = agent.run("Pay.").await.unwrap();
        assert_eq!((outcome.stop(), outcome.steps()), (stop, 4), "{text}");
        assert_eq!(
            agent.resume(outcome.conversation()).await.unwrap().text(),
            "Done."
        );
        assert!(effects.list().is_empty());
    }
}

#[tokio::test]
async fn an_answer_that_only_resembles_a_call_finishes() {
    for text in [
        r#"{"name": "Ada", "arguments": 3}"#,
        "Use pay(n=1) for that.",
        "pay",
    ] {
        let agent = clerk(script().text(text), &Effects::default())
            .build()
            .unwrap();
        assert_eq!(
            agent.run("How?").await.unwrap().stop(),
            Stop::Finished,
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_refusal_or_a_cut_off_answer_is_a_stop_reason() {
    let stop_of = async |reply: Reply| {
        Agent::builder(script().reply(reply))
            .build()
            .unwrap()
            .run("Go.")
            .await
            .unwrap()
            .stop()
    };
    assert_eq!(
        stop_of(says("No.").with_finish(Finish::Refusal)).await,
        Stop::Refused
    );
    assert_eq!(
        stop_of(calls([("pay", n(1))]).with_finish(Finish::ContentFilter)).await,
        Stop::Refused
    );
    assert_eq!(
        stop_of(says("Once upon").with_finish(Finish::Length)).await,
        Stop::CutOff
    );
}

#[tokio::test]
async fn a_call_that_was_cut_off_never_runs_whatever_the_finish_reason() {
    for (arguments, finish) in [
        (r#"{"n": 12"#, Finish::Complete),
        (r#"{"n": 1,"#, Finish::Length),
        ("", Finish::Length),
    ] {
        let reply = Reply::new(Message::assistant("").with_call(Call::new("a", "pay", arguments)));
        let client = script().reply(reply.with_finish(finish)).text("Sorry.");
        let effects = Effects::default();
        clerk(client.clone(), &effects)
            .build()
            .unwrap()
            .run("Pay.")
            .await
            .unwrap();
        assert_has(
            &client.requests()[1].last_text(),
            &["[ERROR] not run", "smaller pieces"],
        );
        assert!(effects.list().is_empty());
    }
}
