//! The config's JSON Schema agrees with the parser.

use fellow::{Config, Registry};
use serde_json::{Value, json};

use crate::project::Project;

const SCHEMA: &str = include_str!("../../config.schema.json");

pub(crate) fn accepts(config: &Value) -> bool {
    let mut schemas = boon::Schemas::new();
    let mut compiler = boon::Compiler::new();
    compiler
        .add_resource("urn:config", serde_json::from_str(SCHEMA).unwrap())
        .unwrap();
    let index = compiler.compile("urn:config", &mut schemas).unwrap();
    schemas.validate(config, index).is_ok()
}

/// The parser names all keys of a map when it meets one that it does not know.
fn keys_of_the_parser(config: &str) -> Vec<String> {
    let built = Config::from_yaml(config).and_then(|config| config.agent(Registry::new()));
    let message = built.unwrap_err().to_string();
    let (_, valid) = message.split_once("there are: ").unwrap();
    valid.split(", ").map(String::from).collect()
}

#[test]
fn it_has_the_keys_that_the_parser_has() {
    let schema: Value = serde_json::from_str(SCHEMA).unwrap();
    for (pointer, config, only_for_local) in [
        ("", "zz: 1", &[][..]),
        ("/properties/log", "log: {zz: 1}", &[]),
        ("/properties/memory", "memory: {zz: 1}", &[]),
        ("/properties/metadata", "metadata: {zz: 1}", &[]),
        ("/properties/workspace", "workspace: {zz: 1}", &[]),
        ("/properties/planning", "planning: {zz: 1}", &[]),
        ("/properties/ai_client", "ai_client: {zz: 1}", &[]),
        (
            "/properties/mcp_servers/additionalProperties",
            "mcp_servers: {a: {zz: 1}}",
            &[],
        ),
        (
            "/properties/ai_client/properties/config",
            "{commands: [], ai_client: {config: {zz: 1}}}",
            &["folder", "context_window"],
        ),
    ] {
        let described = schema.pointer(pointer).unwrap()["properties"]
            .as_object()
            .unwrap();
        let mut described: Vec<_> = described
            .keys()
            .filter(|key| !only_for_local.contains(&key.as_str()))
            .cloned()
            .collect();
        let mut parsed = keys_of_the_parser(config);
        described.sort();
        parsed.sort();
        assert_eq!(described, parsed);
    }
}

#[test]
fn it_accepts_what_the_parser_accepts() {
    for config in [
        json!(Config::default()),
        json!({"commands": ["a", {"b": {"policies": ["p", {"name": "q", "config": {"x": 1}}]}}]}),
        json!({"commands": {"a": null}, "mcp_servers": {"s": {"command": "x", "args": [1]}}}),
        json!({"comands": []}),
        json!({"commands": "a"}),
        json!({"commands": {"a": {"policies": [{"config": {}}]}}}),
        json!({"steps_limit": 0}),
        json!({"log": {"active": 3}}),
    ] {
        assert_eq!(
            accepts(&config),
            Config::from_yaml(&config.to_string()).is_ok(),
            "{config}"
        );
    }
}

#[tokio::test]
async fn the_binary_prints_it() {
    assert_eq!(
        Project::new().fellow(&["schema"]).await.exits(0).stdout,
        SCHEMA.replace('\r', "")
    );
}
