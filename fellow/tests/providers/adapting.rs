//! How a client adapts to its server, and to the settings of one request.

use fellow::{
    Api, Client, ErrorKind, Message, ModelSettings, OpenAi, Provider, ReasoningEffort, Request,
    ToolChoice, Usage,
};
use serde_json::{Value, json};

use crate::{
    protocol::{Chat, Generate, Messages, PROTOCOLS, Responses, claude, gemini},
    server::{Script, Server},
    wire::{ask, hello, listen, look},
};

const USE_RESPONSES: &str = "Function tools with reasoning_effort are not supported for gpt-6-luna in \
    /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.";

fn refusal(words: &str) -> Script {
    Script::new(
        400,
        json!({"error": {"type": "invalid_request_error", "message": words}}),
    )
}

fn targets(server: &Server) -> Vec<String> {
    server
        .received()
        .into_iter()
        .map(|request| request.target)
        .collect()
}

#[tokio::test]
async fn a_client_turns_to_responses_once_and_stays() {
    let server = Server::start([refusal(USE_RESPONSES), hello(), hello()]).await;
    let client = server.builder().build().unwrap();
    for client in [client.clone(), client] {
        listen(&client).await.0.unwrap();
    }
    assert_eq!(
        targets(&server),
        ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    );
}

#[tokio::test]
async fn it_keeps_to_chat_if_the_host_chose_that_or_the_server_has_no_responses() {
    let server = Server::start([refusal(USE_RESPONSES)]).await;
    assert_eq!(
        ask(server.builder().api(Api::Chat))
            .await
            .unwrap_err()
            .message(),
        USE_RESPONSES
    );
    assert_eq!(targets(&server), ["/v1/chat/completions"]);

    let server = Server::start([refusal(USE_RESPONSES), Script::new(404, ""), hello()]).await;
    let client = server.builder().build().unwrap();
    assert_eq!(
        listen(&client).await.0.unwrap_err().message(),
        USE_RESPONSES
    );
    listen(&client).await.0.unwrap();
    assert_eq!(server.last().target, "/v1/chat/completions");
}

#[test]
fn responses_is_the_default_where_chat_falls_short() {
    for (url, protocol) in [
        ("https://a.openai.azure.com/openai/v1/", "responses"),
        ("https://a.services.ai.azure.com/openai/v1", "responses"),
        ("https://a.openai.azure.com/openai/deployments/d", "chat"),
        ("https://api.perplexity.ai/v1", "responses"),
        ("https://api.groq.com/openai/v1", "chat"),
    ] {
        let client = OpenAi::builder("m")
            .base_url(url)
            .api_key("key")
            .build()
            .unwrap();
        assert!(
            format!("{client:?}").starts_with(&format!("OpenAi(\"{protocol} ")),
            "{client:?}"
        );
    }
    let client = OpenAi::builder("m")
        .provider(Provider::Perplexity)
        .api_key("key")
        .build()
        .unwrap();
    assert!(format!("{client:?}").contains("responses https://api.perplexity.ai/v1 "));
}

#[tokio::test]
async fn a_model_that_refuses_encrypted_reasoning_is_asked_again_without() {
    let words = "Encrypted content is not supported with this model.";
    let server = Server::start([refusal(words), hello(), refusal(words)]).await;
    let client = Responses.client(&server);
    listen(&client).await.0.unwrap();
    assert_eq!(listen(&client).await.0.unwrap_err().message(), words);
    let asked: Vec<_> = server
        .received()
        .iter()
        .map(|request| request.body["include"].is_array())
        .collect();
    assert_eq!(asked, [true, false, false]);
}

#[tokio::test]
async fn a_requests_settings_win_over_the_builders() {
    let settings = ModelSettings::new()
        .with_temperature(0.25)
        .with_reasoning_effort(ReasoningEffort::High)
        .with_tool_choice(ToolChoice::None);
    let prompt = [Message::user("hello")];
    let commands = [look()];
    let request = Request::new(&prompt)
        .with_commands(&commands)
        .with_settings(&settings);
    let server = Server::start([Chat.says("a"), Messages.says("b"), Generate.says("c")]).await;
    macro_rules! body_of {
        ($builder:expr) => {{
            let builder = $builder
                .temperature(1.0)
                .max_reply_tokens(7)
                .tool_choice(ToolChoice::Required);
            builder.build().unwrap().complete(request).await.unwrap();
            server.last().body
        }};
    }
    let body = body_of!(server.builder());
    assert_eq!(
        json!([
            body["temperature"],
            body["max_tokens"],
            body["reasoning_effort"],
            body["tool_choice"]
        ]),
        json!([0.25, 7, "high", "none"])
    );
    let body = body_of!(claude(&server));
    assert_eq!(
        json!([
            body["max_tokens"],
            body["output_config"]["effort"],
            body["tool_choice"]["type"]
        ]),
        json!([7, "high", "none"])
    );
    let body = body_of!(gemini(&server));
    let config = &body["generationConfig"];
    assert_eq!(
        json!([
            config["temperature"],
            config["maxOutputTokens"],
            config["thinkingConfig"]["thinkingLevel"]
        ]),
        json!([0.25, 7, "HIGH"])
    );
    assert_eq!(body["toolConfig"]["functionCallingConfig"]["mode"], "NONE");
}

