//! Schemas and names that a provider refuses.

use std::sync::Arc;

use fellow::{Agent, Client, Command, CommandSpec, Message, Provider, Registry, Request};
use serde_json::{Value, json};

use crate::{
    protocol::{Generate, Messages, PROTOCOLS, candidate, claude},
    server::{Script, Server},
    wire::sent,
};

fn holding(field: Value) -> Value {
    json!({"type": "object", "properties": {"pattern": field}})
}

#[tokio::test]
async fn a_pattern_that_no_grammar_can_express_is_left_out() {
    let prompt = [Message::user("hello")];
    for (pattern, is_sent) in [
        ("^(?!tmp)", false),
        ("(?=tmp)", false),
        ("(?<!tmp)x", false),
        (r"(tmp)\1", false),
        (r"tmp\p{L}", false),
        (r"^(?:tmp)\(?!\\1$", true),
        ("(?<tmp>x)", true),
    ] {
        let text = json!({"type": "string", "pattern": pattern});
        let field = json!({"anyOf": [{"type": "array", "items": text}, {"type": "null"}]});
        let commands = [CommandSpec::new("f", "Does.", holding(field))];
        let request = Request::new(&prompt).with_commands(&commands);
        let mut bodies = vec![sent(|builder| builder.strict(true), request).await];
        for protocol in PROTOCOLS {
            bodies.push(protocol.sent(request).await);
        }
        // Claude's strict tools take no pattern at all.
        bodies.retain(|body| body.get("max_tokens").is_none());
        let loose = Server::start([Messages.says("hi")]).await;
        claude(&loose)
            .strict(false)
            .build()
            .unwrap()
            .complete(request)
            .await
            .unwrap();
        bodies.push(loose.last().body);
        for body in bodies {
            let tools = body["tools"].to_string();
            assert_eq!(tools.contains("tmp"), is_sent, "{tools}");
            assert!(tools.contains(r#""pattern":{"anyOf""#), "{tools}");
        }
    }
}

#[tokio::test]
async fn gemini_gets_a_schema_without_what_it_refuses() {
    let schema = json!({
        "type": "object",
        "required": ["level", "undeclared"],
        "properties": {
            "level": {"type": "integer", "enum": [1, 2], "description": "How much."},
            "tags": {"type": "array", "items": {"type": "string", "enum": ["a", ""]}},
            "mode": {"enum": ["a"]},
        },
    });
    let expected = json!({
        "type": "object",
        "required": ["level"],
        "properties": {
            "level": {"type": "integer", "description": "How much. One of: 1, 2."},
            "tags": {"type": "array", "items": {"type": "string", "description": "One of: \"a\", \"\"."}},
            "mode": {"type": "string", "enum": ["a"]},
        },
    });
    let commands = [CommandSpec::new("f", "Does.", schema.clone())];
    let prompt = [Message::user("hello")];
    let request = Request::new(&prompt).with_commands(&commands);
    assert_eq!(
        Generate.sent(request).await["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"],
        expected
    );
    assert_eq!(
        sent(|b| b.provider(Provider::Gemini), request).await["tools"][0]["function"]["parameters"],
        expected
    );
    assert_eq!(
        sent(|b| b, request).await["tools"][0]["function"]["parameters"],
        schema
    );
}

#[tokio::test]
async fn anthropic_gets_an_object_with_no_union_at_its_root() {
    let commands = [CommandSpec::new(
        "f",
        "Does.",
        json!({"anyOf": [{"required": ["a"]}]}),
    )];
    let body = Messages
        .sent(Request::new(&[Message::user("hello")]).with_commands(&commands))
        .await;
    let expected = json!({"type": "object", "description": r#"The input must also meet: {"anyOf":[{"required":["a"]}]}"#});
    assert_eq!(body["tools"][0]["input_schema"], expected);
}

#[tokio::test]
async fn a_name_that_gemini_refuses_is_another_only_on_the_wire() {
    let long = "1".repeat(64);
    let names = ["1password", "_1password", &long];
    for is_native in [true, false] {
        let server = Server::answering(move |step, request| {
            let tools = &request.body["tools"];
            let offered = (0..3).map(|index| {
                let declared = &tools[0]["functionDeclarations"][index];
                let name = if is_native {
                    declared
                } else {
                    &tools[index]["function"]
                }["name"]
                    .as_str()
                    .unwrap();
                assert!(name.starts_with('_') && name.len() <= 64, "{name}");
                name
            });
            match step {
                0 if is_native => Script::ok(candidate(
                    offered
                        .map(|name| json!({"functionCall": {"name": name}}))
                        .collect(),
                    "STOP",
                )),
                0 => Script::calls(offered.map(|name| (name, "{}"))),
                _ if is_native => Generate.says("Done."),
                _ => Script::text("Done."),
            }
        })
        .await;
        let client: Arc<dyn Client> = if is_native {
            Generate.client(&server)
        } else {
            Arc::new(server.builder().provider(Provider::Gemini).build().unwrap())
        };
        let command = |name| Command::from_schema(name, "Does.", json!({}), async |_, _| "ran");
        let agent = Agent::builder(client).commands(Registry::from_iter(names.map(command)));
        let history = agent
            .build()
            .unwrap()
            .run("Go.")
            .await
            .unwrap()
            .conversation()
            .messages();

        assert!(history[1].calls().iter().map(|call| call.name()).eq(names));
        assert!(history[2..5].iter().all(|result| result.text() == "ran"));
        assert!(!server.last().body.to_string().contains(r#""name":"1"#));
    }
}
