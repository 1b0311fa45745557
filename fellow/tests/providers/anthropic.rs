//! Anthropic's Messages protocol.

use fellow::{
    Agent, Anthropic, AnthropicBuilder, Call, Client, Command, ErrorKind, Finish, Image, Message,
    ReasoningEffort, Request, ToolChoice, Usage,
};
use serde_json::{Value, json};

use crate::{
    protocol::{CLAUDE, Chat, Messages, claude, message, message_stream, turn_with},
    requests::conversation,
    rules,
    server::{Script, Server},
    wire::{calls, listen, look},
};

async fn sent(
    model: &str,
    settings: impl FnOnce(AnthropicBuilder) -> AnthropicBuilder,
    request: Request<'_>,
) -> Value {
    let server = Server::start([Messages.says("hi")]).await;
    let builder = Anthropic::builder(model).base_url(&server.url).api_key("");
    settings(builder)
        .build()
        .unwrap()
        .complete(request)
        .await
        .unwrap();
    rules::check(Messages, &server.last().body);
    server.last().body
}

/// The blocks in which the reply goes back, after it was stored.
async fn sent_back(script: Script) -> Value {
    let server = Server::start([script]).await;
    let client = claude(&server).build().unwrap();
    let reply = listen(&client).await.0.unwrap();
    client
        .complete(Request::new(&turn_with(&reply)))
        .await
        .unwrap();
    rules::check(Messages, &server.last().body);
    server
        .last()
        .body
        .pointer("/messages/1/content")
        .cloned()
        .unwrap_or_default()
}

#[tokio::test]
async fn a_request_has_the_results_of_a_turn_in_one_message() {
    let mut messages = conversation();
    messages[4] = messages[4].clone().into_error();
    messages
        .push(Message::user("And this?").with_image(Image::from_url("https://example.com/a.png")));
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AQI="}});
    let text = |text| json!({"type": "text", "text": text});
    let call = |id| json!({"type": "tool_use", "id": id, "name": "look", "input": {}});
    let expected = json!({
        "model": "claude-sonnet-4-6",
        "max_tokens": 99,
        "stream": false,
        "temperature": 0.5,
        "top_k": 3,
        "system": [text("Be brief.")],
        "tools": [{"name": "look", "description": "Looks.", "input_schema": look().parameters()}],
        "messages": [
            {"role": "user", "content": [text("What?"), image]},
            {"role": "assistant", "content": [text("Looking."), call("a"), call("b")]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": [text("Here."), image]},
                {"type": "tool_result", "tool_use_id": "b", "is_error": true, "content": "[no output]"},
                text("And this?"),
                {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
            ]},
        ],
    });
    let settings = |builder: AnthropicBuilder| {
        builder
            .prompt_cache(false)
            .stream(false)
            .temperature(0.5)
            .max_reply_tokens(99)
            .body_field("top_k", 3)
    };
    assert_eq!(
        sent(
            "claude-sonnet-4-6",
            settings,
            Request::new(&messages).with_commands(&[look()])
        )
        .await,
        expected
    );
}

#[tokio::test]
async fn the_url_may_have_its_version_or_not() {
    let server = Server::start([Messages.says("hi")]).await;
    for (path, target) in [
        ("", "/v1/messages"),
        ("/v1/", "/v1/messages"),
        ("/anthropic", "/anthropic/v1/messages"),
    ] {
        let builder = claude(&server)
            .base_url(format!("{}{path}", server.url))
            .api_key("key");
        listen(&builder.build().unwrap()).await.0.unwrap();
        let request = server.last();
        assert_eq!(request.target, target);
        assert_eq!(request.headers["x-api-key"], "key");
        assert_eq!(request.headers["anthropic-version"], "2023-06-01");
        assert_eq!(request.headers.get("authorization"), None);
    }
}

#[tokio::test]
async fn vertex_has_the_model_in_the_path_and_a_bearer_token() {
    let server = Server::start([Messages.says("hi")]).await;
    let path = "/v1/projects/p/locations/global/publishers/anthropic";
    for (stream, method) in [(true, "streamRawPredict"), (false, "rawPredict")] {
        let builder = claude(&server)
            .base_url(format!("{}{path}", server.url))
            .api_key_with(|| async { Ok::<_, String>("token".to_owned()) });
        listen(&builder.stream(stream).build().unwrap())
            .await
            .0
            .unwrap();
        let request = server.last();
        assert_eq!(request.target, format!("{path}/models/{CLAUDE}:{method}"));
        assert_eq!(request.headers["authorization"], "Bearer token");
        assert_eq!(request.body["anthropic_version"], "vertex-2023-10-16");
        assert_eq!(request.body.get("model"), None);
    }
}

