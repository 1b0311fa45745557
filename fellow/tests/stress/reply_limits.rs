//! Replies over HTTP under and far over 64 MB, and with very many calls. The figures include the
//! server, which makes each body as it is read.

use std::{convert::Infallible, iter};

use axum::{
    Router,
    body::{Body, Bytes},
    http::StatusCode,
};
use fellow::{Agent, Command, Error, ErrorKind, OpenAi, Outcome, Registry, Role, Stop};
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::{capped::capped, fixtures::*};

const ENDLESS: usize = usize::MAX;
const END: &str = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n";

/// One step against a server that sends `head`, then `piece` so many times, then `tail`.
async fn step(status: u16, [head, piece, tail]: [&str; 3], times: usize) -> Result<Outcome, Error> {
    let [head, piece, tail] = [head, piece, tail].map(|text| Bytes::from(text.to_owned()));
    let respond = move || async move {
        let pieces = iter::once(head)
            .chain(iter::repeat_n(piece, times))
            .chain([tail]);
        let body = Body::from_stream(stream::iter(pieces).map(Ok::<_, Infallible>));
        (StatusCode::from_u16(status).unwrap(), body)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(respond)).into_future());

    let client = OpenAi::builder("model").base_url(url).api_key("").build()?;
    let command = |name| Command::from_schema(name, "Acts.", json!({}), |_, _| async {});
    let commands = Registry::from_iter([command("look").read_only(), command("pay")]);
    Agent::builder(client)
        .commands(commands)
        .max_retries(0)
        .max_steps(1)
        .max_calls_per_reply(usize::MAX)
        .build()?
        .run("Go.")
        .await
}

fn delta(delta: serde_json::Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))
}

async fn assert_too_large(body: [&str; 3]) {
    let error = step(200, body, ENDLESS).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadReply);
    assert_has(error.message(), "larger than 67108864 bytes");
}

/// A reply with so many thousand calls, all under one id, of which each must get `result`.
async fn assert_all_answered(name: &str, thousands: usize, result: &str) {
    let function = json!({"name": name, "arguments": "{}"});
    let call =
        json!({"id": "call_000000000000000000000000", "function": function}).to_string() + ",";
    let body = [
        r#"{"choices":[{"message":{"tool_calls":["#,
        &call.repeat(1000),
        "{}]}}]}",
    ];
    let outcome = step(200, body, thousands).await.unwrap();
    assert_eq!(outcome.stop(), Stop::StepLimit);
    let messages = outcome.conversation().messages();
    let results = messages
        .iter()
        .filter(|message| message.role() == Role::Tool);
    assert_eq!(
        results.filter(|got| got.text().starts_with(result)).count(),
        thousands * 1000
    );
}

capped! {
    async fn an_endless_document_is_refused(200 MB, 20 s) {
        assert_too_large(["{", &" ".repeat(1 << 16), ""]).await;
    }

    async fn an_endless_error_is_cut_short(50 MB, 10 s) {
        let error = step(500, ["{", &" ".repeat(1 << 16), ""], ENDLESS).await.unwrap_err();
        assert_eq!((error.kind(), error.status()), (ErrorKind::Server, Some(500)));
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn an_endless_line_is_refused(300 MB, 60 s) {
        assert_too_large(["data: ", &"x".repeat(1 << 10), ""]).await;
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn an_endless_stream_is_refused(300 MB, 60 s) {
        assert_too_large(["", &delta(json!({"content": "x".repeat(4000)})), ""]).await;
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn a_text_of_63_mb_in_one_event(400 MB, 60 s) {
        let tail = format!("\"}}}}]}}\n\n{END}");
        let body = [r#"data: {"choices":[{"delta":{"content":""#, &"x".repeat(1 << 10), &tail];
        assert_eq!(step(200, body, 63 << 10).await.unwrap().text().len(), 63 * MB);
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn one_and_a_half_million_deltas(50 MB, 120 s) {
        let piece = delta(json!({"content": "x"})).repeat(1000);
        assert_eq!(step(200, ["", &piece, END], 1390).await.unwrap().text().len(), 1_390_000);
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn streamed_arguments_of_60_mb_are_refused(300 MB, 60 s) {
        let function = json!({"name": "pay", "arguments": "[".repeat(1 << 16)});
        let piece = delta(json!({"tool_calls": [{"index": 0, "id": "a", "function": function}]}));
        let outcome = step(200, ["", &piece, END], 60 << 4).await.unwrap();
        assert_has(&outcome.conversation().messages()[2].text(), "larger than 8 MB");
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn a_document_of_two_million_empty_choices(100 MB, 60 s) {
        let body = [r#"{"choices":["#, &"{},".repeat(1000), "{}]}"];
        assert_eq!(step(200, body, 2000).await.unwrap_err().kind(), ErrorKind::BadReply);
    }

    async fn a_megabyte_of_nested_lists_is_refused(100 MB, 30 s) {
        let lists = format!("{}{},", "[".repeat(60), "]".repeat(60));
        let head = r#"{"choices":[{"delta":{"reasoning_details":[{"data":["#;
        let tail = "0]}]}}]}";
        for (status, head, tail, kind) in [
            (200, head.to_owned(), tail.to_owned(), ErrorKind::BadReply),
            (200, format!("data: {head}"), format!("{tail}\n\n{END}"), ErrorKind::BadReply),
            (400, head.to_owned(), tail.to_owned(), ErrorKind::BadRequest),
        ] {
            let error = step(status, [&head, &lists, &tail], 8500).await.unwrap_err();
            assert_eq!(error.kind(), kind);
        }
    }

    async fn ten_thousand_calls(100 MB, 30 s) {
        assert_all_answered("look", 10, "[OK]").await;
        assert_all_answered("pay", 10, "[OK]").await;
        assert_all_answered("play", 10, "[ERROR] unknown command").await;
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn a_quarter_of_a_million_read_only_calls(700 MB, 120 s) {
        assert_all_answered("look", 250, "[OK]").await;
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn a_quarter_of_a_million_calls_with_side_effects(700 MB, 120 s) {
        assert_all_answered("pay", 250, "[OK]").await;
    }
}
