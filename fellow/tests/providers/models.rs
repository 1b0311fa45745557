//! Each model gets a setting in the nearest form that it takes.

use fellow::{
    Anthropic, Api, Client, Error, ErrorKind, Gemini, Message, ModelSettings, OpenAi, Provider,
    ReasoningEffort::{self, High, Low, Max, Medium, Minimal, XHigh},
    Request, ToolChoice,
};
use serde_json::{Value, json};

use crate::{
    protocol::{Generate, Messages},
    server::Server,
    wire::{hello, look},
};

const NONE: ReasoningEffort = ReasoningEffort::None;

/// The body that the model of this name is sent, in its maker's protocol.
async fn sent(model: &str, settings: ModelSettings) -> Result<Value, Error> {
    let server;
    let client: Box<dyn Client> = if model.contains("claude") {
        server = Server::start([Messages.says("hi")]).await;
        Box::new(
            Anthropic::builder(model)
                .base_url(&server.url)
                .api_key("")
                .build()?,
        )
    } else if model.starts_with("gem") {
        server = Server::start([Generate.says("hi")]).await;
        Box::new(
            Gemini::builder(model)
                .base_url(&server.url)
                .api_key("")
                .build()?,
        )
    } else {
        server = Server::start([hello()]).await;
        let azure = OpenAi::builder(model).provider(Provider::Azure);
        Box::new(
            azure
                .api(Api::Responses)
                .base_url(&server.url)
                .api_key("")
                .build()?,
        )
    };
    let prompt = [Message::user("hello")];
    let commands = [look()];
    let request = Request::new(&prompt).with_commands(&commands);
    client.complete(request.with_settings(&settings)).await?;
    Ok(server.last().body)
}

fn at(effort: ReasoningEffort) -> ModelSettings {
    ModelSettings::new().with_reasoning_effort(effort)
}

#[tokio::test]
async fn claude_gets_an_effort_that_it_has() {
    for (model, effort, thinking, level) in [
        ("claude-sonnet-5", NONE, "disabled", None),
        ("claude-sonnet-5-20260630", NONE, "disabled", None),
        ("claude-sonnet-5-5", NONE, "between_tools", None),
        ("anthropic/claude-5.5-sonnet", NONE, "between_tools", None),
        ("claude-sonnet-5-6", NONE, "adaptive", Some("low")),
        ("claude-opus-5-6", NONE, "adaptive", Some("low")),
        ("claude-sonnet-5-10", NONE, "adaptive", Some("low")),
        ("claude-haiku-6", NONE, "adaptive", Some("low")),
        ("claude-haiku-5-5", NONE, "disabled", None),
        ("claude-sonnet-4-6", XHigh, "adaptive", Some("max")),
        ("claude-opus-4-7", XHigh, "adaptive", Some("xhigh")),
        (
            "us.anthropic.claude-sonnet-4-20250514-v1:0",
            Low,
            "enabled",
            None,
        ),
    ] {
        let body = sent(model, at(effort)).await.unwrap();
        assert_eq!(body["thinking"]["type"], thinking, "{model}");
        assert_eq!(body["output_config"]["effort"].as_str(), level, "{model}");
    }
}

#[tokio::test]
async fn gemini_gets_a_level_or_a_budget_that_it_has() {
    for (model, effort, expected) in [
        ("gemini-3.8-flash", NONE, json!("LOW")),
        ("gemini-3.8-flash", Max, json!("HIGH")),
        ("gemini-3.5-flash", NONE, json!("MINIMAL")),
        ("gemini-3.1-pro-preview", Minimal, json!("LOW")),
        ("gemini-3-pro-preview", Medium, json!("HIGH")),
        ("gemini-4-neon", Max, json!("XHIGH")),
        ("gemini-9-flash", Minimal, json!("LOW")),
        ("gemma-4-31b-it", Low, json!("MINIMAL")),
        ("gemini-2.5-flash", NONE, json!(0)),
        ("gemini-2.5-pro", NONE, json!(128)),
        ("gemini-2.0-flash", High, Value::Null),
    ] {
        let body = sent(model, at(effort)).await.unwrap();
        let config = &body["generationConfig"]["thinkingConfig"];
        let asked = config
            .get("thinkingLevel")
            .unwrap_or(&config["thinkingBudget"]);
        assert_eq!(*asked, expected, "{model}");
    }
}

