//! Why a reply ended.

use fellow::{ErrorKind, Finish};
use serde_json::json;

use crate::{
    protocol::{Chat, Generate, Messages, PROTOCOLS, Responses},
    server::Script,
};

#[tokio::test]
async fn a_reason_means_the_same_in_every_protocol() {
    for (reason, finish) in [
        ("max_tokens", Finish::Length),
        ("MAX_TOKENS", Finish::Length),
        ("model_context_window_exceeded", Finish::WindowFull),
        ("model_length", Finish::WindowFull),
        ("SAFETY", Finish::ContentFilter),
        ("RECITATION", Finish::ContentFilter),
        ("PROHIBITED_CONTENT", Finish::ContentFilter),
        ("content_filter: OTHER", Finish::ContentFilter),
        ("guardrail_intervened", Finish::ContentFilter),
        ("refusal", Finish::ContentFilter),
        ("tool_calls", Finish::BadCall),
        ("tool_use", Finish::BadCall),
        (
            "function_call_filter: MALFORMED_FUNCTION_CALL",
            Finish::BadCall,
        ),
        ("UNEXPECTED_TOOL_CALL", Finish::BadCall),
        ("pause_turn", Finish::Paused),
        ("OTHER", Finish::Unknown),
        ("out_of_cheese", Finish::Unknown),
    ] {
        for protocol in PROTOCOLS {
            let reply = protocol.read(protocol.ends_with(reason)).await.unwrap();
            assert_eq!(
                (reply.finish(), reply.finish_reason()),
                (finish, Some(reason)),
                "{protocol:?}"
            );
            assert_eq!(reply.message().text(), "So");
        }
    }
}

#[tokio::test]
async fn the_words_for_success_finish() {
    for reason in [
        "stop",
        "STOP",
        "eos",
        "eos_token",
        "end_turn",
        "stop_sequence",
        "COMPLETE",
    ] {
        for protocol in [Chat, Messages, Generate] {
            let reply = protocol.read(protocol.ends_with(reason)).await.unwrap();
            assert_eq!(
                (reply.finish(), reply.finish_reason()),
                (Finish::Complete, None)
            );
        }
    }
}

#[tokio::test]
async fn a_missing_reason_or_an_unknown_status_is_no_success() {
    for (protocol, body) in [
        (
            Messages,
            json!({"content": [{"type": "text", "text": "So"}]}),
        ),
        (
            Generate,
            json!({"candidates": [{"content": {"parts": [{"text": "So"}]}}]}),
        ),
        (Responses, json!({"status": "pondering", "output": []})),
    ] {
        assert_eq!(
            protocol.read(Script::ok(body)).await.unwrap().finish(),
            Finish::Unknown
        );
    }
}

#[tokio::test]
async fn a_routers_upstream_reason_counts_only_if_it_is_known() {
    for (upstream, finish) in [
        ("SAFETY", Finish::ContentFilter),
        ("all_good", Finish::Complete),
    ] {
        let choice = json!({"message": {"content": "So"}, "finish_reason": "stop", "native_finish_reason": upstream});
        assert_eq!(
            Chat.read(Script::ok(json!({"choices": [choice]})))
                .await
                .unwrap()
                .finish(),
            finish
        );
    }
}

#[tokio::test]
async fn a_success_that_is_no_reply_is_unreadable() {
    for protocol in [Messages, Generate] {
        for body in ["<html>Sign in</html>", "{}", r#"{"choices":[]}"#] {
            let error = protocol.read(Script::ok(body)).await.unwrap_err();
            assert!(
                error.kind() == ErrorKind::BadReply && error.message().contains(body),
                "{error:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_reply_may_have_an_empty_error_and_counts_that_are_floats() {
    for protocol in PROTOCOLS {
        let stream = protocol
            .stream_of(&["hi"])
            .replace(":10", ":10.0")
            .replace(":5", ":5.0");
        let stream = stream.replace("data: {", r#"data: {"error":{},"#);
        let reply = protocol.read(Script::ok(stream)).await.unwrap();
        assert_eq!(reply.usage(), fellow::Usage::new(10, 5), "{protocol:?}");

        let whole = String::from_utf8(protocol.ends_with("stop").pieces.concat()).unwrap();
        let whole = whole.replacen('{', r#"{"error":{},"#, 1);
        let reply = protocol.read(Script::ok(whole)).await.unwrap();
        assert_eq!(reply.message().text(), "So", "{protocol:?}");
    }
}

#[tokio::test]
async fn a_reply_has_the_providers_id_and_name_of_the_model() {
    let names = r#"{"id":"r1","model":"m1","responseId":"r1","modelVersion":"m1","#;
    for protocol in PROTOCOLS {
        let whole = String::from_utf8(protocol.ends_with("stop").pieces.concat()).unwrap();
        let mut stream = protocol.stream_of(&["hi"]);
        for before in ["data: ", r#""response":"#, r#""message":"#] {
            stream = stream.replace(&format!("{before}{{"), &format!("{before}{names}"));
        }
        for body in [whole.replacen('{', names, 1), stream] {
            let reply = protocol.read(Script::ok(body)).await.unwrap();
            let said = (reply.response_id(), reply.response_model());
            assert_eq!(said, (Some("r1"), Some("m1")), "{protocol:?}");
        }
    }
}
