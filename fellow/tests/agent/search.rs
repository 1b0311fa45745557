//! Searching a registry, and commands on demand.

use fellow::{
    Agent, AgentBuilder, Command, Event, Json, Registry, Stop, policy::RequireUserConfirmation,
    testing::ScriptedClient,
};
use serde_json::{Value, json};

use crate::fixtures::*;

fn command(name: &str, description: &str, fields: Value) -> Command {
    let schema = json!({"type": "object", "properties": fields, "additionalProperties": false});
    Command::from_schema(name, description, schema, |args, _| async { Json(args) })
}

fn office() -> Registry {
    let order = json!({"order": {"type": "integer"}});
    let unit = json!({"unit": {"enum": ["celsius"], "description": "Of the temperature"}});
    Registry::from_iter([
        command(
            "list_orders",
            "Lists the orders, with any refund.",
            json!({}),
        ),
        command("refund_order", "Gives money back.", order),
        command("getHTTPStatus", "Asks a server.", json!({})),
        command("forecast", "Tells tomorrow's weather. 天气预报", unit),
        command("do", "Acts.", json!({})),
    ])
}

fn found(registry: &Registry, query: &str, limit: usize) -> Vec<String> {
    let found = registry.search(query, limit).into_iter();
    found.map(|command| command.name().to_owned()).collect()
}

#[test]
fn a_search_reads_names_descriptions_and_fields() {
    let mut registry = office();
    for (query, expected) in [
        ("Refunds, please!", &["refund_order", "list_orders"][..]),
        ("http statuses", &["getHTTPStatus"]),
        ("the temperature", &["forecast"]),
        ("Celsius", &["forecast"]),
        ("明天的天气", &["forecast"]),
        ("do", &["do"]),
        ("what is the", &[]),
        ("", &[]),
    ] {
        assert_eq!(found(&registry, query, 5), expected, "{query}");
    }
    assert_eq!(found(&registry, "refund", 1), ["refund_order"]);
    registry.remove("list_orders");
    assert_eq!(found(&registry, "refund", 5), ["refund_order"]);
    assert!(found(&Registry::new(), "refund", 5).is_empty());
}

#[test]
fn a_word_is_found_with_another_ending_or_without_spaces_around_it() {
    for (query, right, other) in [
        (
            "청구서 발행",
            "청구서를 발행합니다.",
            "청구서를 삭제합니다.",
        ),
        ("책", "책을 찾습니다.", "날씨를 알려줍니다."),
        ("ใบแจ้งหนี้", "ออกใบแจ้งหนี้ให้ลูกค้า", "บอกสภาพอากาศ"),
        ("фактура", "Выставляет фактуру.", "Показывает погоду."),
        ("فاتورة", "يصدر الفاتورة", "يعرض الطقس"),
        ("Rechnung", "Erstellt Rechnungen.", "Zeigt das Wetter."),
        ("faturaları", "Fatura keser.", "Havayı gösterir."),
    ] {
        let registry = Registry::from_iter([
            command("other", other, json!({})),
            command("right", right, json!({})),
        ]);
        assert_eq!(found(&registry, query, 1), ["right"], "{query}");
    }
}

fn clerk_of(client: &ScriptedClient) -> AgentBuilder {
    Agent::builder(client.clone()).commands_on_demand(office())
}

fn searching(query: &str) -> ScriptedClient {
    script()
        .call("find_commands", json!({"query": query}))
        .text("Done.")
}

fn dispatch(name: &str, arguments: Value) -> Value {
    json!({"name": name, "arguments": arguments})
}