#[tokio::test]
async fn a_tool_choice_of_an_unknown_command_is_an_error_that_names_it() {
    let settings = ModelSettings::new().with_tool_choice(ToolChoice::Command("lok".into()));
    let prompt = [Message::user("hello")];
    let request = Request::new(&prompt).with_settings(&settings);
    for protocol in PROTOCOLS {
        let server = Server::start([protocol.says("hi")]).await;
        let client = protocol.client(&server);
        let error = client
            .complete(request.with_commands(&[look()]))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert!(
            error.message().contains("`lok`") && error.message().ends_with("look"),
            "{error:?}"
        );
        assert!(server.received().is_empty());
        // A summary or a side question offers no commands.
        client.complete(request).await.unwrap();
    }
}

fn with_usage(usage: Value) -> Script {
    Script::ok(json!({"choices": [{"message": {"content": "hi"}}], "usage": usage}))
}

#[tokio::test]
async fn ollama_reading_far_less_than_was_sent_is_an_overflow() {
    let prose = "It was the best of times, it was the worst of times. ".repeat(210);
    let rules = "-".repeat(79) + "\n" + &" ".repeat(80);
    for (provider, text, read, cached, is_overflow) in [
        (Provider::Ollama, &prose, 900, 0, true),
        (Provider::Ollama, &prose, 2800, 0, false),
        (Provider::Ollama, &prose, 20, 2780, false),
        (Provider::Ollama, &prose, 0, 0, false),
        (Provider::Ollama, &rules.repeat(200), 900, 0, false),
        (Provider::Groq, &prose, 900, 0, false),
    ] {
        let usage =
            json!({"prompt_tokens": read, "prompt_tokens_details": {"cached_tokens": cached}});
        let server = Server::start([with_usage(usage)]).await;
        let client = server.builder().provider(provider).build().unwrap();
        let result = client.complete(Request::new(&[Message::user(text)])).await;
        assert_eq!(result.is_err(), is_overflow, "{read} and {cached}");
        if let Err(error) = result {
            assert!(
                error.kind() == ErrorKind::ContextOverflow
                    && error.message().contains("OLLAMA_CONTEXT_LENGTH")
            );
        }
    }
}

#[tokio::test]
async fn tokens_that_only_the_total_shows_are_counted() {
    for (usage, expected) in [
        (
            json!({"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109}),
            Usage::new(35, 74).with_reasoning_tokens(62),
        ),
        (
            json!({"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 147, "cached_tokens": 100}),
            Usage::new(135, 12).with_cached_tokens(100),
        ),
        (
            json!({"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 40}),
            Usage::new(35, 12),
        ),
        (
            json!({"prompt_tokens": 35, "prompt_tokens_details": {"cache_write_tokens": 30}}),
            Usage::new(35, 0).with_cache_write_tokens(30),
        ),
    ] {
        assert_eq!(
            Chat.read(with_usage(usage)).await.unwrap().usage(),
            expected
        );
    }
}

#[tokio::test]
async fn a_cost_that_the_provider_reports_is_read() {
    for (usage, cost) in [
        (json!({"cost": 0.25}), Some(0.25)),
        (
            json!({"cost": 0.25, "is_byok": true, "cost_details": {"upstream_inference_cost": 1}}),
            Some(1.25),
        ),
        (json!({"cost": 0, "is_byok": true}), None),
        (json!({"cost": {"total_cost": 0.5}}), Some(0.5)),
        (json!({"cost_in_usd_ticks": 5_000_000_000_u64}), Some(0.5)),
        (json!({"cost": -1}), None),
        (json!({"cost": "free"}), None),
    ] {
        assert_eq!(
            Chat.read(with_usage(usage.clone())).await.unwrap().cost(),
            cost,
            "{usage}"
        );
    }
    let venice =
        json!({"choices": [{"message": {"content": "hi"}}], "cost": {"usd": 0.5, "diem": 0}});
    assert_eq!(
        Chat.read(Script::ok(venice)).await.unwrap().cost(),
        Some(0.5)
    );
    let routed = json!({"content": [], "stop_reason": "end_turn", "usage": {"cost": 0.5}});
    assert_eq!(
        Messages.read(Script::ok(routed)).await.unwrap().cost(),
        Some(0.5)
    );
}
