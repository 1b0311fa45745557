//! Arguments at, under and far over 8 MB and 64 levels, through a whole run.

use fellow::{Agent, Command, Stop, testing::ScriptedClient};
use serde_json::{Value, json};

use crate::{capped::capped, fixtures::*};

const LIMIT: usize = 8 * MB;

/// The result that the model gets for a call with these arguments.
async fn result(schema: Value, arguments: String) -> String {
    let client = ScriptedClient::new().call("it", arguments).text("Done.");
    let command = Command::from_schema("it", "Does it.", schema, |_, _| async {});
    let agent = Agent::builder(client.clone())
        .commands(command)
        .build()
        .unwrap();
    assert_eq!(agent.run("Go.").await.unwrap().stop(), Stop::Finished);
    client.requests()[1].last_text()
}

fn text_of(bytes: usize) -> String {
    format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes - 8))
}

/// As many of the pieces as the limit allows, between `open` and `close`.
fn filled(open: &str, piece: impl Fn(usize) -> String, close: &str) -> String {
    let mut text = open.to_owned() + &piece(0);
    for piece in (1..).map(piece) {
        if text.len() + 1 + piece.len() + close.len() > LIMIT {
            break;
        }
        text.extend([",", &piece]);
    }
    text + close
}

async fn list(items: Value, item: &str) -> String {
    let schema = with_field(json!({"type": "array", "items": items}));
    result(schema, filled(r#"{"a":["#, |_| item.to_owned(), "]}")).await
}

fn lists_of_text() -> Value {
    let list = json!({"type": "array", "items": {"$ref": "#/properties/a"}, "uniqueItems": true});
    with_field(json!({"anyOf": [list, {"type": "string", "pattern": "^x"}]}))
}

capped! {
    async fn the_size_limit_is_exact(150 MB, 60 s) {
        let schema = with_field(json!({"type": "string"}));
        assert_eq!(result(schema.clone(), text_of(LIMIT)).await, "[OK]");
        assert_has(&result(schema, text_of(LIMIT + 1)).await, "larger than 8 MB");
    }

    async fn arguments_of_100_mb_are_refused_unread(300 MB, 5 s) {
        let numbers = [r#"{"a":["#, &"0,".repeat(50 * MB), "0]}"].concat();
        assert_has(&result(json!({}), numbers).await, "larger than 8 MB");
    }

    async fn any_megabyte_is_handled_or_refused_in_100_mb(100 MB, 60 s) {
        let megabyte = |piece: &str| format!(r#"{{"a":[{}0]}}"#, format!("{piece},").repeat(MB / (piece.len() + 1)));
        let lists = "[".repeat(60) + &"]".repeat(60);
        let objects = r#"{"":"#.repeat(60) + "0" + &"}".repeat(60);
        for dense in [lists.as_str(), &objects, "0", "{}"] {
            assert_has(&result(json!({}), megabyte(dense)).await, "too many values");
        }
        let lists_only = with_field(json!({"items": {"type": "array"}}));
        assert_has(&result(lists_only, megabyte(&format!("\"{lists}\""))).await, "too many values");
        let padded = lists + &" ".repeat(1100);
        for sparse in ["1234", r#"{"id":12345678,"name":"Ada Lovelace"}"#, &padded] {
            assert_eq!(result(json!({}), megabyte(sparse)).await, "[OK]");
        }
    }

    async fn the_depth_limit_is_exact(50 MB, 5 s) {
        assert_eq!(result(lists_of_text(), nested(64)).await, "[OK]");
        assert_has(&result(lists_of_text(), nested(65)).await, "more than 64 levels");
    }

    async fn four_million_levels_are_refused(100 MB, 10 s) {
        assert_has(&result(json!({}), nested(4_000_000)).await, "more than 64 levels");
        let inside = json!({"a": nested(4_000_000)}).to_string();
        let schema = with_field(json!({"type": "object"}));
        assert_has(&result(schema, inside).await, "more than 64 levels");
    }

    async fn a_string_in_a_string_300_times_over_is_refused(100 MB, 20 s) {
        let layers = (0..300).fold(r#"{"b":"|"}"#.to_owned(), |inner, _| thinly_quoted(&inner));
        let onion = layers.replace('|', &"x".repeat(MB));
        assert_has(&result(json!({}), onion.clone()).await, "expected an object");
        let schema = with_field(json!({"type": "object"}));
        assert_has(&result(schema, format!(r#"{{"a":{onion}}}"#)).await, "expected an object");
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn a_long_text_at_the_deepest_level(150 MB, 120 s) {
        let open = "[".repeat(63);
        let close = "]".repeat(63);
        let arguments = format!(r#"{{"a":{open}"{}"{close}}}"#, "x".repeat(LIMIT - 200));
        assert_eq!(result(lists_of_text(), arguments).await, "[OK]");
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn a_long_text_in_a_string_at_every_level(150 MB, 60 s) {
        let wrap = |inner: String, _| thinly_quoted(&format!("[{inner}]"));
        let onion = (0..60).fold("\"|\"".to_owned(), wrap).replace('|', &"x".repeat(7 * MB));
        let schema = with_field(json!({"type": "array", "items": {"$ref": "#/properties/a"}}));
        assert_has(&result(schema, format!(r#"{{"a":{onion}}}"#)).await, "expected an array");
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn two_million_numbers(600 MB, 120 s) {
        assert_eq!(list(json!({"type": "integer"}), "1000").await, "[OK]");
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn a_million_repairs(1000 MB, 120 s) {
        assert_eq!(list(json!({"type": "integer"}), r#""7000""#).await, "[OK]");
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn two_million_problems(1000 MB, 120 s) {
        let problems = list(json!({"type": "boolean"}), "1000").await;
        assert!(problems.len() < 2000 && problems.ends_with("more problems"), "{problems}");
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn a_quarter_of_a_million_objects_in_a_union(600 MB, 180 s) {
        let form = |kind| with_field(json!({"type": kind}));
        let union = json!({"anyOf": [form("boolean"), form("integer")]});
        assert_eq!(list(union, r#"{"a":1000000000000000000}     "#).await, "[OK]");
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn four_million_lists_64_levels_deep_are_refused(100 MB, 180 s) {
        assert_has(&list(json!({}), &("[".repeat(62) + &"]".repeat(62))).await, "too many values");
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn a_million_unique_items(600 MB, 120 s) {
        let schema = with_field(json!({"type": "array", "uniqueItems": true}));
        assert_eq!(result(schema, filled(r#"{"a":["#, |n| n.to_string(), "]}")).await, "[OK]");
    }

    #[ignore = "takes long; .ci/slow/stress runs it"]
    async fn most_of_a_million_unknown_fields(500 MB, 120 s) {
        let arguments = filled("{", |n| format!(r#""{n}":0"#), "}");
        let closed = json!({"properties": {"a": {}}, "additionalProperties": false});
        assert_has(&result(closed, arguments).await, "the fields are `a`");
    }
}
