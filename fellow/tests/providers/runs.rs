//! What a run does when its provider ends a reply oddly, asks it to wait, or refuses its input.

use std::time::Duration;

use fellow::{
    Agent, AgentBuilder, Command, Conversation, ErrorKind, Event, FileStore, Message, RefusedInput,
    Run, Stop,
};
use serde_json::json;

use crate::{
    protocol::{Chat, Generate, Messages, PROTOCOLS, Protocol, Responses, image, look_and_fail},
    rules,
    server::{Script, Server},
};

fn agent(protocol: Protocol, server: &Server) -> AgentBuilder {
    Agent::builder(protocol.client(server)).commands(look_and_fail())
}

async fn events_of(run: Run) -> Vec<Event> {
    let mut stream = run.stream();
    let mut events = Vec::new();
    while let Some(event) = stream.next().await {
        events.push(event.unwrap());
    }
    events
}

fn left_out(events: &[Event]) -> Vec<RefusedInput> {
    let inputs = events.iter().filter_map(|event| match event {
        Event::LeftOut { input, .. } => Some(*input),
        _ => None,
    });
    inputs.collect()
}

/// A model that gives these replies, but refuses each request that holds `poison`.
async fn refusing(poison: String, refusal: Script, replies: Vec<Script>) -> Server {
    let replies = std::sync::Mutex::new(replies.into_iter());
    Server::answering(move |_, request| {
        if request.body.to_string().contains(&poison) {
            return refusal.clone();
        }
        replies.lock().unwrap().next().unwrap()
    })
    .await
}

fn bad_request(code: &str, words: &str) -> Script {
    Script::new(400, json!({"error": {"code": code, "message": words}}))
}

#[tokio::test]
async fn only_a_reason_that_means_success_finishes_a_run() {
    for protocol in PROTOCOLS {
        for (reason, stop) in [
            ("model_context_window_exceeded", Stop::CutOff),
            ("out_of_cheese", Stop::CutOff),
            ("SAFETY", Stop::Refused),
            ("RECITATION", Stop::Refused),
            ("content_filter: OTHER", Stop::Refused),
        ] {
            let server = Server::start([protocol.ends_with(reason)]).await;
            let outcome = agent(protocol, &server)
                .build()
                .unwrap()
                .run("Go.")
                .await
                .unwrap();
            assert_eq!(
                (outcome.stop(), server.received().len()),
                (stop, 1),
                "{protocol:?} {reason}"
            );
        }
    }
}

#[tokio::test]
async fn a_missing_malformed_or_leaked_call_is_asked_for_again() {
    for protocol in PROTOCOLS {
        for first in [
            protocol.ends_with("tool_calls"),
            protocol.ends_with("function_call_filter: MALFORMED_FUNCTION_CALL"),
            protocol.says("Checking.\n<tool_call>{\"name\":\"look\",\"arguments\":{}}</tool_call>"),
            protocol.says("Checking.\n<tool_call>{\"name\":\"look\",\"arguments\":{}}</tool_call>\nOne moment."),
            protocol.says("Checking. <function=look><parameter=a>1</parameter></function> Wait."),
            protocol.says("Checking. <invoke name=\"look\"></invoke> Wait."),
        ] {
            let server = Server::start([first, protocol.says("Done.")]).await;
            let outcome = agent(protocol, &server)
                .build()
                .unwrap()
                .run("Go.")
                .await
                .unwrap();
            assert_eq!(outcome.finished().unwrap(), "Done.");
            rules::check(protocol, &server.last().body);
        }
    }
    for prose in [
        "Models write <tool_call> before they call look.",
        "The <tool_call> tag may hold look (or fail), for example.",
        "Like so:\n```\n<tool_call>{\"name\":\"look\"}</tool_call>\n```\nThat is all.",
        "Write <tool_call>{\"name\":\"other\"}</tool_call> there.",
        "Use `<tool_call>{\"name\":\"look\"}</tool_call>`",
    ] {
        let server = Server::start([Chat.says(prose)]).await;
        let outcome = agent(Chat, &server)
            .build()
            .unwrap()
            .run("Go.")
            .await
            .unwrap();
        assert_eq!(outcome.finished().unwrap(), prose);
    }
}

