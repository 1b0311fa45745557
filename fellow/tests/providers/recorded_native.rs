//! Recorded replies in Anthropic's and Gemini's protocols.

use std::collections::HashMap;

use fellow::{Call, ErrorKind, Finish, Message, Reply, Request};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    protocol::{Generate, Messages, Protocol, turn_with},
    rules::{self, list},
    server::{Script, Server},
    spec::{Spec, recordings},
    wire::{Heard, listen},
};

const KNOWN_CASES: usize = 259;
const SPLITS: usize = 3;
/// Anthropic's SDK salvages a part of this call. Fellow keeps what was written, and runs nothing.
const CUT_CALL: &str = "constructed-messages-cut-call-stream";

#[derive(Deserialize)]
struct Case {
    id: String,
    provider: String,
    api: String,
    stream: bool,
    status: u16,
    headers: HashMap<String, String>,
    body: String,
    expect: Value,
}

impl Case {
    fn protocol(&self) -> Protocol {
        if self.api == "messages" {
            Messages
        } else {
            Generate
        }
    }

    fn script(&self) -> Script {
        let headers = self.headers.clone().into_iter().collect();
        Script {
            headers,
            ..Script::new(self.status, &self.body)
        }
    }

    /// The part of `expect` that a reply shows.
    fn expected_reply(&self) -> Value {
        let mut expected = self.expect.clone();
        let fields = expected.as_object_mut().unwrap();
        fields.retain(|key, _| key != "signatures" && key != "raw_finish");
        for unreported in fields.values_mut().filter(|value| value.is_null()) {
            *unreported = 0.into();
        }
        if self.id == CUT_CALL {
            expected["tool_calls"][0]["arguments"] = r#"{"path": "a.txt", "text": "Fir"#.into();
        }
        expected
    }
}

fn cases() -> Vec<Case> {
    let cases: Vec<Case> = recordings("wire-native");
    assert!(cases.len() >= KNOWN_CASES, "only {} cases", cases.len());
    cases
}

fn as_expectation(reply: &Reply, heard: &Heard) -> Value {
    let calls = reply.message().calls().iter().map(|call| {
        let raw = call.raw_arguments();
        let id = if call.id().is_empty() { None } else { Some(call.id()) };
        json!({"id": id, "name": call.name(), "arguments": serde_json::from_str(raw).unwrap_or(json!(raw))})
    });
    let usage = reply.usage();
    json!({
        "text": reply.message().text(),
        "reasoning": heard.reasoning,
        "finish": match reply.finish() {
            Finish::Length | Finish::WindowFull => "length",
            Finish::ContentFilter => "content_filter",
            Finish::Paused => "pause",
            Finish::BadCall => "bad_call",
            Finish::Complete if calls.len() > 0 => "tool_calls",
            Finish::Complete => "stop",
            _ => "another",
        },
        "tool_calls": calls.collect::<Value>(),
        "input_tokens": usage.input_tokens(),
        "output_tokens": usage.output_tokens(),
        "cached_tokens": usage.cached_tokens(),
        "cache_write_tokens": usage.cache_write_tokens(),
        "reasoning_tokens": usage.reasoning_tokens(),
    })
}

fn expected_kind(case: &Case) -> ErrorKind {
    match case.expect["kind"].as_str().unwrap() {
        "authentication_error" => ErrorKind::Authentication,
        "rate_limit_error" | "RESOURCE_EXHAUSTED" => ErrorKind::RateLimit,
        "overloaded_error" | "UNAVAILABLE" => ErrorKind::Server,
        _ if case.body.contains("API_KEY_INVALID") => ErrorKind::Authentication,
        _ => ErrorKind::BadRequest,
    }
}

#[tokio::test]
#[ignore = "needs the recorded traffic"]
async fn every_case_gives_what_is_expected() {
    let mut random = fastrand::Rng::with_seed(3);
    for case in cases() {
        let server = Server::start([(); SPLITS].map(|()| case.script().split(&mut random))).await;
        let client = case.protocol().client(&server);
        for _ in 0..SPLITS {
            let (result, heard) = listen(&client).await;
            if let Some(words) = case.expect["error"].as_str() {
                let error = result.expect_err(&case.id);
                assert!(error.message().starts_with(words), "{}: {error:?}", case.id);
                assert_eq!(error.kind(), expected_kind(&case), "{}", case.id);
                assert!(case.status == 200 || error.status() == Some(case.status));
                assert_eq!(
                    error.message().contains("is not available"),
                    case.status == 404,
                    "{}",
                    case.id
                );
                continue;
            }
            let reply = result.expect(&case.id);
            assert_eq!(
                as_expectation(&reply, &heard),
                case.expected_reply(),
                "{}",
                case.id
            );
            assert_eq!(heard.text, reply.message().text(), "{}", case.id);
            let streamed = heard.calls.iter().map(|(_, pieces)| pieces.concat());
            assert!(
                streamed.eq(reply.message().calls().iter().map(Call::raw_arguments)),
                "{}",
                case.id
            );
            if reply.finish() != Finish::Complete {
                assert_eq!(reply.finish_reason(), case.expect["raw_finish"].as_str());
            }
        }
    }
}

/// The blocks or parts of a whole reply that are neither text nor a call.
fn servers_own(pieces: &[Value]) -> Vec<&Value> {
    let is_plain = |piece: &Value| {
        piece.get("text").is_some()
            || piece.get("functionCall").is_some()
            || piece["type"] == "tool_use"
    };
    pieces.iter().filter(|piece| !is_plain(piece)).collect()
}

#[tokio::test]
#[ignore = "needs the recorded traffic"]
async fn every_reply_is_sent_back_unchanged_and_within_the_spec() {
    let [anthropic, gemini, vertex] =
        ["anthropic-beta", "gemini", "vertex"].map(|name| Spec::named("wire-native", name));
    for case in cases()
        .iter()
        .filter(|case| case.expect.get("error").is_none())
    {
        let server = Server::start([case.script()]).await;
        let client = case.protocol().client(&server);
        let reply = listen(&client).await.0.unwrap();
        let mut messages = turn_with(&reply);
        messages.push(Message::user("And now?"));
        client.complete(Request::new(&messages)).await.unwrap();

        let body = server.last().body;
        rules::check(case.protocol(), &body);
        let whole = serde_json::from_str(&case.body).unwrap_or(Value::Null);
        let (came, went) = if case.protocol() == Messages {
            // The schema of a request lacks this key, which the server itself writes.
            let known = body.to_string().replace(r#""abort_reason":null,"#, "");
            anthropic.check(&serde_json::from_str(&known).unwrap(), &case.id);
            (
                list(&whole["content"]),
                list(&body["messages"][1]["content"]),
            )
        } else {
            if case.provider == "vertex" {
                &vertex
            } else {
                &gemini
            }
            .check(&body, &case.id);
            (
                list(&whole["candidates"][0]["content"]["parts"]),
                list(&body["contents"][1]["parts"]),
            )
        };
        if !case.stream {
            assert_eq!(servers_own(went), servers_own(came), "{}", case.id);
        }
        let signatures = went
            .iter()
            .filter_map(|piece| piece.get("signature").or(piece.get("thoughtSignature")));
        let own: Vec<_> = signatures
            .filter(|signature| **signature != crate::gemini::NO_SIGNATURE)
            .collect();
        assert_eq!(json!(own), case.expect["signatures"], "{}", case.id);
    }
}
