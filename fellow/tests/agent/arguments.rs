//! What is repaired in a call, and what is refused.

mod foreign;
mod like_serde;
mod lost;
mod outside;
mod rules;
mod typed;
mod values;

use std::collections::BTreeMap;

use fellow::{Command, Context, Json, Registry, command, commands};
use serde::Serialize;
use serde_json::{Value, json};

use crate::fixtures::*;

#[fellow::input]
#[derive(Serialize)]
pub(crate) struct Order {
    /// Its id
    id: Option<u64>,
    offset: Option<i64>,
    price: Option<f64>,
    rush: Option<bool>,
    note: Option<String>,
    size: Option<Size>,
    #[schemars(length(max = 3))]
    lines: Option<Vec<Line>>,
    extra: Option<Value>,
}

#[fellow::input]
#[derive(Serialize)]
enum Size {
    /// Fits a letterbox
    Small,
    Large,
}

#[fellow::input]
#[derive(Serialize)]
struct Line {
    #[schemars(pattern("^[A-Z]+$"), length(min = 2))]
    code: String,
    #[schemars(range(min = 1, max = 99))]
    count: u32,
}

/// Gives back the order that it got, without its empty fields.
#[command]
pub(crate) async fn order(args: Order) -> Json<Value> {
    let mut got = json!(args);
    got.as_object_mut()
        .unwrap()
        .retain(|_, field| !field.is_null());
    Json(got)
}

