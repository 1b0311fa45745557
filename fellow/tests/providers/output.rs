//! Schemas that a provider enforces: those of a typed output, and those of Claude's strict tools.

use fellow::{
    Agent, Anthropic, Client, CommandSpec, ErrorKind, Gemini, Message, ModelSettings, OpenAi,
    OutputMode, Provider, Request, ToolChoice,
};
use serde_json::{Value, json};

use crate::{
    protocol::{Chat, Generate, Messages, PROTOCOLS, Protocol, Responses, claude, look_and_fail},
    rules::list,
    server::{Script, Server},
    wire::look,
};

fn spec(name: &str, properties: Value, required: &[&str]) -> CommandSpec {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    CommandSpec::new(name, "", schema)
}

fn invoice() -> CommandSpec {
    let fields = json!({"total": {"type": "integer", "minimum": 1}, "note": {"type": "string"}});
    spec("final_answer", fields, &["total"])
}

/// The schema that a request holds the answer to.
fn schema_in(protocol: Protocol, body: &Value) -> &Value {
    match protocol {
        Chat => &body["response_format"]["json_schema"]["schema"],
        Responses => &body["text"]["format"]["schema"],
        Messages => &body["output_config"]["format"]["schema"],
        Generate => &body["generationConfig"]["responseJsonSchema"],
    }
}

#[test]
fn a_client_takes_a_schema_only_where_the_model_can_still_call_its_commands() {
    let openai = |model, provider| OpenAi::builder(model).provider(provider).api_key("key");
    let anthropic = |model| Anthropic::builder(model).api_key("key");
    let gemini = |model| Gemini::builder(model).api_key("key");
    let gpt = || openai("gpt-6-luna", Provider::OpenAi).base_url("https://api.openai.com/v1");
    fn boxed(client: Result<impl Client, fellow::Error>) -> Box<dyn Client> {
        Box::new(client.unwrap())
    }
    let cases = [
        (boxed(gpt().build()), [true, true, false]),
        (
            boxed(gpt().base_url("http://localhost:1").build()),
            [true, false, false],
        ),
        (
            boxed(gpt().output_mode(OutputMode::Call).build()),
            [false; 3],
        ),
        (
            boxed(gpt().tool_choice(ToolChoice::Required).build()),
            [false; 3],
        ),
        (
            boxed(openai("qwen3", Provider::Ollama).build()),
            [true, false, false],
        ),
        (
            boxed(
                openai("qwen3", Provider::Ollama)
                    .output_mode(OutputMode::Schema)
                    .build(),
            ),
            [true; 3],
        ),
        (
            boxed(openai("deepseek-chat", Provider::DeepSeek).build()),
            [false; 3],
        ),
        (
            boxed(anthropic("claude-sonnet-5-5").build()),
            [true, true, false],
        ),
        (boxed(anthropic("claude-3-7-sonnet").build()), [false; 3]),
        (boxed(anthropic("qwen3").build()), [false; 3]),
        (boxed(gemini("gemini-3.8-flash").build()), [true; 3]),
        (
            boxed(gemini("gemini-2.5-flash").build()),
            [true, false, true],
        ),
    ];
    let invoice = invoice();
    let map = spec("map", json!({"any": {"type": "object"}}), &[]);
    let commands = [look()];
    let alone = Request::new(&[]).with_output(&invoice);
    let requests = [
        alone,
        alone.with_commands(&commands),
        alone.with_output(&map),
    ];
    for (number, (client, expected)) in cases.iter().enumerate() {
        let taken = requests.map(|request| client.takes_output_schema(request));
        assert_eq!(taken, *expected, "{number}: {}", client.model());
    }
}

#[tokio::test]
async fn a_server_that_refuses_the_schema_is_asked_without_it_from_then_on() {
    let prompt = [Message::user("hello")];
    let invoice = invoice();
    let request = Request::new(&prompt).with_output(&invoice);
    let refusal = Script::new(400, "`json_schema` is not supported with this model");
    for protocol in PROTOCOLS {
        let server = Server::start([refusal.clone(), protocol.says("{}")]).await;
        let client = protocol.client(&server);
        client.complete(request).await.unwrap();
        let [first, second] = &server.received()[..] else {
            panic!()
        };
        assert!(schema_in(protocol, &first.body)["properties"]["total"].is_object());
        assert!(schema_in(protocol, &second.body).is_null());
        assert!(!client.takes_output_schema(request));
    }

    let server = Server::start([refusal]).await;
    let demanding = server
        .builder()
        .output_mode(OutputMode::Schema)
        .build()
        .unwrap();
    let error = demanding.complete(request).await.unwrap_err();
    assert_eq!(
        (error.kind(), server.received().len()),
        (ErrorKind::BadRequest, 1)
    );
}

#[fellow::input]
#[derive(Debug, PartialEq)]
struct Invoice {
    /// The total, in cents
    #[schemars(range(min = 1))]
    total: u64,
    /// What was bought
    #[serde(default)]
    items: Vec<String>,
}

