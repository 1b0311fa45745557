//! Output schemas, and the TypeScript that a model is shown.

use std::collections::BTreeMap;

use fellow::{Agent, Command, Context, Json, command, commands};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::*;

#[derive(Serialize, JsonSchema)]
struct Order {
    /// In cents */
    total: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    state: Option<Stage>,
    lines: BTreeMap<String, (u8, bool)>,
    parts: Vec<Order>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(dead_code)]
enum Stage {
    Open,
    Sent { by: String },
}

type Listed = std::io::Result<Json<Vec<Order>>>;

/// Lists the orders.
///
/// This is left to the command's own description.
#[command(read_only)]
fn orders(#[arg] shop: Option<String>) -> Listed {
    Ok(Json(Vec::with_capacity(shop.iter().len())))
}

#[derive(Serialize)]
struct Opaque;

/// Has no schema.
#[command(name = "new")]
fn opaque() -> Json<Opaque> {
    Json(Opaque)
}

/// Names no type.
#[command(name = "any-thing")]
fn anything() -> impl fellow::IntoOutput {}

/// Counts.
#[command]
fn count() -> usize {
    1
}

#[tokio::test]
async fn the_model_sees_each_command_with_its_result() {
    let client = writing(&[]);
    let agent = Agent::builder(client.clone()).scripts(Scripts::new());
    results_of(agent.commands(commands![orders, opaque, anything, count])).await;
    let request = &client.requests()[0];
    let description = request.commands().last().unwrap().description();
    assert_has(description, &["Write plain JavaScript"]);
    assert_eq!(
        description.split_once("declare const ").unwrap().1,
        r#"commands: {
  /** Lists the orders. */
  orders(args: { shop?: string }): Promise<{ /** In cents *\/ */ total: number; note?: string | null; state: "open" | { sent: { by: string } } | null; lines: Record<string, [number, boolean]>; parts: any[] }[]>;
  /** Has no schema. */
  "new"(args: {}): Promise<any>;
  /** Names no type. */
  "any-thing"(args: {}): Promise<any>;
  /** Counts. */
  count(args: {}): Promise<number>;
};"#
    );
    assert_eq!(orders::command().output_schema().unwrap()["type"], "array");
    assert_eq!(opaque::command().output_schema(), None);
}

#[tokio::test]
async fn commands_on_demand_are_found_as_declarations() {
    let client = script()
        .call("find_commands", json!({"query": "look at a bill"}))
        .call(
            "run_script",
            json!({"code": "return await commands.look({n: 1})"}),
        )
        .text("Done.");
    let agent = Agent::builder(client.clone())
        .scripts(Scripts::new())
        .commands_on_demand(commands![look])
        .state(Effects::default());
    let results = results_of(agent).await;
    assert_has(
        &results[0],
        &[
            "look(args: { /** Which one */ n: number;",
            "Promise<string>",
            "run_script",
        ],
    );
    assert_eq!(results[1], "look 1 done");
    let request = &client.requests()[0];
    assert!(
        request
            .commands()
            .iter()
            .all(|spec| !spec.description().contains("look("))
    );
}

#[tokio::test]
async fn a_schema_whose_references_multiply_gives_a_short_type() {
    let twice = |next: usize| json!({"$ref": format!("#/$defs/{next}")});
    let level = |it: usize| {
        (
            it.to_string(),
            json!({"properties": {"a": twice(it + 1), "b": twice(it + 1)}}),
        )
    };
    let schema = json!({"$ref": "#/$defs/0", "$defs": Value::from_iter((0..60).map(level))});
    let command = Command::new("deep", "Nests.", |_: Numbered, _: Context| async {});
    let client = writing(&[]);
    let agent = Agent::builder(client.clone()).commands(command.with_output_schema(schema));
    results_of(agent.scripts(Scripts::new())).await;
    assert!(client.requests()[0].commands()[1].description().len() < 20_000);
}

/// `FELLOW_SCRIPT_PACKAGES` is a folder in which npm has installed TypeScript and the three servers.
#[cfg(feature = "mcp")]
#[tokio::test]
#[ignore = "needs Node.js and MCP servers; .ci/suites/scripts runs it"]
async fn the_declarations_of_real_servers_pass_tsc() {
    use std::{env, fs, path::PathBuf, process};

    let programs =
        PathBuf::from(env::var("FELLOW_SCRIPT_PACKAGES").unwrap()).join("node_modules/.bin");
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path().to_str().unwrap();
    for (server, args, right, wrong) in [
        (
            "playwright-mcp",
            &[][..],
            "browser_navigate({url: ''})",
            "browser_navigate({url: 1})",
        ),
        (
            "mcp-server-github",
            &[],
            "get_issue({owner: '', repo: '', issue_number: 1})",
            "get_issue({})",
        ),
        (
            "mcp-server-filesystem",
            &[here],
            "read_text_file({path: ''}).then(it => it.content.trim())",
            "read_text_file({path: ''}).then(it => it.missing)",
        ),
    ] {
        let remote = fellow::mcp::Remote::stdio(programs.join(server))
            .args(args)
            .current_dir(here);
        let tools = remote.connect(&fellow::Registry::new()).await.unwrap();
        let names: Vec<_> = tools.iter().map(|tool| tool.name().to_owned()).collect();
        println!("{server}: {} tools", names.len());
        assert!(names.len() > 10);

        let client = writing(&[]);
        let agent = Agent::builder(client.clone()).commands(tools.clone());
        results_of(agent.scripts(Scripts::new())).await;
        let listed = client.requests()[0].commands()[names.len()]
            .description()
            .to_owned();
        let searches = names
            .iter()
            .map(|name| ("find_commands", json!({"query": name})));
        let agent =
            Agent::builder(script().calls(searches).text("Done.")).commands_on_demand(tools);
        let found = results_of(agent.scripts(Scripts::new())).await;

        let mut files = Vec::new();
        for (number, text) in [listed].iter().chain(&found).enumerate() {
            let declared =
                &text[text.find("declare const").unwrap()..text.rfind("};").unwrap() + 2];
            let mut source = format!("{declared}\nexport {{}};\n");
            if number == 0 {
                source += &format!("commands.{right};\n// @ts-expect-error\ncommands.{wrong};\n");
            }
            files.push(format!("{server}-{number}.ts"));
            fs::write(folder.path().join(&files[number]), source).unwrap();
        }
        let mut tsc = process::Command::new(programs.join("tsc"));
        let checked = tsc
            .args(["--noEmit", "--strict"])
            .args(files)
            .current_dir(here)
            .output()
            .unwrap();
        assert!(
            checked.status.success(),
            "{}",
            String::from_utf8_lossy(&checked.stdout)
        );
    }
}
