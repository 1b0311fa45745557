//! A typed handler gets what serde would read, and nothing that was sent is lost.
#![expect(dead_code, reason = "the fields are read through `Debug`")]

use std::{
    collections::BTreeMap,
    fmt::Debug,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
    },
};

use fellow::{
    Agent, Command, CommandInput, Context, Registry,
    policy::{Decision, Invocation},
    schemars::JsonSchema,
};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::fixtures::*;

/// A command `it`, whose result is its input as `Debug` shows it.
pub(super) fn showing<I: CommandInput + Debug + Send + 'static>() -> Registry {
    Command::new(
        "it",
        "Shows.",
        |input: I, _| async move { format!("{input:?}") },
    )
    .into()
}

pub(super) async fn got<I: CommandInput + Debug + Send + 'static>(
    arguments: impl ToString,
) -> String {
    call(&showing::<I>(), "it", arguments).await
}

pub(super) fn sent<I: CommandInput + Debug + Send + 'static>() -> Value {
    let registry = showing::<I>();
    registry.get("it").unwrap().spec().parameters().clone()
}

/// The arguments that a policy is shown.
pub(super) async fn shown(mut registry: Registry, arguments: &str) -> Value {
    registry.policy(|call: &Invocation, _: &Context| Decision::deny(call.arguments().to_string()));
    let said = call(&registry, "it", arguments).await;
    serde_json::from_str(said.strip_prefix("[ERROR] denied: ").unwrap()).unwrap()
}

fn next_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[fellow::input]
#[derive(Debug)]
struct Ticket {
    #[serde(default = "next_number")]
    number: u32,
}

#[tokio::test]
async fn a_computed_default_is_fresh_for_each_call_and_is_not_shown() {
    let registry = showing::<Ticket>();
    let first = call(&registry, "it", "{}").await;
    assert_has(&first, &["Ticket { number: "]);
    assert_ne!(first, call(&registry, "it", "{}").await);
    assert_eq!(
        sent::<Ticket>()["properties"]["number"].get("default"),
        None
    );
    assert_eq!(shown(registry, "{}").await, json!({}));
}

static TODAY: AtomicU32 = AtomicU32::new(1);

#[fellow::input]
#[derive(Debug)]
struct Dated {
    #[serde(default = "today")]
    day: u32,
}

fn today() -> u32 {
    TODAY.load(Ordering::Relaxed)
}

#[tokio::test]
async fn a_policy_is_not_shown_a_default_that_has_since_changed() {
    let registry = showing::<Dated>();
    TODAY.store(2, Ordering::Relaxed);
    assert_eq!(call(&registry, "it", "{}").await, "Dated { day: 2 }");
    assert_eq!(shown(registry, "{}").await, json!({}));
}

static SCHEMAS_MADE: AtomicU32 = AtomicU32::new(0);

fn count_schema(_: &mut fellow::schemars::Schema) {
    SCHEMAS_MADE.fetch_add(1, Ordering::Relaxed);
}

#[fellow::input]
#[derive(Debug)]
#[schemars(transform = count_schema)]
struct Counted {
    #[serde(default = "five_euros")]
    cents: u32,
    #[serde(default)]
    rush: bool,
}

#[tokio::test]
async fn showing_defaults_makes_no_schema() {
    let registry = showing::<Counted>();
    let made = SCHEMAS_MADE.load(Ordering::Relaxed);
    assert_eq!(
        shown(registry, "{}").await,
        json!({"cents": 500, "rush": false})
    );
    assert_eq!(SCHEMAS_MADE.load(Ordering::Relaxed), made);
}

#[tokio::test]
async fn a_policy_sees_the_defaults_of_a_type_with_derives_of_its_own() {
    static LIMIT: AtomicU32 = AtomicU32::new(1);

    #[derive(Debug, Deserialize, JsonSchema)]
    struct Plain {
        #[serde(default = "five_euros")]
        cents: u32,
        #[serde(default = "limit")]
        limit: u32,
    }
    fn limit() -> u32 {
        LIMIT.load(Ordering::Relaxed)
    }
    let registry = showing::<Plain>();
    LIMIT.store(2, Ordering::Relaxed);
    assert_eq!(shown(registry, "{}").await, json!({"cents": 500}));
}

