//! Gemini's `generateContent` protocol.

use fellow::{
    Call, Client, ErrorKind, Finish, Gemini, GeminiBuilder, Message, ReasoningEffort, RefusedInput,
    Request, ToolChoice, Usage,
};
use serde_json::{Value, json};

use crate::{
    protocol::{GEMINI, Generate, candidate, gemini, turn_with},
    requests::conversation,
    rules,
    server::{Received, Script, Server},
    wire::{calls, events, listen, look},
};

pub(crate) const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";
const VERTEX: &str = "/projects/p/locations/global/publishers/google";

async fn sent(
    model: &str,
    path: &str,
    settings: impl FnOnce(GeminiBuilder) -> GeminiBuilder,
    request: Request<'_>,
) -> Received {
    let server = Server::start([Generate.says("hi")]).await;
    let builder = Gemini::builder(model)
        .base_url(format!("{}{path}", server.url))
        .api_key("key");
    settings(builder)
        .build()
        .unwrap()
        .complete(request)
        .await
        .unwrap();
    server.last()
}

fn chunk(parts: Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}}]})
}

#[tokio::test]
async fn a_request_has_the_results_in_one_turn_and_in_the_order_of_their_calls() {
    let mut messages = conversation();
    messages[4] = messages[4].clone().into_error();
    messages.swap(3, 4);
    messages.push(Message::user("And now?"));
    let image = json!({"inlineData": {"mimeType": "image/png", "data": "AQI="}});
    let expected = json!({
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "What?"}, image]},
            {"role": "model", "parts": [
                {"text": "Looking."},
                {"functionCall": {"id": "a", "name": "look", "args": {}}, "thoughtSignature": NO_SIGNATURE},
                {"functionCall": {"id": "b", "name": "look", "args": {}}},
            ]},
            {"role": "user", "parts": [
                {"functionResponse": {"id": "a", "name": "look", "response": {"output": "Here."}, "parts": [image]}},
                {"functionResponse": {"id": "b", "name": "look", "response": {"error": "[no output]"}}},
            ]},
            {"role": "user", "parts": [{"text": "And now?"}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "look", "description": "Looks.", "parametersJsonSchema": look().parameters()}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["look"]}},
        "generationConfig": {
            "temperature": 0.5,
            "maxOutputTokens": 99,
            "topK": 3,
            "thinkingConfig": {"thinkingLevel": "LOW"},
        },
    });
    let settings = |builder: GeminiBuilder| {
        builder
            .temperature(0.5)
            .max_reply_tokens(99)
            .reasoning_effort(ReasoningEffort::Low)
            .tool_choice(ToolChoice::Command("look".into()))
            .body_field(
                "generationConfig",
                json!({"topK": 3, "thinkingConfig": {"includeThoughts": null}}),
            )
    };
    let request = sent(
        GEMINI,
        "",
        settings,
        Request::new(&messages).with_commands(&[look()]),
    )
    .await;
    assert_eq!(request.body, expected);
    assert_eq!(
        request.target,
        format!("/v1beta/models/{GEMINI}:streamGenerateContent?alt=sse")
    );
    assert_eq!(request.headers["x-goog-api-key"], "key");
}

#[tokio::test]
async fn an_older_model_thinks_on_a_budget_and_sees_media_after_the_results() {
    let settings =
        |builder: GeminiBuilder| builder.stream(false).reasoning_effort(ReasoningEffort::Low);
    let request = sent(
        "models/gemini-2.5-flash",
        "/v1beta",
        settings,
        Request::new(&conversation()),
    )
    .await;
    assert_eq!(
        request.target,
        "/v1beta/models/gemini-2.5-flash:generateContent"
    );
    let body = request.body;
    assert_eq!(
        body["generationConfig"]["thinkingConfig"],
        json!({"thinkingBudget": 1024, "includeThoughts": true})
    );
    assert_eq!(
        body["contents"][2]["parts"][0]["functionResponse"].get("parts"),
        None
    );
    assert_eq!(
        body["contents"][3]["parts"][1]["inlineData"]["data"],
        "AQI="
    );
    assert!(!body.to_string().contains("thoughtSignature"));
}

