//! Recorded replies in OpenAI's protocols.

use std::collections::HashMap;

use fellow::{Api, Client, ErrorKind, Finish, Message, Reply, Request, ToolChoice};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    protocol::{Chat, Responses},
    requests::{conversation, tuned},
    server::{Script, Server},
    spec::{Spec, recordings},
    wire::{ask, listen, look, read, sent},
};

const KNOWN_CASES: usize = 580;
/// The recordings expect the `completion_tokens` of these, which leave out what Gemini thought.
const TRUE_OUTPUT_TOKENS: [(&str, u64); 2] =
    [("gemini-chat-acd223", 74), ("gemini-chat-affaa4", 34)];
const SPLITS: usize = 3;

#[derive(Deserialize)]
struct Case {
    id: String,
    api: Api,
    request: Value,
    status: u16,
    headers: HashMap<String, String>,
    body: String,
    expect: Value,
}

impl Case {
    fn script(&self) -> Script {
        let headers = self.headers.clone().into_iter().collect();
        Script {
            headers,
            ..Script::new(self.status, &self.body)
        }
    }
}

fn cases() -> Vec<Case> {
    let cases: Vec<Case> = recordings("wire");
    assert!(cases.len() >= KNOWN_CASES, "only {} cases", cases.len());
    cases
}

/// A reply in the form of a case's `expect`.
fn as_expectation(reply: &Reply) -> Value {
    let calls = reply.message().calls().iter().map(|call| {
        let raw = call.raw_arguments();
        json!({"name": call.name(), "arguments": serde_json::from_str(raw).unwrap_or(json!(raw))})
    });
    let finish = match reply.finish() {
        Finish::Length => "length",
        Finish::ContentFilter => "content_filter",
        Finish::Complete if calls.len() > 0 => "tool_calls",
        Finish::Complete | Finish::Refusal => "stop",
        _ => "another",
    };
    json!({
        "text": reply.message().text(),
        "tool_calls": calls.collect::<Value>(),
        "finish": finish,
        "input_tokens": reply.usage().input_tokens(),
        "output_tokens": reply.usage().output_tokens(),
    })
}

#[tokio::test]
#[ignore = "needs the recorded traffic"]
async fn every_case_gives_what_is_expected() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut wrong = Vec::new();
    for mut case in cases() {
        let server = Server::start([(); SPLITS].map(|()| case.script().split(&mut random))).await;
        let client = server
            .builder()
            .api(case.api)
            .stream(case.request["stream"] == true);
        let client = client.build().unwrap();
        for count in ["input_tokens", "output_tokens"] {
            if let Some(unreported @ Value::Null) = case.expect.get_mut(count) {
                *unreported = 0.into();
            }
        }
        if let Some((_, tokens)) = TRUE_OUTPUT_TOKENS.iter().find(|(id, _)| *id == case.id) {
            case.expect["output_tokens"] = (*tokens).into();
        }
        for _ in 0..SPLITS {
            let (result, heard) = listen(&client).await;
            let is_right = match (&result, case.expect["error"].as_str()) {
                (Ok(reply), None) => {
                    as_expectation(reply) == case.expect && heard.text == case.expect["text"]
                }
                (Err(error), Some(words)) => {
                    error.message().starts_with(words)
                        && (case.status == 200 || error.status() == Some(case.status))
                }
                _ => false,
            };
            if !is_right {
                wrong.push(format!("{}: {result:?}, not {}", case.id, case.expect));
            }
        }
    }
    wrong.dedup();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
#[ignore = "needs the recorded traffic"]
async fn real_errors_have_the_right_kind() {
    let cases = cases();
    for (id, kind, retryable) in [
        ("doubleword-chat-0347e4", ErrorKind::Authentication, false),
        ("xai-responses-a194ed", ErrorKind::Authentication, false),
        ("xai-responses-b39708", ErrorKind::BadRequest, false),
        ("llamacpp-chat-455886", ErrorKind::ContextOverflow, false),
        ("openrouter-chat-b163fa", ErrorKind::RateLimit, true),
        ("openrouter-chat-9c47fe", ErrorKind::BadRequest, false),
        ("groq-chat-b254b6", ErrorKind::BadRequest, true),
        ("groq-chat-9a175d", ErrorKind::BadRequest, true),
    ] {
        let case = cases.iter().find(|case| case.id == id).unwrap();
        let error = read(case.api, case.script()).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.is_retryable()),
            (kind, retryable),
            "{id}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the recorded traffic"]
async fn requests_with_every_setting_meet_the_spec() {
    let mut messages = conversation();
    let commands = [look()];
    messages.push(Message::user("And now?"));
    let request = Request::new(&messages).with_commands(&commands);
    let choices = [
        ToolChoice::Auto,
        ToolChoice::Required,
        ToolChoice::Command("look".into()),
    ];
    for (api, protocol) in [(Api::Chat, Chat), (Api::Responses, Responses)] {
        let spec = Spec::of(protocol);
        for (choice, on) in choices
            .iter()
            .flat_map(|choice| [(choice, true), (choice, false)])
        {
            let settings = |b| {
                tuned(b)
                    .api(api)
                    .tool_choice(choice.clone())
                    .stream(on)
                    .strict(on)
            };
            spec.check(&sent(settings, request).await, "settings");
        }
    }
}

#[tokio::test]
#[ignore = "needs the recorded traffic"]
async fn every_recorded_reply_is_sent_back_within_the_spec() {
    let chat = Spec::of(Chat);
    let responses = Spec::of(Responses);
    for case in cases()
        .iter()
        .filter(|case| case.expect.get("error").is_none())
    {
        let server = Server::start([case.script()]).await;
        let builder = server.builder().api(case.api);
        let said = ask(builder.clone()).await.unwrap().message().clone();
        let results = said
            .calls()
            .iter()
            .map(|call| Message::result(call.id(), "done"));
        let messages: Vec<_> = [said.clone()].into_iter().chain(results).collect();
        builder
            .build()
            .unwrap()
            .complete(Request::new(&messages))
            .await
            .unwrap();

        let mut body = server.last().body;
        if case.api == Api::Responses {
            responses.check(&body, &case.id);
            continue;
        }
        // Mistral's own kind of part goes back only to the server that sent it.
        if let Value::Array(parts) = &mut body["messages"][0]["content"] {
            assert!(case.body.contains(r#""thinking""#), "{}", case.id);
            parts[0] = json!({"type": "text", "text": ""});
        }
        chat.check(&body, &case.id);
    }
}
