//! Typed errors, limits and timeouts.

use std::time::Duration;

use fellow::{Api, ErrorKind::*, OpenAi};
use serde_json::json;

use crate::{
    server::{self, Ending, Script},
    wire::{DONE, ask, call_item, deltas, events, read},
};

#[tokio::test]
async fn statuses_and_words_decide_the_kind() {
    for (status, code, words, kind, retryable) in [
        (401, "", "Who?", Authentication, false),
        (
            400,
            "",
            "Incorrect API key provided.",
            Authentication,
            false,
        ),
        (
            429,
            "",
            "Reduce the length of the messages, or wait.",
            RateLimit,
            true,
        ),
        (429, "insufficient_quota", "Pay.", Quota, false),
        (429, "project_spend_limit_exceeded", "Pay.", Quota, false),
        (402, "", "Pay.", Quota, false),
        (
            400,
            "context_length_exceeded",
            "Long.",
            ContextOverflow,
            false,
        ),
        (
            400,
            "",
            "This model's maximum context length is 8 tokens.",
            ContextOverflow,
            false,
        ),
        (400, "tool_use_failed", "Bad call.", BadRequest, true),
        (404, "", "No such page.", BadRequest, false),
        (408, "", "Slow.", Timeout, true),
        (409, "", "Locked.", BadRequest, true),
        (503, "", "Down.", Server, true),
    ] {
        let body = json!({"error": {"message": words, "code": code}});
        let error = read(Api::Chat, Script::new(status, body))
            .await
            .unwrap_err();
        let got = (
            error.status(),
            error.message(),
            error.kind(),
            error.is_retryable(),
        );
        assert_eq!(got, (Some(status), words, kind, retryable));
    }
}

#[tokio::test]
async fn the_providers_words_are_found_in_any_shape() {
    let routed = json!({"error": {"message": "Upstream", "metadata": {"raw": "No."}}});
    for (body, words) in [
        (json!({"error": "No."}).to_string(), "No."),
        (
            json!({"message": "No.", "error": "Bad Request"}).to_string(),
            "No.",
        ),
        (json!({"detail": "No."}).to_string(), "No."),
        (
            json!([{"error": {"message": "No.", "code": 400}}]).to_string(),
            "No.",
        ),
        (routed.to_string(), "Upstream: No."),
        ("<h1>No.</h1>\n".to_owned(), "<h1>No.</h1>"),
        ("é".repeat(5000), &("é".repeat(2048) + "…")),
    ] {
        assert_eq!(
            read(Api::Chat, Script::new(400, body))
                .await
                .unwrap_err()
                .message(),
            words
        );
    }
}

#[tokio::test]
async fn headers_say_when_and_whether_to_retry() {
    let limited = |value| Script::new(429, "").header("retry-after", value);
    for (script, wait) in [
        (limited("1.5"), Some(Duration::from_millis(1500))),
        (
            limited("9").header("retry-after-ms", "250"),
            Some(Duration::from_millis(250)),
        ),
        (
            limited("Sun, 06 Nov 1994 08:49:37 GMT"),
            Some(Duration::ZERO),
        ),
        (limited("1e99"), Some(Duration::MAX)),
        (limited("-1"), None),
        (limited("NaN"), None),
    ] {
        assert_eq!(
            read(Api::Chat, script).await.unwrap_err().retry_after(),
            wait
        );
    }
    let later = read(Api::Chat, limited("Fri, 01 Jan 2100 00:00:00 GMT"))
        .await
        .unwrap_err();
    assert!(later.retry_after() > Some(Duration::from_secs(86_400)));
    for (status, should) in [(400, true), (500, false)] {
        let script = Script::new(status, "").header("x-should-retry", &should.to_string());
        assert_eq!(
            read(Api::Chat, script).await.unwrap_err().is_retryable(),
            should
        );
    }
}