#[tokio::test]
async fn vertex_takes_a_bearer_token_and_its_v1_takes_no_ids() {
    let messages = conversation();
    let commands = [look()];
    let request = Request::new(&messages).with_commands(&commands);
    let search = |builder: GeminiBuilder| builder.server_tool(json!({"googleSearch": {}}));
    let token = |builder| {
        search(builder).api_key_with(|| async { Ok::<_, String>("ya29.token".to_owned()) })
    };
    for (version, id) in [("/v1", Value::Null), ("/v1beta1", json!("a"))] {
        let request = sent(GEMINI, &format!("{version}{VERTEX}"), token, request).await;
        assert_eq!(
            request.target,
            format!("{version}{VERTEX}/models/{GEMINI}:streamGenerateContent?alt=sse")
        );
        assert_eq!(request.headers["authorization"], "Bearer ya29.token");
        assert_eq!(
            request.body["contents"][1]["parts"][1]["functionCall"]["id"],
            id
        );
        assert_eq!(request.body.get("toolConfig"), None);
        rules::check(Generate, &request.body);
    }
    let body = sent(GEMINI, "", search, request).await.body;
    assert_eq!(body["tools"][1], json!({"googleSearch": {}}));
    assert_eq!(
        body["toolConfig"],
        json!({"includeServerSideToolInvocations": true})
    );
}

#[tokio::test]
async fn an_api_key_from_a_callback_is_no_bearer_token() {
    let key = |builder: GeminiBuilder| {
        builder.api_key_with(|| async { Ok::<_, String>("AIzaKey".to_owned()) })
    };
    let headers = sent(GEMINI, "", key, Request::new(&[Message::user("hello")]))
        .await
        .headers;
    assert_eq!(
        (&*headers["x-goog-api-key"], headers.get("authorization")),
        ("AIzaKey", None)
    );
}

#[tokio::test]
async fn each_signature_goes_back_on_its_part() {
    let code =
        json!({"executableCode": {"language": "PYTHON", "code": "1"}, "thoughtSignature": "one"});
    let call = json!({"functionCall": {"id": "a", "name": "look", "args": {"n": 1}}, "thoughtSignature": "three"});
    let stream = events([
        chunk(json!([{"text": "Hm.", "thought": true}])),
        candidate(json!([code]), "STOP"),
        chunk(json!([{"text": "Voi"}])),
        chunk(json!([{"text": "là."}, {"text": "", "thoughtSignature": "two"}])),
        candidate(
            json!([call, {"functionCall": {"id": "b", "name": "look"}}]),
            "STOP",
        ),
    ]);
    let server = Server::start([Script::ok(stream.replace('\n', "\r\n"))]).await;
    let client = gemini(&server).build().unwrap();
    let (reply, heard) = listen(&client).await;
    let reply = reply.unwrap();
    assert_eq!((&*heard.text, &*heard.reasoning), ("Voilà.", "Hm."));
    assert_eq!(
        calls(&reply),
        [["a", "look", r#"{"n":1}"#], ["b", "look", "{}"]]
    );

    client
        .complete(Request::new(&turn_with(&reply)))
        .await
        .unwrap();
    let second = json!({"functionCall": {"id": "b", "name": "look", "args": {}}});
    let expected =
        json!([code, {"text": "Voilà."}, {"text": "", "thoughtSignature": "two"}, call, second]);
    assert_eq!(server.last().body["contents"][1]["parts"], expected);
}

#[tokio::test]
async fn usage_counts_thoughts_as_output() {
    let mut whole = candidate(json!([]), "STOP");
    whole["usageMetadata"] = json!({
        "promptTokenCount": 30,
        "toolUsePromptTokenCount": 5,
        "cachedContentTokenCount": 20,
        "candidatesTokenCount": 12,
        "thoughtsTokenCount": 62,
    });
    let expected = Usage::new(35, 74)
        .with_cached_tokens(20)
        .with_reasoning_tokens(62);
    assert_eq!(
        Generate
            .read(Script::ok(json!([whole])))
            .await
            .unwrap()
            .usage(),
        expected
    );
}

#[tokio::test]
async fn a_blocked_prompt_is_refused_input() {
    let blocked = json!({"promptFeedback": {"blockReason": "OTHER"}});
    for body in [blocked.to_string(), events([blocked])] {
        let reply = Generate.read(Script::ok(body)).await.unwrap();
        assert_eq!(
            (reply.finish(), reply.refused_input()),
            (Finish::ContentFilter, Some(RefusedInput::Prompt))
        );
    }
}

#[tokio::test]
async fn a_call_in_pieces_is_never_taken_for_a_whole_one() {
    let parts = json!([{"functionCall": {"name": "pay", "willContinue": true}}]);
    let error = Generate
        .read(Script::ok(events([candidate(parts, "STOP")])))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
}

#[tokio::test]
async fn calls_without_ids_are_answered_by_name() {
    let said = Message::assistant("")
        .with_call(Call::new("", "one", "{}"))
        .with_call(Call::new("", "two", "{}"));
    let messages = [
        Message::user("hello"),
        said,
        Message::result("", "1"),
        Message::result("", "2"),
    ];
    let body = Generate.sent(Request::new(&messages)).await;
    assert_eq!(
        body["contents"][2]["parts"][1],
        json!({"functionResponse": {"name": "two", "response": {"output": "2"}}})
    );
}