#[tokio::test]
async fn an_output_under_a_schema_is_checked_and_corrected_like_any_other() {
    for protocol in PROTOCOLS {
        let answer = match protocol {
            Chat | Responses => r#"{"total": 950, "items": null}"#,
            _ => r#"{"total": 950}"#,
        };
        let server =
            Server::start([r#"{"total": 0}"#, answer].map(|text| protocol.says(text))).await;
        let agent = Agent::builder(protocol.client(&server)).instructions("Be exact.");
        let outcome = agent
            .build()
            .unwrap()
            .run("Total?")
            .output::<Invoice>()
            .await
            .unwrap();
        let expected = Invoice {
            total: 950,
            items: Vec::new(),
        };
        assert_eq!(outcome.into_output().unwrap(), expected);

        let body = server.last().body;
        assert!(
            schema_in(protocol, &body)["properties"]["total"].is_object(),
            "{body}"
        );
        assert_eq!(body.get("tools"), None);
        let sent = body.to_string();
        assert!(
            sent.contains("Be exact.") && sent.contains("expected at least 1"),
            "{sent}"
        );
        assert!(!sent.contains("calling"), "{sent}");
    }
}

#[tokio::test]
async fn each_client_of_a_run_is_asked_in_its_own_way() {
    let down = Server::start([Script::new(401, "")]).await;
    let local = Server::start([Script::call("final_answer", json!({"total": 9}))]).await;
    let agent = Agent::builder(Messages.client(&down)).fallback(Chat.client(&local));
    let agent = agent.commands(look_and_fail()).build().unwrap();
    let outcome = agent.run("Total?").output::<Invoice>().await.unwrap();
    assert_eq!(outcome.into_output().unwrap().total, 9);

    let first = down.last().body;
    assert!(schema_in(Messages, &first).is_object());
    assert_eq!(list(&first["tools"]).len(), 2);
    let second = local.last().body;
    assert!(schema_in(Chat, &second).is_null());
    assert_eq!(second["tools"][2]["function"]["name"], "final_answer");
}

#[tokio::test]
async fn a_run_chooses_the_way_and_a_call_counts_in_either() {
    let server = Server::start([Script::call("final_answer", json!({"value": [9]}))]).await;
    let agent = Agent::builder(Chat.client(&server)).build().unwrap();
    for mode in [OutputMode::Schema, OutputMode::Call] {
        let run = agent
            .run("Totals?")
            .settings(ModelSettings::new().with_output_mode(mode));
        assert_eq!(
            run.output::<Vec<u8>>()
                .await
                .unwrap()
                .into_output()
                .unwrap(),
            [9]
        );
        let body = server.last().body;
        assert_eq!(
            schema_in(Chat, &body).is_object(),
            mode == OutputMode::Schema
        );
        assert_eq!(body["tools"].is_array(), mode == OutputMode::Call);
    }
}

async fn tools_for_claude(commands: &[CommandSpec]) -> Vec<Value> {
    let prompt = [Message::user("hello")];
    let body = Messages
        .sent(Request::new(&prompt).with_commands(commands))
        .await;
    list(&body["tools"]).to_vec()
}

#[tokio::test]
async fn claudes_tools_are_strict_where_no_value_is_shut_out() {
    let fields = json!({
        "count": {"type": "integer", "description": "How many", "minimum": 1},
        "size": {"type": ["string", "null"], "enum": ["s", null]},
        "days": {"type": "array", "minItems": 2, "items": {"type": "string", "format": "date"}},
    });
    let tool = &tools_for_claude(&[spec("order", fields, &["count"])]).await[0];
    let expected = json!({
        "type": "object",
        "properties": {
            "count": {"type": "integer", "description": "How many (minimum: 1)"},
            "size": {"enum": ["s", null]},
            "days": {"type": "array", "description": "(minItems: 2)", "items": {"type": "string", "format": "date"}},
        },
        "required": ["count"],
        "additionalProperties": false,
    });
    assert_eq!(
        (&tool["strict"], &tool["input_schema"]),
        (&json!(true), &expected)
    );

    for field in [
        json!({}),
        json!({"type": "object"}),
        json!({"type": "object", "properties": {}, "additionalProperties": {"type": "string"}}),
        json!({"type": "array"}),
        json!({"type": "string", "not": {"const": "a"}}),
        json!({"enum": [[1]]}),
    ] {
        let loose = [spec("loose", json!({"field": field}), &[])];
        let tool = &tools_for_claude(&loose).await[0];
        assert_eq!(
            (tool.get("strict"), &tool["input_schema"]),
            (None, loose[0].parameters())
        );
    }
}

#[tokio::test]
async fn claudes_strict_tools_stay_within_the_limits_of_one_request() {
    let text = json!({"type": "string"});
    let union = json!({"type": ["string", "null"]});
    for (fields, required, most) in [
        (json!({"a": text}), &["a"][..], 20),
        (json!({"a": text, "b": text}), &[], 12),
        (json!({"a": union, "b": union}), &["a", "b"], 8),
    ] {
        let command = |n| spec(&format!("command_{n}"), fields.clone(), required);
        let tools = tools_for_claude(&Vec::from_iter((0..30).map(command))).await;
        let strict = tools.iter().filter(|tool| tool["strict"] == true);
        assert_eq!(strict.count(), most);
    }
}

#[tokio::test]
async fn claudes_tools_are_not_strict_if_the_server_or_the_host_says_so() {
    let refusal = Script::new(400, "Schemas contains too many optional parameters (25).");
    let server = Server::start([
        refusal,
        Messages.says("hi"),
        Messages.says("hi"),
        Messages.says("hi"),
    ])
    .await;
    let prompt = [Message::user("hello")];
    let commands = [invoice()];
    let usual = claude(&server).build().unwrap();
    for client in [
        &usual,
        &usual,
        &claude(&server).strict(false).build().unwrap(),
    ] {
        client
            .complete(Request::new(&prompt).with_commands(&commands))
            .await
            .unwrap();
    }
    let received = server.received();
    let strict = received
        .iter()
        .map(|request| request.body["tools"][0]["strict"] == true);
    assert_eq!(Vec::from_iter(strict), [true, false, false, false]);
}
