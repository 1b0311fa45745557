//! What the words of an error mean.

use std::time::Duration;

use fellow::{Error, ErrorKind, Message, RefusedInput, Request};
use serde_json::{Value, json};

use crate::{
    protocol::{Chat, PROTOCOLS, Responses, claude, gemini, image},
    server::{Script, Server},
    wire::{events, listen},
};

fn report(code: &str, words: &str) -> Value {
    json!({"error": {"type": "invalid_request_error", "code": code, "message": words}})
}

async fn error(status: u16, code: &str, words: &str) -> Error {
    Chat.read(Script::new(status, report(code, words)))
        .await
        .unwrap_err()
}

#[tokio::test]
async fn an_overflow_is_known_by_its_meaning() {
    for (status, words) in [
        (400, "Prompt too long"),
        (400, "too many tokens in request, max allowed is 8192"),
        (
            400,
            "The request has 9000 tokens. At most 8192 are allowed.",
        ),
        (422, "token count 9000 is over the limit"),
        (400, "Requested 9000 tokens, but the maximum is 8192"),
        (400, "prompt is too long: 213462 tokens > 200000 maximum"),
        (400, "Range of input length should be [1, 129024]"),
        (
            400,
            "prompt token count of 140000 exceeds the limit of 128000",
        ),
        (400, "Your request exceeded model token limit: 262144"),
        (
            400,
            "The input (140000 tokens) is longer than the model's context length (131072 tokens).",
        ),
        (
            400,
            "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
        ),
        (
            400,
            "input length and `max_tokens` exceed context limit: 198000 + 32000 > 200000",
        ),
        (400, "Input is too long for requested model."),
        (
            400,
            "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        ),
        (
            400,
            "Input tokens exceed the configured limit of 272000 tokens.",
        ),
        (400, "invalid params, context window exceeds limit"),
        (400, "Prompt exceeds max length"),
        (
            400,
            "too many tokens: the total number in the prompt cannot be above 4081",
        ),
        (
            400,
            "Total tokens of image and text exceed max message tokens.",
        ),
        (
            400,
            "The number of tokens to keep from the initial prompt is greater than the context length.",
        ),
        (
            422,
            "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.",
        ),
        (
            500,
            "the request exceeds the available context size, try increasing it",
        ),
        (
            429,
            "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 36055. The input or output tokens must be reduced. See https://platform.openai.com/account/rate-limits.",
        ),
        (
            413,
            "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000",
        ),
    ] {
        let error = error(status, "", words).await;
        assert_eq!(
            (error.kind(), error.is_retryable()),
            (ErrorKind::ContextOverflow, false),
            "{words}"
        );
    }
}

#[tokio::test]
async fn a_throttle_or_another_limit_is_no_overflow() {
    use ErrorKind::{BadRequest, RateLimit};
    for (status, words, kind) in [
        (
            400,
            "ThrottlingException: Too many tokens, please wait before trying again.",
            RateLimit,
        ),
        (
            400,
            "Tokens per minute limit exceeded - too many tokens processed.",
            RateLimit,
        ),
        (
            429,
            "Rate limit reached on tokens per min (TPM): Limit 30000, Used 25000, Requested 9000.",
            RateLimit,
        ),
        (
            429,
            "This request would exceed your rate limit of 30,000 input tokens per minute. Reduce the prompt length.",
            RateLimit,
        ),
        (
            429,
            "Request too large for model `m` on output tokens per minute (OTPM): Limit 1000, Requested 2048",
            BadRequest,
        ),
        (
            400,
            "max_tokens: 99999 > 64000, which is the maximum allowed number of output tokens",
            BadRequest,
        ),
        (400, "Limit of 1000 tokens a day reached", RateLimit),
        (400, "Too many tokens per hour", RateLimit),
        (400, "Unexpected token at most positions", BadRequest),
        (400, "logit_bias takes at most 300 tokens", BadRequest),
        (
            400,
            "`max_tokens` exceeds the limit of 8192 tokens",
            BadRequest,
        ),
        (
            400,
            "Invalid 'messages[2].tool_calls[0].id': string too long. Expected a string with maximum length 40.",
            BadRequest,
        ),
        (
            400,
            "Invalid 'tools': array too long. Expected an array with maximum length 128.",
            BadRequest,
        ),
    ] {
        assert_eq!(error(status, "", words).await.kind(), kind, "{words}");
    }
}

#[tokio::test]
async fn a_wait_in_the_body_is_obeyed_unless_a_header_gives_one() {
    let in_details = json!({"error": {"message": "Slow.", "details": [{}, {"retryDelay": "2s"}]}});
    for (body, millis) in [
        (report("", "Please try again in 2.5s. Visit"), Some(2500)),
        (report("", "Please try again in 1m2.5s."), Some(62_500)),
        (report("", "Please try again in 250ms."), Some(250)),
        (report("", "Please retry after 20 seconds."), Some(20_000)),
        (report("", "Please retry in 26.5s."), Some(26_500)),
        (report("", "Try again in a while, or in 2 regions."), None),
        (json!([in_details]), Some(2000)),
        (in_details.clone(), Some(2000)),
    ] {
        let error = Chat.read(Script::new(429, &body)).await.unwrap_err();
        assert_eq!(
            error.retry_after(),
            millis.map(Duration::from_millis),
            "{body}"
        );
    }
    let error = Chat
        .read(Script::new(429, in_details).header("retry-after", "7"))
        .await
        .unwrap_err();
    assert_eq!(error.retry_after(), Some(Duration::from_secs(7)));
}

#[tokio::test]
async fn a_throttle_that_is_worded_as_a_quota_is_retried() {
    let words =
        "You exceeded your current quota, please check your plan and billing details. See: ";
    for (link, kind) in [
        (
            "https://help.aliyun.com/zh/model-studio/error-code#token-limit",
            ErrorKind::RateLimit,
        ),
        (
            "https://platform.openai.com/docs/guides/error-codes/api-errors.",
            ErrorKind::Quota,
        ),
    ] {
        let error = error(429, "insufficient_quota", &format!("{words}{link}")).await;
        assert_eq!(
            (error.kind(), error.is_retryable()),
            (kind, kind == ErrorKind::RateLimit)
        );
    }
    for (quota, kind) in [
        ("RequestsPerMinutePerProject", ErrorKind::RateLimit),
        ("RequestsPerDayPerProject", ErrorKind::Quota),
    ] {
        let body =
            json!({"error": {"message": words, "details": [{"violations": [{"quotaId": quota}]}]}});
        assert_eq!(
            Chat.read(Script::new(429, body)).await.unwrap_err().kind(),
            kind
        );
    }
}

#[tokio::test]
async fn no_such_model_names_the_model_and_where_to_set_another() {
    for (status, body) in [
        (
            404,
            report(
                "model_not_found",
                "The model `x` does not exist or you do not have access to it.",
            ),
        ),
        (
            404,
            report("", "The model `x` has been deprecated, learn more here"),
        ),
        (
            404,
            report(
                "DeploymentNotFound",
                "The API deployment for this resource does not exist.",
            ),
        ),
        (
            404,
            json!({"error": "model \"x\" not found, try pulling it first"}),
        ),
        (
            404,
            json!({"type": "error", "error": {"type": "not_found_error", "message": "model: x"}}),
        ),
        (
            404,
            report("", "models/x is not found for API version v1beta"),
        ),
        (
            404,
            report("", "This model models/x is no longer available."),
        ),
        (400, report("", "Invalid model: x")),
        (400, report("", "x is not a valid model ID")),
    ] {
        for protocol in PROTOCOLS {
            let server = Server::start([Script::new(status, &body)]).await;
            let client = protocol.client(&server);
            let error = listen(&client).await.0.unwrap_err();
            let advice = format!(
                "the model `{}` is not available: name another in the call of `builder`",
                client.model()
            );
            assert!(error.message().contains(&advice), "{error:?}");
        }
    }
    let words = "`temperature` is deprecated for this model.";
    assert_eq!(error(400, "", words).await.message(), words);
}

#[tokio::test]
async fn refused_input_is_named_only_if_the_request_has_it() {
    use RefusedInput::{Media, Prompt, Reasoning};
    let plain = [Message::user("hello")];
    let full = [
        Message::user("hello").with_image(image()),
        Message::assistant("hi").with_opaque("elsewhere", json!([])),
        Message::user("And?"),
    ];
    for (status, code, words, refused) in [
        (
            400,
            "",
            "The image data you provided does not represent a valid image.",
            Some(Media),
        ),
        (
            400,
            "",
            "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum",
            Some(Media),
        ),
        (
            400,
            "",
            "messages[0]: unknown variant `image_url`, expected `text`",
            Some(Media),
        ),
        (
            400,
            "",
            "messages[0]: unknown variant `file`, expected `text`",
            Some(Media),
        ),
        (
            400,
            "",
            "The file type you uploaded is not supported. Please try again with a pdf",
            Some(Media),
        ),
        (400, "", "The document has no pages.", Some(Media)),
        (
            404,
            "",
            "No endpoints found that support image input",
            Some(Media),
        ),
        (
            500,
            "",
            "image input is not supported - hint: you may need to provide the mmproj",
            Some(Media),
        ),
        (
            400,
            "content_filter",
            "The response was filtered.",
            Some(Prompt),
        ),
        (
            400,
            "invalid_prompt",
            "Invalid prompt: your prompt was flagged as potentially violating our usage policy.",
            Some(Prompt),
        ),
        (400, "", "Content Exists Risk", Some(Prompt)),
        (
            403,
            "",
            "m requires moderation on OpenRouter. Your input was flagged for \"violence\".",
            Some(Prompt),
        ),
        (
            400,
            "invalid_encrypted_content",
            "It could not be verified.",
            Some(Reasoning),
        ),
        (
            400,
            "",
            "messages.1.content.0: Invalid `signature` in `thinking` block",
            Some(Reasoning),
        ),
        (400, "", "Corrupted thought signature.", Some(Reasoning)),
        (
            400,
            "",
            "Invalid schema for function 'view_image': 'x' is not valid.",
            None,
        ),
        (400, "", "Bad temperature. See the documentation.", None),
        (429, "", "Too many images per minute.", None),
        (503, "", "The image service is down.", None),
    ] {
        let server = Server::start([
            Script::new(status, report(code, words)).header("x-should-retry", "true")
        ])
        .await;
        let client = Chat.client(&server);
        let error = client.complete(Request::new(&full)).await.unwrap_err();
        assert_eq!(
            (error.refused_input(), error.is_retryable()),
            (refused, refused.is_none()),
            "{words}"
        );
        let error = client.complete(Request::new(&plain)).await.unwrap_err();
        assert_eq!(
            error.refused_input(),
            refused.filter(|input| *input == Prompt),
            "{words}"
        );
    }
}

#[tokio::test]
async fn a_filter_inside_a_stream_is_never_retried() {
    for protocol in PROTOCOLS {
        let stream = events([json!({"error": {"code": "content_filter", "message": "No."}})]);
        let error = protocol.read(Script::ok(stream)).await.unwrap_err();
        assert_eq!(
            (error.refused_input(), error.is_retryable()),
            (Some(RefusedInput::Prompt), false)
        );
    }
}

#[tokio::test]
async fn the_keys_of_anthropic_and_gemini_are_hidden_too() {
    let server = Server::start([Script::new(400, report("", "Got hush-key."))]).await;
    let claude = claude(&server).api_key("hush-key");
    let gemini = gemini(&server).api_key("hush-key");
    let mut shown = format!("{claude:?} {gemini:?}");
    let claude = claude.build().unwrap();
    let gemini = gemini.build().unwrap();
    shown += &format!(
        "{claude:?} {gemini:?} {:?} {:?}",
        listen(&claude).await.0,
        listen(&gemini).await.0
    );
    assert!(
        !shown.contains("hush") && shown.matches("Got [hidden].").count() == 2,
        "{shown}"
    );
}

#[tokio::test]
async fn a_cap_on_spending_is_a_quota() {
    let details = json!({"error_code": "enforced_spend_limit_reached"});
    for report in [
        json!({"type": "rate_limit_error", "message": "No more.", "details": details}),
        json!({"code": "organization_usage_limit_exceeded", "message": "No more."}),
    ] {
        let error = Chat.read(Script::new(429, json!({"error": report}))).await;
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Quota, "{report}");
    }
}