#[tokio::test]
async fn what_has_one_meaning_is_repaired() {
    let line = json!({"lines": [{"code": "AB", "count": 2}]});
    let cases = [
        (r#"{"id": "7"}"#, json!({"id": 7})),
        (
            r#"{"id": 7.0, "price": "1.5"}"#,
            json!({"id": 7, "price": 1.5}),
        ),
        (r#"{"id": "18446744073709551615"}"#, json!({"id": u64::MAX})),
        (
            r#"{"id": 9007199254740993.0}"#,
            json!({"id": 9007199254740993u64}),
        ),
        (
            r#"{"offset": "-9223372036854775808"}"#,
            json!({"offset": i64::MIN}),
        ),
        (
            r#"{"rush": "true", "size": "LARGE"}"#,
            json!({"rush": true, "size": "Large"}),
        ),
        (
            r#"{"lines": "[{\"code\": \"AB\", \"count\": \"2\"}]"}"#,
            line.clone(),
        ),
        (
            r#"{"lines": ["{\"code\": \"AB\", \"count\": 2}"]}"#,
            line.clone(),
        ),
        (r#""{\"id\": 7}""#, json!({"id": 7})),
        (
            "```json\n{\"lines\": [{\"code\": \"AB\", \"count\": 2,},],}\n```",
            line,
        ),
        ("{\"note\": \"a\n\tb\u{0}\"}", json!({"note": "a\n\tb\0"})),
        (r#"{"id": 1}{"id": 1} {"id":1}"#, json!({"id": 1})),
        (r#"{"id": 1, "id": 1}"#, json!({"id": 1})),
        (r#"{"note": 42}"#, json!({"note": "42"})),
        (
            r#"{"id": 1, "id": 1, "note": 1.10}"#,
            json!({"id": 1, "note": "1.10"}),
        ),
        (
            r#"{"note": 25000000000000000001}"#,
            json!({"note": "25000000000000000001"}),
        ),
        (
            r#"{"extra": 9007199254740993.0}"#,
            json!({"extra": 9007199254740993u64}),
        ),
        (
            r#"{"id": "null", "size": "null", "lines": "NULL", "note": "null"}"#,
            json!({"note": "null"}),
        ),
        ("", json!({})),
        ("null", json!({})),
        (r#""""#, json!({})),
        (
            r#"{"id": "", "size": "", "lines": "", "note": null}"#,
            json!({}),
        ),
        (r#"{"note": ""}"#, json!({"note": ""})),
        (
            r#"{"note": "[1,]", "extra": "7"}"#,
            json!({"note": "[1,]", "extra": "7"}),
        ),
    ];
    for (written, meant) in cases {
        assert_eq!(
            call(&commands![order], "order", written).await,
            meant.to_string(),
            "{written}"
        );
    }
}

#[tokio::test]
async fn the_rest_is_refused_with_its_path() {
    let cases = [
        (
            r#"{"id": 12.5}"#,
            "`id`: expected an integer or null, got 12.5",
        ),
        (r#"{"id": "12.5"}"#, "`id`: expected an integer"),
        (r#"{"id": -1}"#, "`id`: expected at least 0, got -1"),
        (
            r#"{"id": 18446744073709551616}"#,
            "`id`: expected an integer",
        ),
        (r#"{"note": true}"#, "`note`: expected a string"),
        (r#"{"id": 1}{"id": 2}"#, "two different objects"),
        (r#"{"id": 1}{"id": 1"#, "not valid JSON"),
        (r#"{"id": 1} and so on"#, "not valid JSON"),
        (r#"{"id": 1, "id": 2}"#, "the key `id` comes twice"),
        (
            r#"{"extra": [{"a": 1, "\u0061": 2}]}"#,
            "the key `a` comes twice",
        ),
        (
            r#"{"lines": "[{\"count\": 1, \"count\": 2}]"}"#,
            "the key `count` comes twice",
        ),
        (
            r#"{"extra": [25000000000000000001]}"#,
            "`extra[0]`: this integer is too long",
        ),
        (r#"{"rush": "yes"}"#, "`rush`: expected a boolean"),
        (r#"{"size": "Huge"}"#, r#""Large""#),
        (r#"{"currency": "x"}"#, "unknown field; the fields are `"),
        (
            r#"{"nots": "x"}"#,
            "`nots`: unknown field; did you mean `note`?",
        ),
        (
            r#"{"lines": "[{\"code\": \"A"}"#,
            "`lines`: the contents were cut off",
        ),
        (r#"{"note": "half a sen"#, "smaller pieces"),
        ("[1]", "the arguments: expected an object"),
    ];
    for (written, wording) in cases {
        assert_has(
            &call(&commands![order], "order", written).await,
            &["[ERROR] ", wording],
        );
    }
}

#[tokio::test]
async fn all_problems_come_in_one_error() {
    let good = json!({"code": "AB", "count": 1});
    let lines = json!([{"code": "a", "count": 0}, {"count": 100}, good, good]);
    assert_eq!(
        call(&commands![order], "order", json!({ "lines": lines })).await,
        "[ERROR] invalid arguments for `order`:\n\
         - `lines`: expected at most 3 items, got an array of 4 items\n\
         - `lines[0].code`: expected at least 2 characters, got \"a\"\n\
         - `lines[0].code`: expected a string that matches the pattern ^[A-Z]+$, got \"a\"\n\
         - `lines[0].count`: expected at least 1, got 0\n\
         - `lines[1].count`: expected at most 99, got 100\n\
         - `lines[1].code`: missing required field, expected a string"
    );
}

#[tokio::test]
async fn arguments_past_the_limits_are_refused() {
    let nested = |levels: usize| {
        format!(
            r#"{{"extra": {}{}}}"#,
            "[".repeat(levels - 1),
            "]".repeat(levels - 1)
        )
    };
    let registry = commands![order];
    assert!(
        call(&registry, "order", nested(64))
            .await
            .starts_with(r#"{"extra":[["#)
    );
    for levels in [65, 1_000_000] {
        assert_has(
            &call(&registry, "order", nested(levels)).await,
            &["more than 64 levels"],
        );
    }
    let huge = format!(r#"{{"note": "{}"}}"#, "x".repeat(8 << 20));
    assert_has(&call(&registry, "order", huge).await, &["larger than 8 MB"]);
}

#[tokio::test]
async fn a_template_token_on_a_name_is_dropped() {
    for name in [
        "order<|channel|>commentary",
        "functions.order:0",
        "<tool_call>order",
        " order\n",
    ] {
        assert_eq!(call(&commands![order], name, "{}").await, "{}", "{name}");
    }
    assert_has(
        &call(&commands![order], "or der", "{}").await,
        &["unknown command"],
    );
}

#[fellow::input]
struct Labelled {
    address: std::net::Ipv4Addr,
    #[serde(flatten)]
    labels: BTreeMap<String, u8>,
}

#[tokio::test]
async fn extra_fields_can_be_collected_and_serde_has_the_last_word() {
    let label = |args: Labelled, _| async move { format!("{} {:?}", args.address, args.labels) };
    let registry = Registry::from(Command::new("label", "Labels.", label));
    let said = call(
        &registry,
        "label",
        json!({"address": "127.0.0.1", "rack": "4"}),
    )
    .await;
    assert_eq!(said, r#"127.0.0.1 {"rack": 4}"#);
    assert_has(
        &call(&registry, "label", json!({"address": "home"})).await,
        &["`address`: invalid IPv4"],
    );
}

#[tokio::test]
async fn json_of_a_struct_is_a_calls_arguments() {
    let registry = commands![order];
    let context = Context::default();
    let line = Line {
        code: "AB".to_owned(),
        count: 2,
    };
    let lines = Json(BTreeMap::from([("lines", [line])]));
    assert_eq!(
        registry.call("order", lines, &context).await.text(),
        r#"{"lines":[{"code":"AB","count":2}]}"#
    );
    let no_json = Json(BTreeMap::from([((1, 2), 3)]));
    assert_has(
        registry.call("order", no_json, &context).await.text(),
        &["[ERROR]", "key must be a string"],
    );
}
