//! Schemas that the rewriting could get wrong.

use serde_json::json;

use crate::fixtures::*;

#[test]
fn a_keyword_with_a_malformed_value_is_not_sent() {
    let sloppy = json!({
        "type": "number", "required": true, "exclusiveMinimum": true, "minimum": 0,
        "description": null, "enum": "a", "pattern": {"$ref": "#"},
    });
    let sent = portable(with_field(sloppy)).unwrap();
    assert_eq!(sent, with_field(json!({"type": "number", "minimum": 0})));
}

#[test]
fn a_type_that_names_nothing_is_sent_as_any_value() {
    let any = portable(with_field(json!({}))).unwrap();
    for name in [
        json!("any"),
        json!([]),
        json!(null),
        json!(["string", "file"]),
    ] {
        assert_eq!(portable(with_field(json!({"type": name}))).unwrap(), any);
    }
}