#[tokio::test]
async fn thinking_and_the_servers_blocks_go_back_in_their_places() {
    let result = json!({"type": "web_search_tool_result", "tool_use_id": "s", "content": []});
    let citation = json!({"type": "web_search_result_location", "url": "u", "title": "t", "cited_text": "c", "encrypted_index": "i"});
    let input = |piece| json!({"type": "input_json_delta", "partial_json": piece});
    let thought = |piece| json!({"type": "thinking_delta", "thinking": piece});
    let stream = message_stream(
        [
            (
                json!({"type": "thinking", "thinking": "", "signature": ""}),
                vec![
                    thought("Hm, "),
                    thought("so."),
                    json!({"type": "signature_delta", "signature": "one"}),
                ],
            ),
            (json!({"type": "redacted_thinking", "data": "two"}), vec![]),
            (
                json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}),
                vec![input("{\"query\":"), input("\"q\"}")],
            ),
            (result.clone(), vec![]),
            (
                json!({"type": "text", "text": ""}),
                vec![
                    json!({"type": "citations_delta", "citation": citation}),
                    json!({"type": "text_delta", "text": "Voilà"}),
                ],
            ),
            (json!({"type": "text", "text": "."}), vec![]),
            (
                json!({"type": "tool_use", "id": "a", "name": "look", "input": {}}),
                vec![input("")],
            ),
        ],
        "tool_use",
    );
    let server = Server::start([Script::ok(&stream)]).await;
    let (reply, heard) = listen(&claude(&server).build().unwrap()).await;
    assert_eq!(calls(&reply.unwrap()), [["a", "look", "{}"]]);
    assert_eq!((&*heard.text, &*heard.reasoning), ("Voilà.", "Hm, so."));
    assert_eq!(heard.usage, [Usage::new(10, 1), Usage::new(10, 5)]);

    let expected = json!([
        {"type": "thinking", "thinking": "Hm, so.", "signature": "one"},
        {"type": "redacted_thinking", "data": "two"},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        result,
        {"type": "text", "text": "Voilà", "citations": [citation]},
        {"type": "text", "text": "."},
        {"type": "tool_use", "id": "a", "name": "look", "input": {}},
    ]);
    assert_eq!(sent_back(Script::ok(stream)).await, expected);
}

#[tokio::test]
async fn what_would_be_refused_does_not_go_back() {
    let thought =
        |signature| json!({"type": "thinking", "thinking": "Hm.", "signature": signature});
    for (content, expected) in [
        (json!([]), Value::Null),
        (json!([{"type": "text", "text": " \n"}]), Value::Null),
        (json!([thought("")]), Value::Null),
        (
            json!([thought("one")]),
            json!([thought("one"), {"type": "text", "text": "[no reply]"}]),
        ),
    ] {
        assert_eq!(
            sent_back(Script::ok(message(content, "max_tokens"))).await,
            expected
        );
    }
}

#[tokio::test]
async fn usage_counts_the_cache_as_input() {
    let mut whole = message(json!([]), "end_turn");
    whole["usage"] = json!({
        "input_tokens": 1,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 300,
        "output_tokens": 9,
        "output_tokens_details": {"thinking_tokens": 4},
    });
    let expected = Usage::new(321, 9)
        .with_cached_tokens(20)
        .with_cache_write_tokens(300)
        .with_reasoning_tokens(4);
    assert_eq!(
        Messages.read(Script::ok(whole)).await.unwrap().usage(),
        expected
    );
}

#[tokio::test]
async fn a_call_that_the_limit_cut_does_not_run_though_its_json_is_closed() {
    let call = |id, input| json!({"type": "tool_use", "id": id, "name": "write", "input": input});
    let cut = message(
        json!([
            call("a", json!({"text": "all"})),
            call("b", json!({"path": "a.txt"}))
        ]),
        "max_tokens",
    );
    let server = Server::start([Script::ok(cut), Messages.says("Sorry.")]).await;
    let write = Command::from_schema("write", "Writes.", json!({}), async |_, _| "written");
    let agent = Agent::builder(claude(&server).build().unwrap()).commands(write);
    agent.build().unwrap().run("Write.").await.unwrap();

    let results = server.last().body["messages"][2]["content"].take();
    assert_eq!(results[0]["content"], "written");
    assert!(
        results[1]["content"].as_str().unwrap().contains("cut off"),
        "{results}"
    );
}

#[tokio::test]
async fn each_generation_is_asked_to_think_in_its_own_way() {
    use ReasoningEffort::{High, Low, Max, None as Off};
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    let budget = |tokens| json!({"type": "enabled", "budget_tokens": tokens});
    let prompt = [Message::user("hello")];
    for (model, effort, thinking, sent_effort) in [
        ("claude-sonnet-5-5", High, adaptive.clone(), json!("high")),
        (
            "claude-sonnet-5-5",
            Off,
            json!({"type": "between_tools"}),
            Value::Null,
        ),
        ("claude-opus-5-5", Off, adaptive.clone(), json!("low")),
        (
            "claude-opus-4-8",
            Off,
            json!({"type": "disabled"}),
            Value::Null,
        ),
        ("claude-yet-to-come", Max, adaptive, json!("max")),
        ("claude-haiku-4-5", Low, budget(2048), Value::Null),
        (
            "anthropic/claude-sonnet-4.5",
            Max,
            budget(24_000),
            Value::Null,
        ),
    ] {
        let body = sent(
            model,
            |builder| builder.reasoning_effort(effort),
            Request::new(&prompt),
        )
        .await;
        assert_eq!(
            (&body["thinking"], &body["output_config"]["effort"]),
            (&thinking, &sent_effort),
            "{model}"
        );
    }
}

