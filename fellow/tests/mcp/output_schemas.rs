//! Output schemas, as a server announces them and as a script gets a tool's result.

use fellow::{
    Json, Registry, command, commands,
    mcp::{Remote, Server},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Site, call, names};

#[derive(Serialize, JsonSchema)]
struct Row {
    id: u32,
}

/// Lists the rows.
#[command(read_only)]
fn rows(#[arg] count: u32) -> Json<Vec<Row>> {
    Json((0..count).map(|id| Row { id }).collect())
}

/// Gives one row.
#[command(read_only)]
fn row() -> Json<Row> {
    Json(Row { id: 7 })
}

/// Is for handlers.
#[command(internal)]
fn hidden() {}

async fn served() -> (Site, Registry) {
    let site = Site::of(Server::new(commands![rows, row, hidden])).await;
    let tools = Remote::http(&site.url).connect(&Registry::new()).await;
    (site, tools.unwrap())
}

#[tokio::test]
async fn the_structured_result_fits_the_announced_schema_however_long_it_is() {
    let (_site, tools) = served().await;
    assert_eq!(names(&tools), ["rows", "row"]);
    assert_eq!(
        tools.get("row").unwrap().output_schema(),
        row::command().output_schema()
    );

    let mut schemas = boon::Schemas::new();
    let mut compiler = boon::Compiler::new();
    let announced = tools.get("rows").unwrap().output_schema().unwrap();
    compiler
        .add_resource("urn:rows", announced.clone())
        .unwrap();
    let schema = compiler.compile("urn:rows", &mut schemas).unwrap();
    assert!(
        schemas
            .validate(&json!({"result": [{"id": "x"}]}), schema)
            .is_err()
    );

    let context = fellow::Context::builder().max_output(1 << 20).build();
    let output = tools.call("rows", json!({"count": 5_000}), &context).await;
    let structured: Value = output.text().lines().last().unwrap().parse().unwrap();
    assert!(output.text().contains("bytes cut") && schemas.validate(&structured, schema).is_ok());
    assert_eq!(structured["result"].as_array().unwrap().len(), 5_000);
    assert_eq!(call(&tools, "row", "{}").await.text(), r#"{"id":7}"#);
}

#[cfg(feature = "scripts")]
#[tokio::test]
async fn a_script_gets_what_the_schema_declares() {
    let (_site, tools) = served().await;
    let code =
        "return (await commands.rows({count: 5000})).result.length + (await commands.row()).id";
    let client = fellow::testing::ScriptedClient::new()
        .call("run_script", json!({"code": code}))
        .text("Done.");
    let agent = fellow::Agent::builder(client.clone()).commands(tools);
    agent
        .scripts(fellow::Scripts::new())
        .build()
        .unwrap()
        .run("Count.")
        .await
        .unwrap();
    let request = &client.requests()[1];
    assert!(
        request.commands()[2]
            .description()
            .contains("Promise<{ result: { id: number }[] }>")
    );
    assert_eq!(request.last_text(), "5007");
}
