//! Reading Responses replies.

use fellow::{Api, ErrorKind, Finish, Usage};
use serde_json::{Value, json};

use crate::{
    server::{Script, Server},
    wire::{DONE, call_item, calls, events, listen, message_item, read},
};

fn done(index: usize, item: Value) -> Value {
    json!({"type": "response.output_item.done", "output_index": index, "item": item})
}

fn completed(response: Value) -> Value {
    json!({"type": "response.completed", "response": response})
}

#[tokio::test]
async fn a_stream_and_a_whole_reply_give_the_same() {
    let summary = json!([{"type": "summary_text", "text": "Hm."}]);
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": summary});
    let items = [
        reasoning,
        message_item("Hello"),
        call_item("a"),
        call_item("b"),
    ];
    let usage = json!({
        "input_tokens": 9,
        "output_tokens": 4,
        "input_tokens_details": {"cached_tokens": 2},
        "output_tokens_details": {"reasoning_tokens": 1},
    });
    let whole = json!({"status": "completed", "error": null, "output": items, "usage": usage});
    let deltas = [
        json!({"type": "response.reasoning_summary_text.delta", "delta": "Hm."}),
        json!({"type": "response.output_text.delta", "delta": "Hel"}),
        json!({"type": "response.some_future_event"}),
        json!({"type": "response.output_text.delta", "delta": "lo"}),
    ];
    let finished = [0, 1, 3, 2].map(|index| done(index, items[index].clone()));
    let end = completed(json!({"output": [], "usage": usage}));
    let stream = events(deltas.into_iter().chain(finished).chain([end]));

    for body in [whole.to_string(), events([completed(whole)]), stream] {
        let server = Server::start([Script::ok(body)]).await;
        let (reply, heard) = listen(&server.builder().api(Api::Responses).build().unwrap()).await;
        let reply = reply.unwrap();
        assert_eq!(reply.message().text(), "Hello");
        assert_eq!((&*heard.text, &*heard.reasoning), ("Hello", "Hm."));
        assert_eq!(calls(&reply), [["a", "look", "{}"], ["b", "look", "{}"]]);
        assert_eq!(
            reply.usage(),
            Usage::new(9, 4)
                .with_cached_tokens(2)
                .with_reasoning_tokens(1)
        );
        assert_eq!(server.last().target, "/v1/responses");
    }
}

#[tokio::test]
async fn an_incomplete_reply_keeps_its_text_and_says_why() {
    for (reason, finish) in [
        ("max_output_tokens", Finish::Length),
        ("content_filter", Finish::ContentFilter),
    ] {
        let body = events([
            json!({"type": "response.output_text.delta", "delta": "Once"}),
            json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}}),
        ]);
        let reply = read(Api::Responses, Script::ok(body)).await.unwrap();
        assert_eq!((&*reply.message().text(), reply.finish()), ("Once", finish));
    }
}

#[tokio::test]
async fn a_stream_that_fails_or_stops_short_is_an_error() {
    let report = json!({"code": "server_error", "message": "Oops."});
    let failed = json!({"type": "response.failed", "response": {"error": report}});
    let limited = json!({"type": "error", "code": "rate_limit_exceeded", "message": "Slow."});
    let lost = json!({"type": "response.output_item.added", "item": call_item("b")});
    for (tail, kind, words) in [
        (events([failed]), ErrorKind::Server, "Oops."),
        (
            events([json!({"type": "response.failed"})]),
            ErrorKind::Server,
            "failed",
        ),
        (events([limited]), ErrorKind::RateLimit, "Slow."),
        (
            events([lost, completed(json!({}))]),
            ErrorKind::BadReply,
            "never finished",
        ),
        (
            events([json!({"choices": []})]),
            ErrorKind::BadReply,
            "no type",
        ),
        (String::new(), ErrorKind::Network, "ended"),
        (DONE.to_owned(), ErrorKind::Network, "ended"),
    ] {
        let body = events([done(0, message_item("So"))]) + &tail;
        let error = read(Api::Responses, Script::ok(body)).await.unwrap_err();
        assert!(
            error.kind() == kind && error.message().contains(words),
            "{error:?}"
        );
    }
}
