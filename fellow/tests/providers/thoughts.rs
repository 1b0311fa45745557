//! Reasoning that comes in tags, or that is hidden while it lasts.

use std::time::Duration;

use fellow::{Client, ErrorKind, Request};
use serde_json::json;

use crate::{
    protocol::{Chat, Messages, PROTOCOLS, Protocol, Responses, claude, turn_with},
    server::{Script, Server},
    wire::{events, listen},
};

#[tokio::test]
async fn a_leading_block_of_thought_is_reasoning_however_it_is_split() {
    for (written, reasoning, text) in [
        (
            "<think>Our margin is 40%.</think>Hello.",
            "Our margin is 40%.",
            "Hello.",
        ),
        (
            "\n<think>a < b, é</th</think>\n\nHi </think> <think>",
            "a < b, é</th",
            "Hi </think> <think>",
        ),
        ("<think>Cut off </thi", "Cut off </thi", ""),
        ("<think></think>", "", ""),
        ("Use <think>tags</think>.", "", "Use <think>tags</think>."),
        (" <thin ice>", "", " <thin ice>"),
        (" <thi", "", " <thi"),
    ] {
        let letters: Vec<_> = written.split_inclusive(|_| true).collect();
        for protocol in PROTOCOLS {
            for pieces in [&[written][..], &letters] {
                let server = Server::start([Script::ok(protocol.stream_of(pieces))]).await;
                let (reply, heard) = listen(&protocol.client(&server)).await;
                assert_eq!(reply.unwrap().message().text(), text, "{protocol:?}");
                assert_eq!((&*heard.reasoning, &*heard.text), (reasoning, text));
            }
        }
    }
}

#[tokio::test]
async fn a_block_of_thought_goes_back_only_to_the_model_that_wrote_it() {
    let written = "<think>Hm.</think>\n\nHello.";
    let server = Server::start([Chat.says(written)]).await;
    let client = Chat.client(&server);
    let turn = turn_with(&listen(&client).await.0.unwrap());
    client.complete(Request::new(&turn)).await.unwrap();
    assert_eq!(server.last().body["messages"][1]["content"], written);
    let elsewhere = Chat.sent(Request::new(&turn)).await;
    assert_eq!(elsewhere["messages"][1]["content"], "Hello.");
}

const IDLE: Duration = Duration::from_millis(500);

/// A stream with this start, then only pings for three times `IDLE`, and then an answer.
fn pinging(protocol: Protocol, start: String) -> Script {
    let ping = match protocol {
        Messages => "event: ping\ndata: {\"type\": \"ping\"}\n\n".to_owned(),
        _ => events([json!({"type": "keepalive"})]),
    };
    let pieces = [
        vec![start],
        vec![ping; 75],
        vec![protocol.stream_of(&["hi"])],
    ]
    .concat();
    Script {
        pieces: pieces.into_iter().map(String::into_bytes).collect(),
        pause: IDLE / 25,
        ..Script::ok("")
    }
}

fn open_thought() -> String {
    let block = json!({"type": "thinking", "thinking": "", "signature": ""});
    events([json!({"type": "content_block_start", "index": 0, "content_block": block})])
}

#[tokio::test]
async fn pings_count_while_claude_has_a_block_open() {
    let closed = open_thought() + &events([json!({"type": "content_block_stop", "index": 0})]);
    let scripts = [open_thought(), closed].map(|start| pinging(Messages, start));
    let server = Server::start(scripts).await;
    let client = claude(&server).idle_timeout(IDLE).build().unwrap();
    assert_eq!(listen(&client).await.1.text, "hi");
    assert_eq!(
        listen(&client).await.0.unwrap_err().kind(),
        ErrorKind::Timeout
    );
}

#[tokio::test]
async fn pings_count_while_gpt_has_an_item_open() {
    let start = events([
        json!({"type": "response.reasoning_summary_text.delta", "delta": "Hm."}),
        json!({"type": "response.output_item.added", "item": {"type": "reasoning"}}),
    ]);
    let server = Server::start([pinging(Responses, start)]).await;
    let client = server
        .builder()
        .api(fellow::Api::Responses)
        .idle_timeout(IDLE);
    assert_eq!(listen(&client.build().unwrap()).await.1.text, "hi");
}

#[tokio::test]
async fn pings_count_only_up_to_the_limit_on_thinking() {
    let server = Server::start([pinging(Messages, open_thought())]).await;
    let client = claude(&server)
        .idle_timeout(IDLE)
        .thinking_timeout(IDLE * 2);
    let error = listen(&client.build().unwrap()).await.0.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
}