#[tokio::test]
async fn gpt_gets_an_effort_that_it_has() {
    for (model, effort, expected) in [
        ("gpt-6-luna", NONE, Some("none")),
        ("gpt-6-luna", Minimal, Some("low")),
        ("gpt-6-astra", NONE, Some("low")),
        ("gpt-7", NONE, Some("low")),
        ("gpt-5.5", Max, Some("xhigh")),
        ("gpt-5.5-pro", Low, Some("medium")),
        ("gpt-5-mini", NONE, Some("minimal")),
        ("o3", XHigh, Some("high")),
        ("gpt-4o", High, None),
        ("my-deployment", Minimal, Some("minimal")),
    ] {
        let body = sent(model, at(effort)).await.unwrap();
        assert_eq!(body["reasoning"]["effort"].as_str(), expected, "{model}");
    }
}

#[tokio::test]
async fn a_temperature_goes_only_to_a_model_that_takes_one() {
    for (model, effort, is_sent) in [
        ("claude-sonnet-5-5", None, false),
        ("claude-opus-4-7", Some(NONE), false),
        ("claude-sonnet-4-6", None, true),
        ("claude-sonnet-4-6", Some(Low), false),
        ("claude-haiku-4-5", Some(Low), false),
        ("claude-haiku-4-5", Some(NONE), true),
        ("gpt-6-luna", None, false),
        ("gpt-6-luna", Some(NONE), true),
        ("gpt-5.4", None, true),
        ("gpt-5.4", Some(Low), false),
        ("gpt-4o", Some(Low), true),
        ("my-deployment", Some(Low), true),
    ] {
        let settings = effort.map(at).unwrap_or_default().with_temperature(0.5);
        let body = sent(model, settings).await.unwrap();
        assert_eq!(body["temperature"] == 0.5, is_sent, "{model} {effort:?}");
    }
}

#[tokio::test]
async fn a_call_that_cannot_be_forced_is_an_error() {
    for choice in [ToolChoice::Required, ToolChoice::Command("look".into())] {
        let forced = ModelSettings::new().with_tool_choice(choice);
        for model in [
            "claude-sonnet-5-5",
            "claude-opus-5-6",
            "claude-fable-5-1",
            "claude-sonnet-7",
        ] {
            let error = sent(model, forced.clone()).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Setup, "{model}");
            assert!(error.message().contains("tool choice"), "{error:?}");
        }
        for model in ["claude-sonnet-5", "claude-fable-5", "claude-haiku-5-5"] {
            let body = sent(model, forced.clone()).await.unwrap();
            assert!(body["tool_choice"].is_object(), "{model}");
        }
    }
}

#[tokio::test]
async fn a_setting_asks_for_summaries_of_the_reasoning() {
    let gemini = "/generationConfig/thinkingConfig/includeThoughts";
    for (model, effort, are_wanted, field, expected) in [
        (
            "gpt-6-luna",
            None,
            true,
            "/reasoning/summary",
            json!("auto"),
        ),
        ("gpt-4o", None, true, "/reasoning", Value::Null),
        (
            "claude-sonnet-5-5",
            None,
            true,
            "/thinking/display",
            json!("summarized"),
        ),
        (
            "claude-sonnet-5-5",
            Some(Low),
            false,
            "/thinking/display",
            json!("omitted"),
        ),
        ("claude-sonnet-4-6", None, true, "/thinking", Value::Null),
        ("gemini-3.8-flash", None, true, gemini, json!(true)),
        ("gemini-3.8-flash", Some(Low), false, gemini, Value::Null),
    ] {
        let settings = effort.map(at).unwrap_or_default();
        let body = sent(model, settings.with_reasoning_summaries(are_wanted))
            .await
            .unwrap();
        assert_eq!(
            body.pointer(field).unwrap_or(&Value::Null),
            &expected,
            "{model}"
        );
    }
}