#[tokio::test]
async fn a_budget_gives_way_to_a_forced_call_and_to_a_turn_that_began_without_thinking() {
    let messages = conversation();
    let commands = [look()];
    let thinking = |builder: AnthropicBuilder| builder.reasoning_effort(ReasoningEffort::Low);
    let prompt = Request::new(&messages[..2]).with_commands(&commands);
    let forced = sent(
        "claude-haiku-4-5",
        |b| thinking(b).tool_choice(ToolChoice::Required),
        prompt,
    )
    .await;
    assert_eq!(
        (&forced["tool_choice"]["type"], &forced["thinking"]["type"]),
        (&json!("any"), &json!("disabled"))
    );
    let foreign = sent(
        "claude-haiku-4-5",
        thinking,
        Request::new(&messages).with_commands(&commands),
    )
    .await;
    assert_eq!(foreign["thinking"]["type"], "disabled");

    let server = Server::start([Messages.thinks_and_calls()]).await;
    let builder = thinking(
        Anthropic::builder("claude-haiku-4-5")
            .base_url(&server.url)
            .api_key(""),
    );
    let client = builder.clone().build().unwrap();
    let reply = listen(&client).await.0.unwrap();
    client
        .complete(Request::new(&turn_with(&reply)))
        .await
        .unwrap();
    assert_eq!(server.last().body["thinking"]["type"], "enabled");

    let error = listen(&builder.max_reply_tokens(1024).build().unwrap())
        .await
        .0
        .unwrap_err();
    assert!(error.kind() == ErrorKind::Setup && error.message().contains("max_reply_tokens"));
}

#[tokio::test]
async fn a_server_tool_is_offered_beside_the_commands() {
    let search = json!({"type": "web_search_20250305", "name": "web_search"});
    let prompt = [Message::user("hello")];
    let commands = [look()];
    let settings = |b: AnthropicBuilder| {
        b.server_tool(search.clone())
            .tool_choice(ToolChoice::Command("look".into()))
    };
    let body = sent(
        "claude-sonnet-5",
        settings,
        Request::new(&prompt).with_commands(&commands),
    )
    .await;
    assert_eq!(
        (&body["tools"][0], &body["tools"][1]["name"]),
        (&search, &json!("look"))
    );
    assert_eq!(body["tool_choice"], json!({"type": "tool", "name": "look"}));
    assert_eq!(
        sent(CLAUDE, settings, Request::new(&prompt)).await["tools"],
        json!([search])
    );
}

#[tokio::test]
async fn a_paused_turn_goes_on_at_its_own_model_and_is_a_prompt_to_another() {
    let server = Server::start([Messages.ends_with("pause_turn")]).await;
    let client = claude(&server).build().unwrap();
    let reply = listen(&client).await.0.unwrap();
    assert_eq!(reply.finish(), Finish::Paused);
    let messages = turn_with(&reply);
    client.complete(Request::new(&messages)).await.unwrap();
    assert_eq!(rules::list(&server.last().body["messages"]).len(), 2);
    assert_eq!(
        Messages.sent(Request::new(&messages)).await["messages"][2]["role"],
        "user"
    );
    assert_eq!(
        Chat.sent(Request::new(&messages)).await["messages"][1]["content"],
        "So"
    );
}

#[tokio::test]
async fn a_server_that_refuses_eager_arguments_is_asked_without() {
    let refusal = json!({"type": "error", "error": {"type": "invalid_request_error", "message": "tools.0.custom.eager_input_streaming: Extra inputs are not permitted"}});
    let server = Server::start([
        Script::new(400, refusal),
        Messages.says("a"),
        Messages.says("b"),
    ])
    .await;
    let client = claude(&server).build().unwrap();
    let messages = [
        Message::user("hello"),
        Message::assistant("").with_call(Call::new("a", "look", "{}")),
        Message::result("a", "b"),
    ];
    for _ in 0..2 {
        client
            .complete(Request::new(&messages).with_commands(&[look()]))
            .await
            .unwrap();
    }
    let asked: Vec<_> = server
        .received()
        .iter()
        .map(|request| request.body["tools"][0]["eager_input_streaming"] == true)
        .collect();
    assert_eq!(asked, [true, false, false]);
}
