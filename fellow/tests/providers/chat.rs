//! Reading Chat Completions replies.

use fellow::{Api, Finish, Reply, Usage};
use serde_json::{Value, json};

use crate::{
    server::{Ending, Script, Server},
    wire::{DONE, calls, deltas, events, listen, read, whole_chat},
};

async fn streamed_calls(pieces: Value) -> Reply {
    let pieces = pieces
        .as_array()
        .unwrap()
        .iter()
        .map(|piece| json!({"tool_calls": [piece]}));
    read(Api::Chat, Script::ok(deltas(pieces) + DONE))
        .await
        .unwrap()
}

#[tokio::test]
async fn deltas_arrive_whole_however_the_bytes_are_split() {
    let body = deltas([
        json!({"reasoning": "Hm, ", "reasoning_content": "Hm, "}),
        json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "so."}]}]}),
        json!({"content": "Grüß "}),
        json!({"content": [{"type": "text", "text": "🐋\n"}]}),
    ]) + DONE;
    for (seed, line_end) in (0..12).zip(["\n", "\r\n", "\r"].into_iter().cycle()) {
        let script = Script::ok(format!("\n: hello\n\n{body}").replace('\n', line_end));
        let server = Server::start([script.split(&mut fastrand::Rng::with_seed(seed))]).await;
        let (reply, heard) = listen(&server.builder().build().unwrap()).await;
        assert_eq!(reply.unwrap().message().text(), "Grüß 🐋\n");
        assert_eq!((&*heard.text, &*heard.reasoning), ("Grüß 🐋\n", "Hm, so."));
    }
}

#[tokio::test]
async fn interleaved_pieces_go_to_their_index() {
    let reply = streamed_calls(json!([
        {"index": 7, "id": "a", "function": {"name": "one", "arguments": ""}},
        {"index": 4_000_000_000u32, "id": "b", "function": {"name": "two", "arguments": "{"}},
        {"index": 7, "id": null, "function": {"name": null, "arguments": "{}"}},
        {"index": 4_000_000_000u32, "id": "", "function": {"name": "", "arguments": "}"}},
    ]));
    assert_eq!(
        calls(&reply.await),
        [["a", "one", "{}"], ["b", "two", "{}"]]
    );
}

#[tokio::test]
async fn calls_are_told_apart_without_distinct_indexes_or_ids() {
    for index in [json!(null), json!(0)] {
        for ids in [["a", "b"], ["", ""], ["same", "same"]] {
            let reply = streamed_calls(json!([
                {"index": index, "id": ids[0], "function": {"name": "look", "arguments": "{\"n\":"}},
                {"index": index, "function": {"arguments": "1}"}},
                {"index": index, "id": ids[1], "function": {"name": "look", "arguments": {"n": 2}}},
            ]));
            let expected = [
                [ids[0], "look", r#"{"n":1}"#],
                [ids[1], "look", r#"{"n":2}"#],
            ];
            assert_eq!(calls(&reply.await), expected);
        }
    }
}

#[tokio::test]
async fn a_repeated_name_or_call_is_still_one_call() {
    let piece = |text| json!({"index": 0, "id": "a", "function": {"name": "f", "arguments": text}});
    let whole = r#"{"code":"\"}{"}"#;
    let pieces = json!([
        piece(r#"{"code":"\"}"#),
        piece(r#"{"}"#),
        piece(""),
        piece(whole)
    ]);
    assert_eq!(calls(&streamed_calls(pieces).await), [["a", "f", whole]]);
}

#[tokio::test]
async fn the_older_function_call_is_a_call() {
    let whole = whole_chat(json!({"function_call": {"name": "look", "arguments": "{}"}}));
    let streamed = deltas([
        json!({"function_call": {"name": "look", "arguments": "{"}}),
        json!({"function_call": {"arguments": "}"}}),
    ]);
    for script in [whole, Script::ok(streamed + DONE)] {
        assert_eq!(
            calls(&read(Api::Chat, script).await.unwrap()),
            [["", "look", "{}"]]
        );
    }
}

#[tokio::test]
async fn the_finish_is_the_gravest_reason_given() {
    for (choice, finish) in [
        (
            json!({"delta": {}, "finish_reason": "length"}),
            Finish::Length,
        ),
        (
            json!({"finish_reason": "tool_calls", "native_finish_reason": "length"}),
            Finish::Length,
        ),
        (json!({"delta": {"refusal": "No."}}), Finish::Refusal),
        (
            json!({"delta": {"refusal": "No."}, "finish_reason": "content_filter"}),
            Finish::ContentFilter,
        ),
        (
            json!({"delta": {"refusal": ""}, "finish_reason": ""}),
            Finish::Complete,
        ),
    ] {
        let stop = json!({"delta": {}, "finish_reason": "stop"});
        let body = events([choice, stop].map(|choice| json!({"choices": [choice]})));
        assert_eq!(
            read(Api::Chat, Script::ok(body)).await.unwrap().finish(),
            finish
        );
    }
}

#[tokio::test]
async fn usage_is_the_last_report_even_without_a_closing_blank_line() {
    let last = json!({
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 8},
        "completion_tokens_details": {"reasoning_tokens": 3},
    });
    let body = events([
        json!({"choices": [{"finish_reason": "stop"}], "usage": {"completion_tokens": 1}}),
        json!({"choices": [], "usage": last}),
    ]);
    let usage = read(Api::Chat, Script::ok(body.trim_end()))
        .await
        .unwrap()
        .usage();
    assert_eq!(
        usage,
        Usage::new(10, 5)
            .with_cached_tokens(8)
            .with_reasoning_tokens(3)
    );
}

#[tokio::test]
async fn what_happens_after_the_last_event_does_not_matter() {
    for ending in [Ending::Disconnect, Ending::KeepAliveForever] {
        let script = Script::ok(deltas([json!({"content": "hi"})]) + DONE).ending(ending);
        assert_eq!(
            read(Api::Chat, script).await.unwrap().message().text(),
            "hi"
        );
    }
}

#[tokio::test]
async fn the_connection_is_used_again() {
    let server = Server::start([Script::ok(deltas([json!({"content": "hi"})]) + DONE)]).await;
    let client = server.builder().build().unwrap();
    for _ in 0..5 {
        listen(&client).await.0.unwrap();
    }
    assert_eq!(server.last().connection, 0);
}