#[tokio::test]
async fn a_stream_that_goes_wrong_gives_no_reply() {
    let report = json!({"message": "No.", "code": 429});
    for (tail, ending, kind) in [
        (String::new(), Ending::Clean, Network),
        (String::new(), Ending::Disconnect, Network),
        (format!("data: {{oops\n\n{DONE}"), Ending::Clean, BadReply),
        (
            deltas([json!({"content": 7})]) + DONE,
            Ending::Clean,
            BadReply,
        ),
        (
            events([json!({"error": report})]) + DONE,
            Ending::Clean,
            RateLimit,
        ),
        (
            events([json!({"choices": [{"error": report}]})]) + DONE,
            Ending::Clean,
            RateLimit,
        ),
        (
            events([json!({"object": "error", "message": "No."})]) + DONE,
            Ending::Clean,
            Server,
        ),
        (
            events([json!({"choices": [{"finish_reason": "error"}]})]),
            Ending::Clean,
            Server,
        ),
        (
            format!("event: error\ndata: No.\n\n{DONE}"),
            Ending::Clean,
            Server,
        ),
    ] {
        let script = Script::ok(deltas([json!({"content": "So"})]) + &tail).ending(ending);
        let error = read(Api::Chat, script).await.unwrap_err();
        assert_eq!((error.kind(), error.is_retryable()), (kind, true), "{tail}");
    }
}

#[tokio::test]
async fn a_success_that_is_no_reply_is_unreadable() {
    for api in [Api::Chat, Api::Responses] {
        for body in [
            "<html>Sign in</html>",
            "{}",
            r#"{"choices":[]}"#,
            r#"{"choices":["#,
        ] {
            let error = read(api, Script::ok(body)).await.unwrap_err();
            assert!(
                error.kind() == BadReply && error.message().contains(body),
                "{error:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_stream_cut_anywhere_before_its_end_is_an_error() {
    let call = json!({"index": 0, "id": "a", "function": {"name": "look", "arguments": "{}"}});
    let chat = deltas([json!({"content": "é"}), json!({"tool_calls": [call]})]) + DONE;
    let responses = events([
        json!({"type": "response.output_item.done", "item": call_item("a")}),
        json!({"type": "response.completed"}),
    ]);
    for (api, body) in [(Api::Chat, chat), (Api::Responses, responses)] {
        let body = body.trim_end().as_bytes();
        for end in 0..=body.len() {
            let script = Script {
                pieces: vec![body[..end].to_vec()],
                ..Script::ok("")
            };
            assert_eq!(
                read(api, script).await.is_ok(),
                end == body.len(),
                "{api:?} at {end}"
            );
        }
    }
}

#[tokio::test]
async fn a_reply_past_the_size_limit_is_refused() {
    let body = deltas([json!({"content": "x".repeat(1000)})]) + DONE;
    let server = server::Server::start([Script::ok(&body)]).await;
    ask(server.builder().max_reply_bytes(body.len()))
        .await
        .unwrap();
    let error = ask(server.builder().max_reply_bytes(1000))
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.message()),
        (BadReply, "the reply is larger than 1000 bytes")
    );
}

#[tokio::test]
async fn keep_alives_do_not_put_off_a_timeout() {
    let short = Duration::from_millis(50);
    let never = Duration::MAX;
    for (delta, first, idle, words) in [
        (
            json!({"role": "assistant", "content": ""}),
            short,
            never,
            "no first token within 50ms",
        ),
        (
            json!({"content": "So"}),
            never,
            short,
            "no further token within 50ms",
        ),
    ] {
        let script = Script::ok(deltas([delta])).ending(Ending::KeepAliveForever);
        let server = server::Server::start([script]).await;
        let builder = server
            .builder()
            .first_token_timeout(first)
            .idle_timeout(idle);
        let error = ask(builder).await.unwrap_err();
        assert_eq!((error.kind(), error.message()), (Timeout, words));
    }
}

#[tokio::test]
async fn tokens_put_off_both_timeouts() {
    let piece = deltas([json!({"tool_calls": [{"function": {"arguments": "x"}}]})]);
    let mut pieces = vec![piece.into_bytes(); 120];
    pieces.push(DONE.into());
    let script = Script {
        pieces,
        pause: Duration::from_millis(10),
        ..Script::ok("")
    };
    let server = server::Server::start([script]).await;
    let second = Duration::from_secs(1);
    let reply = ask(server
        .builder()
        .first_token_timeout(second)
        .idle_timeout(second))
    .await;
    assert_eq!(
        reply.unwrap().message().calls()[0].raw_arguments().len(),
        120
    );
}

#[tokio::test]
async fn a_refused_connection_is_a_network_error() {
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", deaf.local_addr().unwrap());
    let builder = OpenAi::builder("model")
        .base_url(format!("{url}/v1?key=hush-hush"))
        .api_key("");
    let error = ask(builder).await.unwrap_err();
    // Some systems let a connection to a port that is only bound time out.
    assert!(matches!(error.kind(), Network | Timeout) && error.is_retryable());
    assert_eq!(error.message(), format!("cannot connect to {url}"));
    assert!(!format!("{error:?}").contains("hush"), "{error:?}");
}
