//! Arguments that repair and validation could get wrong.

use fellow::Call;
use serde_json::{Value, json};

use crate::fixtures::*;

#[tokio::test]
async fn items_that_are_equal_once_repaired_are_not_unique() {
    let set = |items| echo(with_field(json!({"items": items, "uniqueItems": true})));
    for (items, twice) in [
        (json!({"type": "integer"}), json!([1, "1"])),
        (json!({"enum": ["a", "b"]}), json!(["a", "A"])),
        (
            with_field(json!({"type": "integer"})),
            json!([{}, {"a": null}]),
        ),
    ] {
        assert_has(
            &call(set(items), json!({"a": twice})).await,
            "no item twice",
        );
    }
    assert_eq!(
        call(set(json!({"type": "integer"})), r#"{"a": [1, "2"]}"#).await,
        r#"{"a":[1,2]}"#
    );
}

#[tokio::test]
async fn an_empty_string_stays_if_a_later_branch_takes_it() {
    let branches = ["integer", "string"].map(|kind| with_field(json!({"type": kind})));
    assert_eq!(
        call(echo(json!({"anyOf": branches})), r#"{"a":""}"#).await,
        r#"{"a":""}"#
    );
}

#[tokio::test]
async fn a_field_that_is_left_out_does_not_count_as_a_field() {
    let mut schema = with_field(json!({"type": "integer"}));
    schema["minProperties"] = 1.into();
    assert_has(
        &call(echo(schema), r#"{"a":null}"#).await,
        "at least 1 fields",
    );
}

#[test]
fn what_a_strict_parser_refuses_is_not_sent_back() {
    for written in [r#"{"a": "\ud83d"}"#, r#"{"\udc00": 1}"#, r#"{"a": 1e999}"#] {
        assert_eq!(Call::new("id", "it", written).arguments(), "{}");
    }
    let sound = r#"{"a": "\ud83d\ude00", "b": [1e99, -1, null, true]}"#;
    assert_eq!(Call::new("id", "it", sound).arguments(), sound);
}

#[tokio::test]
async fn serde_jsons_own_marker_is_no_way_past_the_depth_limit() {
    let hidden = Value::from(nested(100));
    for key in [
        "$serde_json::private::RawValue",
        r"\u0024serde_json::private::RawValue",
    ] {
        let written = format!(r#"{{"{key}": {hidden}}}"#);
        assert_has(&call(echo(json!({})), &written).await, "is reserved");
        assert_eq!(Call::new("id", "it", written).arguments(), "{}");
    }
}

#[tokio::test]
async fn json_may_be_in_a_string_four_times_over() {
    let quoted = |times| (0..times).fold("{}".to_owned(), |text, _| thinly_quoted(&text));
    let command = echo(with_field(json!({"type": "object"})));
    assert_eq!(call(command.clone(), quoted(4)).await, "{}");
    assert_eq!(
        call(command, format!(r#"{{"a":{}}}"#, quoted(4))).await,
        r#"{"a":{}}"#
    );
}

#[tokio::test]
async fn arguments_are_an_object_even_if_the_schema_does_not_say_so() {
    for written in ["7", "[1]", r#""text""#] {
        assert_has(
            &call(echo(json!({"properties": {}})), written).await,
            "expected an object",
        );
    }
}
