//! Two suites that others wrote. `.ci/slow/arguments` fetches them, and runs these tests.

use std::{env, fs, path::PathBuf};

use fellow::{Agent, Command, Json, Registry};
use serde_json::{Map, Value, json};

use super::foreign::echo;
use crate::fixtures::*;

fn folder(variable: &str) -> PathBuf {
    env::var_os(variable).expect(variable).into()
}

/// Arguments are an object, so the suite's instance is the field `v`.
fn as_field(mut schema: Value, draft: &str) -> Value {
    if !schema.to_string().contains("\"$id\"") {
        let moved = schema
            .to_string()
            .replace(r##"ef":"#/"##, r##"ef":"#/properties/v/"##)
            .replace(r##""$ref":"#""##, r##""$ref":"#/properties/v""##);
        // A `$ref` in an `enum` is data.
        if schema.get("enum").is_none() {
            schema = serde_json::from_str(&moved).unwrap();
        }
        schema
            .as_object_mut()
            .map(|keywords| keywords.remove("$schema"));
    } else if schema.get("$id").is_none() {
        schema["$id"] = "https://suite.invalid/case".into();
    }
    json!({"$schema": draft, "type": "object", "properties": {"v": schema}, "required": ["v"]})
}

#[tokio::test]
#[ignore = "needs the suite; .ci/slow/arguments runs it"]
async fn the_json_schema_test_suite_passes() {
    let drafts = [
        ("draft7", "http://json-schema.org/draft-07/schema#"),
        (
            "draft2020-12",
            "https://json-schema.org/draft/2020-12/schema",
        ),
    ];
    let mut valid = 0;
    let mut invalid = 0;
    let mut remote = 0;
    let mut need_the_feature = 0;
    let mut wrong = Vec::new();
    for (name, draft) in drafts {
        for entry in fs::read_dir(folder("FELLOW_SCHEMA_SUITE").join(name)).unwrap() {
            let file = entry.unwrap().path();
            if file.is_dir() {
                continue;
            }
            let groups: Vec<Value> = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            for group in groups {
                let registry = echo(as_field(group["schema"].clone(), draft));
                let probe = call(&registry, "it", "{}").await;
                let meta_schema = group["schema"]["$schema"].as_str().unwrap_or_default();
                if probe.contains("error loading http://localhost:1234")
                    || probe.contains("unsupported scheme in http://localhost:1234")
                    || meta_schema.contains("localhost:1234")
                {
                    remote += 1;
                    continue;
                }
                if probe.contains("feature `json-schema`") {
                    need_the_feature += 1;
                    continue;
                }
                for test in group["tests"].as_array().unwrap() {
                    let sent = json!({"v": test["data"]}).to_string();
                    let got = call(&registry, "it", &sent).await;
                    let is_valid = test["valid"] == true;
                    *(if is_valid { &mut valid } else { &mut invalid }) += 1;
                    if (got == sent) != is_valid || got.contains("cannot be enforced") {
                        wrong.push(format!("{name}: {}: {sent}: {got}", group["description"]));
                    }
                }
            }
        }
    }
    println!(
        "{valid} valid and {invalid} invalid instances; {remote} schemas refer to remote ones, \
         and {need_the_feature} need the feature `json-schema`"
    );
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    if cfg!(feature = "json-schema") {
        assert!(valid > 1200 && invalid > 750 && need_the_feature == 0);
    } else {
        assert!(valid > 1050 && invalid > 680);
    }
}

const BFCL_SETS: [&str; 4] = ["simple_python", "multiple", "live_simple", "live_multiple"];

/// A question of the leaderboard, with the tools that it is asked with.
struct Case {
    question: String,
    tools: Vec<Value>,
    right_tool: String,
    /// Each field lists the values that count as right.
    gold: Value,
}

fn bfcl_cases(sets: &[&str]) -> Vec<Case> {
    let lines = |file: String| -> Vec<Value> {
        let text = fs::read_to_string(folder("FELLOW_BFCL").join(file)).unwrap();
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let mut cases = Vec::new();
    for set in sets {
        let answers = lines(format!("possible_answer/BFCL_v4_{set}.json"));
        for (question, answer) in lines(format!("BFCL_v4_{set}.json")).iter().zip(answers) {
            let mut calls = answer["ground_truth"][0].as_object().unwrap().iter();
            let (name, gold) = calls.next().unwrap();
            let messages = question["question"][0].as_array().unwrap().iter();
            let asked = messages.filter(|message| message["role"] == "user");
            let asked = Vec::from_iter(asked.map(|message| message["content"].as_str().unwrap()));
            cases.push(Case {
                question: asked.join(" "),
                tools: question["function"].as_array().unwrap().clone(),
                right_tool: legal_name(name),
                gold: gold.clone(),
            });
        }
    }
    cases
}

fn legal_name(name: &str) -> String {
    name.replace('.', "_").chars().take(64).collect()
}

fn as_json_schema(schema: &Value) -> Value {
    let mut schema = schema.clone();
    match schema["type"].as_str() {
        Some("dict") => schema["type"] = "object".into(),
        Some("float") => schema["type"] = "number".into(),
        Some("tuple") => schema["type"] = "array".into(),
        Some("any") => drop(schema.as_object_mut().unwrap().remove("type")),
        _ => {}
    }
    if let Some(items) = schema.get_mut("items") {
        *items = as_json_schema(items);
    }
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields
            .values_mut()
            .for_each(|field| *field = as_json_schema(field));
    }
    schema
}

fn bfcl_command(tool: &Value) -> Command {
    Command::from_schema(
        legal_name(tool["name"].as_str().unwrap()),
        tool["description"].as_str().unwrap(),
        as_json_schema(&tool["parameters"]),
        |args, _| async { Json(args) },
    )
}

/// The call with each field's `choice`th right value. An empty string means that it is left out.
fn gold_call(gold: &Value, choice: usize) -> Value {
    match gold {
        Value::Object(fields) => {
            let mut chosen = Map::new();
            for (name, values) in fields {
                let value = match values.as_array() {
                    Some(values) if values.is_empty() => continue,
                    Some(values) => &values[choice % values.len()],
                    None => values,
                };
                if value != "" {
                    chosen.insert(name.clone(), gold_call(value, choice));
                }
            }
            chosen.into()
        }
        Value::Array(items) => items.iter().map(|item| gold_call(item, choice)).collect(),
        plain => plain.clone(),
    }
}

/// By boon as it comes, with none of Fellow's code around it.
fn is_valid(schema: Value, instance: &Value) -> bool {
    let mut compiler = boon::Compiler::new();
    let mut schemas = boon::Schemas::new();
    compiler.add_resource("urn:case", schema).unwrap();
    let index = compiler.compile("urn:case", &mut schemas).unwrap();
    schemas.validate(instance, index).is_ok()
}

#[tokio::test]
#[ignore = "needs the suite; .ci/slow/arguments runs it"]
async fn every_bfcl_tool_registers_and_every_valid_gold_call_arrives() {
    let mut valid = 0;
    let mut invalid = 0;
    for case in bfcl_cases(&BFCL_SETS) {
        let registry: Registry = case.tools.iter().map(bfcl_command).collect();
        Agent::builder(script())
            .commands(registry.clone())
            .build()
            .unwrap();
        let is_right =
            |tool: &&Value| legal_name(tool["name"].as_str().unwrap()) == case.right_tool;
        let tool = case.tools.iter().rfind(is_right).unwrap();
        let mut calls = vec![gold_call(&case.gold, 0), gold_call(&case.gold, 1)];
        calls.dedup();
        for sent in calls {
            let got = call(&registry, &case.right_tool, &sent).await;
            let is_valid = is_valid(as_json_schema(&tool["parameters"]), &sent);
            *(if is_valid { &mut valid } else { &mut invalid }) += 1;
            let sent = sent.to_string();
            assert_eq!(got == sent, is_valid, "{sent}: {got}");
        }
    }
    println!("{valid} valid gold calls arrived unchanged; {invalid} break their own schema");
    assert!(valid > 2500);
}

#[test]
#[ignore = "needs the suite; .ci/slow/arguments runs it"]
fn the_right_bfcl_tool_is_among_the_first_five() {
    let others = [
        "parallel",
        "parallel_multiple",
        "live_parallel",
        "live_parallel_multiple",
        "simple_java",
        "simple_javascript",
    ];
    for sets in [&BFCL_SETS[..], &others] {
        let cases = bfcl_cases(sets);
        let tools = cases.iter().flat_map(|case| &case.tools);
        let registry: Registry = tools.map(bfcl_command).collect();
        let is_found = |case: &&Case| {
            let best = registry.search(&case.question, 5);
            best.iter().any(|command| command.name() == case.right_tool)
        };
        let found = cases.iter().filter(is_found).count();
        let percent = 100.0 * found as f64 / cases.len() as f64;
        println!(
            "{sets:?}: {percent:.1}% of {} questions, among {} tools",
            cases.len(),
            registry.len()
        );
        assert!(percent >= 85.0);
    }
}