#[tokio::test]
async fn a_policy_judges_the_very_value_that_the_handler_gets() {
    let judged = Arc::new(Mutex::new(String::new()));
    let witness = judged.clone();
    let mut registry = showing::<Ticket>();
    registry.policy(move |call: &Invocation, _: &Context| {
        assert!(call.input::<Dated>().is_none());
        *witness.lock().unwrap() = format!("{:?}", call.input::<Ticket>().unwrap());
        Decision::Allow
    });
    for arguments in ["{}", r#"{"number": "5000"}"#] {
        let handled = call(&registry, "it", arguments).await;
        assert_eq!(handled, *judged.lock().unwrap());
    }
    let made = Invocation::new(registry.get("it").unwrap(), json!({"number": 7}));
    assert_eq!(made.clone().input::<Ticket>().unwrap().number, 7);
}

#[fellow::input]
#[derive(Debug)]
struct Tip {
    #[serde(default = "five_euros", deserialize_with = "euros_as_cents")]
    cents: u32,
    #[serde(default = "a_month")]
    days: Option<u32>,
    #[serde(default)]
    parts: Vec<Tip>,
}

fn five_euros() -> u32 {
    500
}

fn a_month() -> Option<u32> {
    Some(30)
}

pub(super) fn euros_as_cents<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    Ok(u32::deserialize(from)?.saturating_mul(100))
}