#[tokio::test]
async fn a_model_finds_a_command_and_calls_it_while_the_tools_stay_the_same() {
    let client = script()
        .call("find_commands", json!({"query": "refund"}))
        .call(
            "call_command",
            dispatch("refund_order", json!({"order": "7"})),
        )
        .call(
            "call_command",
            dispatch("refund_order", r#"{"order": 8}"#.into()),
        )
        .call("call_command", json!({"name": "do"}))
        .call("refund_order", json!({"order": 9}))
        .text("Done.");
    let agent = clerk_of(&client).commands(command("listed", "Refunds.", json!({})));
    let outcome = agent.build().unwrap().run("Refund.").await.unwrap();
    let results = results(outcome.conversation());
    let first: Value = serde_json::from_str(results[0].lines().next().unwrap()).unwrap();
    assert_eq!(first["name"], "refund_order");
    assert_eq!(
        first["parameters"]["properties"]["order"]["type"],
        "integer"
    );
    assert!(!results[0].contains("listed"));
    assert_eq!(
        results[1..],
        [r#"{"order":7}"#, r#"{"order":8}"#, "{}", r#"{"order":9}"#]
    );
    for request in client.requests() {
        let names = Vec::from_iter(request.commands().iter().map(|spec| spec.name()));
        assert_eq!(names, ["find_commands", "call_command", "listed"]);
    }
}

#[tokio::test]
async fn the_named_command_has_its_own_policies_approvals_and_events() {
    let refund = dispatch("refund_order", json!({"order": 7}));
    let client = script().call("call_command", refund).text("Done.");
    let agent = clerk_of(&client).policy_for("refund_order", RequireUserConfirmation::default());
    let agent = agent.build().unwrap();
    let waiting = agent.run("Refund.").await.unwrap();
    let [pending] = waiting.pending() else {
        panic!("{waiting:?}")
    };
    assert_eq!(pending.name(), "refund_order");
    assert_eq!(pending.arguments(), &json!({"order": 7}));
    waiting.conversation().approve(pending.id()).await.unwrap();
    let events = events(agent.resume(waiting.conversation())).await;
    let is_refund =
        |event: &Event| matches!(event, Event::Result { name, .. } if name == "refund_order");
    assert!(events.iter().any(is_refund), "{events:?}");
    assert_eq!(results(waiting.conversation()), [r#"{"order":7}"#]);
}

#[tokio::test]
async fn a_wrong_call_is_told_how_to_do_better() {
    for (written, wording) in [
        (
            dispatch("refund_order", json!({"id": 7})).to_string(),
            r#""order":{"type":"integer"}"#,
        ),
        (
            dispatch("refund", json!({})).to_string(),
            "nearest names are: refund_order",
        ),
        (
            json!({"name": "refund_order", "order": 7}).to_string(),
            "`arguments`",
        ),
        (
            r#"{"name": "refund_order", "arguments": {"order": 1, "order": 2}}"#.to_owned(),
            "comes twice",
        ),
        (
            dispatch("call_command", dispatch("do", json!({}))).to_string(),
            "by its own name",
        ),
    ] {
        let client = script().call("call_command", written).text("Done.");
        let outcome = clerk_of(&client).build().unwrap().run("Go.").await.unwrap();
        assert_has(&results(outcome.conversation())[0], &["[ERROR]", wording]);
    }
}

#[tokio::test]
async fn what_a_run_left_out_is_neither_found_nor_called() {
    let client = script()
        .call("find_commands", json!({"query": "refund_order"}))
        .call("find_commands", json!({"query": "money"}))
        .call("call_command", dispatch("refund_order", json!({})))
        .text("Done.");
    let agent = clerk_of(&client).build().unwrap();
    let outcome = agent.run("Go.").only(["list_orders"]).await.unwrap();
    let results = results(outcome.conversation());
    assert_has(&results[0], &["list_orders"]);
    assert_has(&results[1], &["No command matches", "list_orders"]);
    assert!(!results[..2].concat().contains("refund_order"));
    assert_has(&results[2], &["unknown command"]);
}

#[tokio::test]
async fn a_hosts_ranker_sees_and_shows_only_what_the_run_may_use() {
    let client = searching("anything");
    let agent = clerk_of(&client).rank_commands(|query, commands| async move {
        assert_eq!((query.as_str(), commands.len()), ("anything", 2));
        Ok::<_, String>(
            ["refund_order", "do", "do", "forecast", "odd"]
                .map(String::from)
                .to_vec(),
        )
    });
    let run = agent.build().unwrap().run("Go.").only(["forecast", "do"]);
    assert_eq!(run.await.unwrap().stop(), Stop::Finished);
    let shown = client.requests()[1].last_text();
    let lines = shown
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    assert_eq!(
        Vec::from_iter(lines.map(|line| line["name"].clone())),
        ["do", "forecast"]
    );
}

#[tokio::test]
async fn a_schema_that_does_not_fit_the_result_is_left_out_whole() {
    let client = searching("refund");
    let large = command(
        "refund_all",
        "Refunds.",
        json!({"a": {"description": "x".repeat(2000)}}),
    );
    let agent = clerk_of(&client).commands_on_demand(large).max_output(1000);
    agent.build().unwrap().run("Go.").await.unwrap();
    let shown = client.requests()[1].last_text();
    assert_has(
        &shown,
        &[
            r#"{"name":"refund_all","description":"Refunds."}"#,
            "integer",
        ],
    );
}

#[test]
fn a_command_that_has_one_of_the_two_names_is_an_error() {
    let own = || command("find_commands", "Finds.", json!({}));
    let before = Agent::builder(script())
        .commands(own())
        .commands_on_demand(office());
    for builder in [before, clerk_of(&script()).commands(own())] {
        assert_has(builder.build().unwrap_err().message(), &["rename"]);
    }
}
