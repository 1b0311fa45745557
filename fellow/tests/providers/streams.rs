//! What the streams of all protocols have in common.

use fellow::{__read_body, ErrorKind, Request};
use serde_json::json;

use crate::{
    protocol::{
        Chat, Generate, Messages, PROTOCOLS, Protocol, Responses, candidate, message_stream,
    },
    server::{Script, Server},
    wire::{DONE, calls, deltas, events, listen},
};

/// Stand-ins for the halves of 😀, which no Rust string can hold apart.
fn with_halves(stream: String) -> Script {
    Script::ok(
        stream
            .replace("<first>", r"\ud83d")
            .replace("<second>", r"\uDE00"),
    )
}

/// A stream with one call of `write`, whose arguments come in these pieces where they can.
fn call_stream(protocol: Protocol, pieces: &[&str]) -> String {
    let whole = pieces.concat();
    let pieces = pieces.iter();
    match protocol {
        Chat => {
            let opening = json!({"index": 0, "id": "a", "function": {"name": "write"}});
            let pieces = pieces.map(|piece| json!({"index": 0, "function": {"arguments": piece}}));
            deltas(
                [opening]
                    .into_iter()
                    .chain(pieces)
                    .map(|call| json!({"tool_calls": [call]})),
            ) + DONE
        }
        Responses => {
            let item = |text: &str| json!({"type": "function_call", "call_id": "a", "name": "write", "arguments": text});
            let opening =
                json!({"type": "response.output_item.added", "output_index": 1, "item": item("")});
            let pieces = pieces.map(|piece| json!({"type": "response.function_call_arguments.delta", "output_index": 1, "delta": piece}));
            let end = json!({"type": "response.completed", "response": {"output": [item(&whole)]}});
            events([opening].into_iter().chain(pieces).chain([end]))
        }
        Messages => {
            let pieces =
                pieces.map(|piece| json!({"type": "input_json_delta", "partial_json": piece}));
            message_stream(
                [(
                    json!({"type": "tool_use", "id": "a", "name": "write", "input": {}}),
                    pieces.collect(),
                )],
                "tool_use",
            )
        }
        Generate => {
            let arguments: serde_json::Value = serde_json::from_str(&whole).unwrap();
            events([candidate(
                json!([{"functionCall": {"id": "a", "name": "write", "args": arguments}}]),
                "STOP",
            )])
        }
    }
}

#[tokio::test]
async fn a_calls_arguments_are_heard_as_they_arrive() {
    let pieces = [r#"{"text":"#, r#""one "#, r#"two"}"#];
    for protocol in PROTOCOLS {
        let server = Server::start([Script::ok(call_stream(protocol, &pieces))]).await;
        let (reply, mut heard) = listen(&protocol.client(&server)).await;
        assert_eq!(calls(&reply.unwrap()), [["a", "write", &pieces.concat()]]);
        let (name, mut heard) = heard.calls.remove(0);
        heard.retain(|piece| !piece.is_empty());
        let expected = if protocol == Generate {
            vec![pieces.concat()]
        } else {
            pieces.map(String::from).into()
        };
        assert_eq!((&*name, heard), ("write", expected));
    }
}

#[tokio::test]
async fn the_halves_of_a_character_are_joined() {
    for protocol in PROTOCOLS {
        let stream = protocol.stream_of(&["a<first>", "<second><first>", "", "<second> \\ud83d"]);
        let server = Server::start([with_halves(stream)]).await;
        let (reply, heard) = listen(&protocol.client(&server)).await;
        assert_eq!(reply.unwrap().message().text(), "a😀😀 \\ud83d");
        assert_eq!(heard.text, "a😀😀 \\ud83d");
    }
    for protocol in [Chat, Responses, Messages] {
        let stream = call_stream(protocol, &[r#"{"text":"<first>"#, r#"<second>"}"#]);
        assert_eq!(
            calls(&protocol.read(with_halves(stream)).await.unwrap())[0][2],
            r#"{"text":"😀"}"#
        );
    }
    let both = |text| json!({"reasoning": text, "reasoning_content": text});
    let server = Server::start([with_halves(
        deltas([both("<first>"), both("<second>")]) + DONE,
    )])
    .await;
    assert_eq!(listen(&Chat.client(&server)).await.1.reasoning, "😀");
}

#[tokio::test]
async fn unknown_fields_and_events_are_ignored() {
    let noise = "x-trace: 1\n\nevent: heartbeat\ndata: alive\n\nevent: status\ndata: {\"message\":\"up\"}\n\n";
    for protocol in PROTOCOLS {
        let stream = protocol
            .stream_of(&["a", "b"])
            .replace("\n\n", &format!("\nx-trace: 2\n\n{noise}"));
        let reply = protocol
            .read(Script::ok(format!("{noise}{stream}")))
            .await
            .unwrap();
        assert_eq!(reply.message().text(), "ab", "{protocol:?}");
    }
    let named = Chat
        .stream_of(&["a"])
        .replace("data:", "event: chunk\ndata:");
    assert_eq!(
        Chat.read(Script::ok(named)).await.unwrap().message().text(),
        "a"
    );
}

#[tokio::test]
async fn garbled_data_of_a_known_event_is_an_error() {
    for protocol in PROTOCOLS {
        let stream = protocol
            .stream_of(&["a", "<garbled>"])
            .replace("<garbled>", "\"");
        assert_eq!(
            protocol.read(Script::ok(stream)).await.unwrap_err().kind(),
            ErrorKind::BadReply
        );
    }
}

fn read(protocol: Protocol, pieces: &[&[u8]]) -> Option<fellow::Reply> {
    __read_body(
        &format!("{protocol:?}").to_lowercase(),
        pieces,
        Request::new(&[]),
    )
}

#[test]
fn a_stream_that_is_cut_before_its_end_gives_no_reply() {
    for protocol in [Responses, Messages, Generate] {
        let stream = protocol.stream_of(&["é", "b"]);
        let stream = stream.trim_end().as_bytes();
        for end in 0..=stream.len() {
            assert_eq!(
                read(protocol, &[&stream[..end]]).is_some(),
                end == stream.len(),
                "{protocol:?} at {end}"
            );
        }
    }
}

#[test]
fn the_outcome_does_not_depend_on_where_garbled_bytes_are_split() {
    let mut random = fastrand::Rng::with_seed(7);
    for protocol in PROTOCOLS {
        for sound in [
            protocol.stream_of(&["Grüß", "\\"]),
            call_stream(protocol, &["{", "}"]),
        ] {
            assert!(read(protocol, &[sound.as_bytes()]).is_some());
            for _ in 0..500 {
                let mut bytes = sound.as_bytes().to_vec();
                bytes[random.usize(..sound.len())] = bytes[random.usize(..sound.len())];
                let pieces: Vec<_> = bytes.chunks(random.usize(1..40)).collect();
                assert_eq!(
                    read(protocol, &pieces),
                    read(protocol, &[&bytes]),
                    "{}",
                    bytes.escape_ascii()
                );
            }
        }
    }
}