#[tokio::test]
async fn a_default_is_serdes_own_and_a_policy_sees_it() {
    let defaults = "Tip { cents: 500, days: Some(30), parts: [] }";
    assert_eq!(got::<Tip>("{}").await, defaults);
    assert_eq!(got::<Tip>(r#"{"cents": null}"#).await, defaults);
    assert_eq!(
        shown(
            showing::<Tip>(),
            r#"{"days": null, "parts": [{"cents": "2"}]}"#
        )
        .await,
        json!({"cents": 500, "days": null, "parts": [{"cents": 2, "days": 30}]})
    );
}

#[tokio::test]
async fn null_is_none_even_where_the_default_is_not() {
    for arguments in [r#"{"days": null}"#, r#"{"days": "null"}"#] {
        assert_has(&got::<Tip>(arguments).await, &["days: None"]);
    }
    assert_eq!(
        sent::<Tip>()["properties"]["days"]["type"],
        json!(["integer", "null"])
    );
}

#[tokio::test]
async fn a_typed_output_has_serdes_defaults_and_exact_numbers() {
    let client = script()
        .call("final_answer", "{}")
        .call("final_answer", r#"{"value": 25000000000000000001}"#)
        .text("25000000000000000001")
        .text("null");
    let agent = Agent::builder(client).build().unwrap();
    let tip = agent.run("?").output::<Tip>().await.unwrap();
    assert_eq!(tip.into_output().unwrap().cents, 500);
    for _ in ["as a call", "as text"] {
        let large = agent.run("?").output::<u128>().await.unwrap();
        assert_eq!(large.into_output().unwrap(), 25000000000000000001);
    }
    let none = agent.run("?").output::<Option<Tip>>().await.unwrap();
    assert!(none.into_output().unwrap().is_none());
}

#[fellow::input]
#[derive(Debug)]
#[serde(untagged)]
enum Target {
    Folder { folder: String },
    File { folder: String, name: String },
}

#[fellow::input]
#[derive(Debug)]
#[serde(untagged, deny_unknown_fields)]
enum MendedTarget {
    Folder { folder: String },
    File { folder: String, name: String },
}

#[fellow::input]
#[derive(Debug)]
struct Targets {
    all: Vec<Option<Target>>,
}

#[tokio::test]
async fn an_earlier_variant_does_not_swallow_a_field() {
    let file = json!({"folder": "a", "name": "b"});
    assert_has(
        &got::<Target>(&file).await,
        &["[ERROR]", "`name` would be ignored", "deny_unknown_fields"],
    );
    assert_has(
        &got::<Targets>(json!({"all": [null, file]})).await,
        &["`all[1].name` would be ignored"],
    );
    assert_has(&got::<Target>(json!({"folder": "a"})).await, &["Folder {"]);
    assert_has(&got::<MendedTarget>(&file).await, &["File {"]);
}

#[fellow::input]
#[derive(Debug)]
struct Delete {
    table: String,
    #[serde(default)]
    mode: Mode,
    note: Option<String>,
    #[serde(flatten)]
    rows: Option<Rows>,
    #[serde(flatten)]
    page: Option<Page>,
}

#[fellow::input]
#[derive(Debug)]
struct Page {
    number: u32,
    size: u32,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct DerivedDelete {
    #[serde(flatten)]
    rows: Option<Rows>,
}

/// It is not `Serialize`, so the schema cannot show its default.
#[fellow::input]
#[derive(Debug, Default)]
enum Mode {
    #[default]
    Soft,
}

#[fellow::input]
#[derive(Debug)]
struct Rows {
    from: u32,
    to: u32,
    step: Option<u32>,
}

#[tokio::test]
async fn half_of_a_flattened_option_is_refused() {
    for (part, missing) in [("from", "`to`"), ("to", "`from`"), ("step", "`from`, `to`")] {
        assert_has(
            &got::<Delete>(json!({"table": "t", part: 1})).await,
            &[&format!("`{part}`: it would be ignored without {missing}.")],
        );
    }
    assert_has(
        &got::<DerivedDelete>(json!({"from": 1})).await,
        &["without `to`."],
    );
    let whole = json!({"table": "t", "from": 1, "to": 2});
    assert_has(&got::<Delete>(whole).await, &["Some(Rows { from: 1"]);
    let none = json!({"table": "t", "mode": "Soft", "note": "n", "from": null});
    assert_has(&got::<Delete>(none).await, &["rows: None"]);
}

#[fellow::input]
#[derive(Debug)]
struct Seats {
    names: BTreeMap<u32, String>,
}

#[tokio::test]
async fn a_map_with_number_keys_is_offered_with_its_values() {
    let names = &sent::<Seats>()["properties"]["names"];
    assert_eq!(names["additionalProperties"], json!({"type": "string"}));
    assert_has(names["description"].as_str().unwrap(), &[r"^\d+$"]);
    assert_has(
        &got::<Seats>(r#"{"names": {"7": "Ada"}}"#).await,
        &[r#"{7: "Ada"}"#],
    );
    assert_has(
        &got::<Seats>(r#"{"names": {"a": "Ada"}}"#).await,
        &["`names.a`: a key must match"],
    );
}

#[fellow::input]
#[derive(Debug)]
struct Large {
    count: Option<u128>,
    mass: Option<f64>,
    number: Option<serde_json::Number>,
}

#[tokio::test]
async fn a_large_integer_arrives_exactly_unless_the_field_is_a_float() {
    let large = "25000000000000000001";
    for count in [large.to_owned(), format!("\"{large}\"")] {
        assert_has(
            &got::<Large>(format!(r#"{{"count": {count}}}"#)).await,
            &[&format!("Some({large})")],
        );
    }
    assert_has(
        &got::<Large>(format!(r#"{{"mass": {large}}}"#)).await,
        &["Some(2.5e19)"],
    );
    assert_has(
        &got::<Large>(format!(r#"{{"number": {large}}}"#)).await,
        &["too long"],
    );
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Paint {
    /// #rrggbb, never a name
    ///
    /// Lower case, please.
    colour: String,
    #[schemars(title = "Gloss")]
    gloss: bool,
}

#[test]
fn a_doc_comment_that_starts_with_a_hash_is_sent_whole() {
    let schema = sent::<Paint>();
    assert_eq!(
        schema["properties"]["colour"]["description"],
        "#rrggbb, never a name\nLower case, please."
    );
    assert_eq!(schema["properties"]["gloss"]["description"], "Gloss");
    assert_eq!(schema.get("description"), None);
}

#[fellow::input]
#[derive(Debug)]
struct Unit;

#[tokio::test]
async fn a_unit_struct_is_an_input_without_fields() {
    assert!(
        Agent::builder(script())
            .commands(showing::<Unit>())
            .build()
            .is_ok()
    );
    assert_eq!(sent::<Unit>(), json!({"type": "object", "properties": {}}));
    assert_eq!(got::<Unit>("{}").await, "Unit");
    assert_has(&got::<Unit>(r#"{"a": 1}"#).await, &["unknown field"]);
}

#[tokio::test]
async fn a_pattern_that_backtracks_is_enforced_or_else_names_the_feature() {
    #[fellow::input]
    #[derive(Debug)]
    struct Name {
        #[schemars(pattern(r"^(?!admin)\p{L}+$"))]
        name: String,
    }
    if cfg!(not(feature = "json-schema")) {
        let agent = Agent::builder(script()).commands(showing::<Name>());
        return assert_has(agent.build().unwrap_err().message(), &["`json-schema`"]);
    }
    assert_has(&got::<Name>(json!({"name": "Zoë"})).await, &["Name {"]);
    for name in ["../1", "admin"] {
        assert_has(&got::<Name>(json!({ "name": name })).await, &["[ERROR]"]);
    }
}

#[test]
fn a_pattern_that_cannot_be_read_is_an_error_when_the_agent_is_built() {
    #[fellow::input]
    #[derive(Debug)]
    struct Unreadable {
        #[schemars(pattern("^(a"))]
        name: String,
    }
    let agent = Agent::builder(script()).commands(showing::<Unreadable>());
    assert_has(agent.build().unwrap_err().message(), &["`it`", "^(a"]);
}