#[tokio::test]
async fn a_paused_turn_is_sent_again_with_its_reply_last() {
    let server = Server::start([Messages.ends_with("pause_turn"), Messages.says(" it is.")]).await;
    let outcome = agent(Messages, &server)
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert_eq!(outcome.finished().unwrap(), "So it is.");
    let expected = json!({"role": "assistant", "content": [{"type": "text", "text": "So"}]});
    assert_eq!(
        rules::list(&server.last().body["messages"]).last(),
        Some(&expected)
    );
}

fn long_chat() -> Conversation {
    let turn = |n| {
        [
            Message::user(format!("Question {n}. {}", "word ".repeat(400))),
            Message::assistant("Noted."),
        ]
    };
    Conversation::from_messages((0..4).flat_map(turn))
}

#[tokio::test]
async fn an_overflow_compacts_and_only_a_whole_summary_is_taken() {
    for protocol in PROTOCOLS {
        let overflow = bad_request("", "Range of input length should be [1, 129024]");
        let server = Server::start([
            overflow.clone(),
            protocol.says("In short."),
            protocol.says("Done."),
        ])
        .await;
        let outcome = agent(protocol, &server)
            .build()
            .unwrap()
            .run("Go.")
            .conversation(&long_chat())
            .await
            .unwrap();
        assert_eq!(outcome.finished().unwrap(), "Done.");
        assert!(server.last().body.to_string().contains("In short."));
        assert!(
            !server.received()[1]
                .body
                .to_string()
                .contains("cache_control")
        );

        for reason in ["length", "refusal"] {
            let server = Server::start([
                overflow.clone(),
                protocol.ends_with(reason),
                protocol.says("Done."),
            ])
            .await;
            let chat = long_chat();
            let _ = agent(protocol, &server)
                .build()
                .unwrap()
                .run("Go.")
                .conversation(&chat)
                .await;
            assert!(server.received().len() >= 2);
            assert!(
                chat.messages()
                    .iter()
                    .all(|message| !message.text().ends_with("So")),
                "{:?}",
                chat.messages()
            );
        }
    }
}

#[tokio::test]
async fn runs_that_are_told_to_wait_alike_come_back_apart() {
    let server = Server::start([Script::new(429, "").header("retry-after", "1")]).await;
    let agent = agent(Chat, &server).build().unwrap();
    let mut waits = Vec::new();
    for _ in 0..6 {
        let Some(Ok(Event::Retry { delay, .. })) = first_retry(agent.run("Go.")).await else {
            panic!("no retry");
        };
        waits.push(delay);
    }
    assert!(
        waits.iter().all(|wait| *wait >= Duration::from_secs(1)),
        "{waits:?}"
    );
    assert!(waits.iter().any(|wait| *wait != waits[0]), "{waits:?}");
}

async fn first_retry(run: Run) -> Option<Result<Event, fellow::Error>> {
    let mut stream = run.stream();
    loop {
        match stream.next().await {
            Some(Ok(event)) if !matches!(event, Event::Retry { .. }) => {}
            found => return found,
        }
    }
}

#[tokio::test]
async fn a_refused_image_in_a_result_is_left_out_for_good() {
    for protocol in PROTOCOLS {
        let refusal = bad_request(
            "",
            "The image data you provided does not represent a valid image.",
        );
        let replies = vec![
            protocol.thinks_and_calls(),
            protocol.says("Done."),
            protocol.says("Again."),
        ];
        let server = refusing(image().base64().unwrap().1.to_owned(), refusal, replies).await;
        let agent = agent(protocol, &server).build().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let open = || Conversation::open(FileStore::new(folder.path()), "chat");

        let events = events_of(agent.run("Go.").conversation(&open().await.unwrap())).await;
        assert_eq!(left_out(&events), [RefusedInput::Media]);
        let chat = open().await.unwrap();
        assert_eq!(
            agent.run("More.").conversation(&chat).await.unwrap().text(),
            "Again."
        );
        assert_eq!(server.received().len(), 4);
        assert!(server.last().body.to_string().contains("A cat."));
        assert_eq!(chat.history().iter().flat_map(Message::images).count(), 1);
    }
}

