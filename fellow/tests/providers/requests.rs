//! What is sent.

use fellow::{
    Api, Call, Client, Image, Message, OpenAiBuilder, Provider, ReasoningEffort, Request,
    ToolChoice,
};
use serde_json::{Value, json};

use crate::{
    protocol::Chat,
    server::{Received, Server},
    wire::{look, sent},
};

const IMAGE: &str = "data:image/png;base64,AQI=";

/// A conversation with every role, two calls in one turn, and images.
pub(crate) fn conversation() -> Vec<Message> {
    let image = Image::new("image/png", [1, 2]);
    vec![
        Message::system("Be brief."),
        Message::user("What?").with_image(image.clone()),
        Message::assistant("Looking.")
            .with_call(Call::new("a", "look", "{}"))
            .with_call(Call::new("b", "look<|end|>", "{\"cut")),
        Message::result("a", "Here.").with_image(image),
        Message::result("b", ""),
    ]
}

pub(crate) fn tuned(builder: OpenAiBuilder) -> OpenAiBuilder {
    builder
        .temperature(0.5)
        .max_reply_tokens(99)
        .reasoning_effort(ReasoningEffort::Low)
}

#[tokio::test]
async fn a_chat_request_shows_images_after_all_the_results() {
    let messages = conversation();
    let commands = [look()];
    let request = Request::new(&messages[1..]).with_instructions(&messages[0]);
    let image = json!({"type": "image_url", "image_url": {"url": IMAGE}});
    let call =
        |id| json!({"id": id, "type": "function", "function": {"name": "look", "arguments": "{}"}});
    let function =
        json!({"name": "look", "description": "Looks.", "parameters": look().parameters()});
    let expected = json!({
        "model": "model",
        "stream": true,
        "stream_options": {"include_usage": true},
        "temperature": 0.5,
        "max_tokens": 99,
        "reasoning_effort": "low",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "What?"}, image]},
            {"role": "assistant", "content": "Looking.", "tool_calls": [call("a"), call("b")]},
            {"role": "tool", "tool_call_id": "a", "content": "Here."},
            {"role": "tool", "tool_call_id": "b", "content": ""},
            {"role": "user", "content": [
                {"type": "text", "text": "Images from the result of call a:"},
                image,
            ]},
        ],
        "tools": [{"type": "function", "function": function}],
    });
    assert_eq!(
        sent(tuned, request.with_commands(&commands)).await,
        expected
    );
}

#[tokio::test]
async fn a_responses_request_stores_nothing_and_is_not_taken_from_chats_cache() {
    let messages = conversation();
    let commands = [look()];
    let request = Request::new(&messages).with_commands(&commands);
    sent(tuned, request).await;
    let image = json!({"type": "input_image", "image_url": IMAGE, "detail": "auto"});
    let with_image = |text| json!([{"type": "input_text", "text": text}, image]);
    let call =
        |id| json!({"type": "function_call", "call_id": id, "name": "look", "arguments": "{}"});
    let expected = json!({
        "model": "model",
        "stream": false,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "temperature": 0.5,
        "max_output_tokens": 99,
        "reasoning": {"effort": "low"},
        "input": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": with_image("What?")},
            {"type": "message", "role": "assistant", "content": "Looking."},
            call("a"),
            call("b"),
            {"type": "function_call_output", "call_id": "a", "output": with_image("Here.")},
            {"type": "function_call_output", "call_id": "b", "output": ""},
        ],
        "tools": [{
            "type": "function",
            "name": "look",
            "description": "Looks.",
            "parameters": look().parameters(),
            "strict": false,
        }],
    });
    assert_eq!(
        sent(|b| tuned(b).api(Api::Responses).stream(false), request).await,
        expected
    );
}

#[tokio::test]
async fn a_call_is_forced_only_for_a_prompt_and_with_that_command() {
    let messages = conversation();
    let commands = [look()];
    let prompt = &messages[..2];
    let results = &messages[..];
    let named = |name: &str| ToolChoice::Command(name.to_owned());
    for (choice, messages, expected) in [
        (ToolChoice::Required, prompt, json!("required")),
        (ToolChoice::Required, results, Value::Null),
        (ToolChoice::None, results, json!("none")),
        (
            named("look"),
            prompt,
            json!({"type": "function", "function": {"name": "look"}}),
        ),
    ] {
        let request = Request::new(messages).with_commands(&commands);
        assert_eq!(
            sent(|b| b.tool_choice(choice), request).await["tool_choice"],
            expected
        );
    }
}

#[tokio::test]
async fn without_commands_nothing_is_said_of_tools() {
    let prompt = [Message::user("hello")];
    let settings = |builder: OpenAiBuilder| {
        builder
            .stream(false)
            .tool_choice(ToolChoice::Auto)
            .body_field("parallel_tool_calls", false)
    };
    let expected = json!({"model": "model", "stream": false, "messages": [{"role": "user", "content": "hello"}]});
    assert_eq!(sent(settings, Request::new(&prompt)).await, expected);
    let body = sent(settings, Request::new(&prompt).with_commands(&[look()])).await;
    assert_eq!(body["parallel_tool_calls"], false);
}

#[tokio::test]
async fn extra_fields_add_merge_replace_and_remove() {
    let prompt = [Message::user("hello")];
    let settings = |builder| {
        tuned(builder)
            .api(Api::Responses)
            .body_field("top_p", 0.9)
            .body_field("reasoning", json!({"summary": "auto"}))
            .body_field("temperature", 1)
            .body_field("include", Value::Null)
    };
    let body = sent(settings, Request::new(&prompt)).await;
    assert_eq!(
        (&body["top_p"], &body["temperature"]),
        (&json!(0.9), &json!(1))
    );
    assert_eq!(
        body["reasoning"],
        json!({"effort": "low", "summary": "auto"})
    );
    assert_eq!(body.get("include"), None);
}

#[tokio::test]
async fn a_preset_decides_the_token_limit_and_stream_options() {
    let prompt = [Message::user("hello")];
    for (provider, limit, asks_for_usage) in [
        (Provider::OpenAi, "max_completion_tokens", true),
        (Provider::Azure, "max_completion_tokens", true),
        (Provider::Groq, "max_tokens", true),
        (Provider::Mistral, "max_tokens", false),
    ] {
        let body = sent(
            |b| b.provider(provider).max_reply_tokens(7),
            Request::new(&prompt),
        )
        .await;
        assert_eq!(
            (&body[limit], body["stream_options"].is_object()),
            (&json!(7), asks_for_usage)
        );
    }
}

#[tokio::test]
async fn every_character_arrives_wherever_it_stands_in_a_text() {
    let characters = ('\0'..='\u{7f}').chain(['é', '\u{2028}', '🐋']);
    // Texts are escaped in blocks of 16 bytes, so each character comes at each place in and after one.
    let texts: Vec<String> = characters
        .flat_map(|it| (0..20).map(move |place| format!("{:x<place$}{it}{it}.", "")))
        .collect();
    let messages: Vec<_> = texts.iter().map(Message::user).collect();
    let server = Server::start([Chat.says("hi")]).await;
    let client = Chat.client(&server);
    client.complete(Request::new(&messages)).await.unwrap();

    let Received { body, headers, .. } = server.last();
    let arrived = body["messages"].as_array().unwrap().iter();
    let arrived: Vec<_> = arrived.map(|it| it["content"].as_str().unwrap()).collect();
    assert_eq!(arrived, texts);
    assert_eq!(
        headers["content-length"],
        body.to_string().len().to_string()
    );
}