#[tokio::test]
async fn a_policy_stop_is_final_however_it_arrives() {
    let filtered = error(400, "", "Output blocked by content filtering policy").await;
    assert_eq!(
        (filtered.kind(), filtered.refused_input()),
        (ErrorKind::SafetyPolicy, None)
    );
    for code in [
        "misalignment_policy_violation",
        "bio_policy",
        "cyber_policy",
    ] {
        let body = report(code, "Stopped: too many tokens were sent to an image host.");
        let failed = json!({"type": "response.failed", "response": body});
        let event = json!({"type": "error", "code": code, "message": "Stopped."});
        for script in [
            Script::new(403, &body),
            Script::new(400, &body),
            Script::new(500, &body).header("x-should-retry", "true"),
            Script::ok(&body),
            Script::ok(events([failed])),
            Script::ok(events([event])),
        ] {
            let error = Responses.read(script).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::SafetyPolicy, "{error:?}");
            assert!(!error.is_retryable());
        }
    }
}

#[tokio::test]
async fn an_error_has_the_providers_id_of_the_request() {
    let mut body = report("", "No.");
    for protocol in PROTOCOLS {
        for script in [
            Script::new(400, &body).header("x-request-id", "req_1"),
            Script::new(529, &body).header("request-id", "req_1"),
            Script::ok(events([body.clone()])).header("x-amzn-requestid", "req_1"),
        ] {
            let error = protocol.read(script).await.unwrap_err();
            assert_eq!(error.request_id(), Some("req_1"), "{protocol:?}");
            assert!(error.to_string().contains("req_1"));
        }
    }
    body["request_id"] = "req_2".into();
    let error = Chat.read(Script::new(400, body)).await.unwrap_err();
    assert_eq!(error.request_id(), Some("req_2"));
}