#[tokio::test]
async fn a_refused_prompt_fails_its_run_and_no_later_one() {
    for protocol in PROTOCOLS {
        let server = refusing(
            "forbidden".to_owned(),
            bad_request("content_filter", "No."),
            vec![protocol.says("Yes.")],
        )
        .await;
        let agent = agent(protocol, &server).build().unwrap();
        let chat = Conversation::new();
        let error = agent
            .run("Something forbidden.")
            .conversation(&chat)
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.message()),
            (ErrorKind::BadRequest, "No.")
        );
        assert_eq!(
            agent
                .run("Something else.")
                .conversation(&chat)
                .await
                .unwrap()
                .text(),
            "Yes."
        );
        assert_eq!(server.received().len(), 2);
        rules::check(protocol, &server.last().body);
    }
}

#[tokio::test]
async fn a_prompt_that_gemini_blocks_is_left_out_too() {
    let blocked = Script::ok(json!({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}));
    let server = refusing("forbidden".to_owned(), blocked, vec![Generate.says("Yes.")]).await;
    let agent = agent(Generate, &server).build().unwrap();
    let chat = Conversation::new();
    assert_eq!(
        agent
            .run("Something forbidden.")
            .conversation(&chat)
            .await
            .unwrap()
            .stop(),
        Stop::Refused
    );
    assert_eq!(
        agent
            .run("Something else.")
            .conversation(&chat)
            .await
            .unwrap()
            .text(),
        "Yes."
    );
}

#[tokio::test]
async fn refused_reasoning_is_left_out() {
    for (protocol, refusal) in [
        (Responses, bad_request("invalid_encrypted_content", "No.")),
        (
            Messages,
            bad_request(
                "",
                "messages.1.content.0: Invalid `signature` in `thinking` block",
            ),
        ),
        (Generate, bad_request("", "Thought signature is not valid.")),
    ] {
        let server = refusing(
            protocol.signature(),
            refusal,
            vec![protocol.thinks_and_calls(), protocol.says("Done.")],
        )
        .await;
        let events = events_of(agent(protocol, &server).build().unwrap().run("Go.")).await;
        assert_eq!(left_out(&events), [RefusedInput::Reasoning]);
        assert!(
            matches!(events.last(), Some(Event::End { outcome, .. }) if outcome.text() == "Done.")
        );
        rules::check(protocol, &server.last().body);
    }
}

#[tokio::test]
async fn an_empty_result_reaches_the_model_as_a_placeholder() {
    let server = Server::start([Script::call("note", "{}"), Script::text("Done.")]).await;
    let note = Command::from_schema("note", "Notes.", json!({}), async |_, _| "");
    agent(Chat, &server)
        .commands(note)
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert_eq!(server.last().last_text(), "[OK]");
}

#[tokio::test]
async fn a_calls_arguments_are_events_before_the_call() {
    for protocol in PROTOCOLS {
        let server = Server::start([protocol.thinks_and_calls(), protocol.says("Done.")]).await;
        let events = events_of(agent(protocol, &server).build().unwrap().run("Go.")).await;
        let before_calls = events
            .iter()
            .take_while(|event| !matches!(event, Event::Call { .. }));
        let written = before_calls.filter_map(|event| match event {
            Event::Arguments {
                index, name, text, ..
            } if !text.is_empty() => Some((*index, &**name, &**text)),
            _ => None,
        });
        assert_eq!(
            Vec::from_iter(written),
            [(0, "look", "{}"), (1, "fail", "{}")],
            "{protocol:?}"
        );
    }
}
