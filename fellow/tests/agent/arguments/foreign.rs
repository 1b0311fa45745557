//! A schema that is not ours is obeyed, not interpreted.

use fellow::{Agent, Command, Json, Registry};
use serde_json::{Value, json};

use crate::fixtures::*;

/// A command `it`, whose result is the arguments that it got.
pub(super) fn echo(schema: Value) -> Registry {
    Command::from_schema("it", "Echoes.", schema, |args, _| async { Json(args) }).into()
}

fn with_v(schema: Value) -> Registry {
    echo(json!({"type": "object", "properties": {"v": schema}}))
}

#[tokio::test]
async fn valid_arguments_arrive_as_they_were_sent() {
    let cases = [
        (json!({"type": "boolean", "default": true}), json!({})),
        (json!({"type": ["string", "null"]}), json!({"v": null})),
        (
            json!({"type": "string", "nullable": true}),
            json!({"v": null}),
        ),
        (json!({"type": "string"}), json!({"v": "", "other": 1})),
        (json!({"type": "integer"}), json!({"v": 7.0})),
        (json!({"multipleOf": 0.01}), json!({"v": 19.99})),
        (json!({"not": {"multipleOf": 0.05}}), json!({"v": 0.07})),
        (
            json!({"pattern": r"^\s+$"}),
            json!({"v": "\u{a0}\u{2009}\u{3000}"}),
        ),
        (
            json!({"pattern": r"^[\w-.]+\/[^]{x}$"}),
            json!({"v": "a-b.c/\n{x}"}),
        ),
        (json!({"format": "email"}), json!({"v": "none"})),
        (
            json!({"type": "file", "required": true, "title": 7}),
            json!({"v": 1}),
        ),
        (
            json!({"items": [{"type": "string"}]}),
            json!({"v": ["a", 1]}),
        ),
    ];
    for (schema, valid) in cases {
        let got = call(&with_v(schema.clone()), "it", &valid).await;
        assert_eq!(got, valid.to_string(), "{schema}");
    }
}

/// The wording with the feature `json-schema`, or the one without it.
fn either(with: &'static str, without: &'static str) -> &'static str {
    if cfg!(feature = "json-schema") {
        return with;
    }
    without
}

#[tokio::test]
async fn a_rare_keyword_is_enforced_or_else_names_the_feature() {
    let anchored = json!({"$ref": "#a", "$defs": {"a": {"$anchor": "a", "type": "boolean"}}});
    let rebased = json!({
        "$id": "urn:inner", "allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"type": "boolean"}},
    });
    for (schema, valid, invalid) in [
        (json!({"pattern": "^(?!admin)"}), json!("a"), json!("admin")),
        (json!({"pattern": r"^(\p{L})\1$"}), json!("éé"), json!("ée")),
        (json!({"unevaluatedItems": false}), json!([]), json!([1])),
        (
            json!({"unevaluatedProperties": false}),
            json!({}),
            json!({"a": 1}),
        ),
        (anchored, json!(true), json!([])),
        (rebased, json!(true), json!([])),
    ] {
        let registry = echo(json!({"properties": {"v": schema}, "$defs": {"a": {}}}));
        let built = Agent::builder(script()).commands(registry.clone()).build();
        if cfg!(feature = "json-schema") {
            let valid = json!({ "v": valid });
            assert_eq!(call(&registry, "it", &valid).await, valid.to_string());
        } else {
            assert_has(built.unwrap_err().message(), &["`it`", "`json-schema`"]);
        }
        let said = call(&registry, "it", json!({ "v": invalid })).await;
        assert_has(&said, &["[ERROR]"]);
    }
}

#[tokio::test]
async fn references_that_form_a_cycle_refuse_the_call() {
    let registry = with_v(json!({"allOf": [{"$ref": "#/properties/v"}]}));
    assert_has(&call(&registry, "it", r#"{"v": 1}"#).await, &["[ERROR]"]);
}

#[tokio::test]
async fn every_assertion_is_enforced_and_explained() {
    let needs_b = json!({"if": {"required": ["a"]}, "then": {"required": ["b"]}});
    let cases = [
        (
            json!({"not": {"const": "root"}}),
            json!("root"),
            "not allowed",
        ),
        (json!({"multipleOf": 5}), json!(7), "a multiple of 5, got 7"),
        (
            json!({"multipleOf": 2}),
            json!(9007199254740993u64),
            "a multiple of 2",
        ),
        (
            json!({"not": {"multipleOf": 0.01}}),
            json!(19.99),
            "not allowed",
        ),
        (json!({"maximum": i64::MAX}), json!(1u64 << 63), "at most"),
        (
            json!({"minimum": 0, "exclusiveMinimum": true}),
            json!(0),
            "more than 0",
        ),
        (
            json!({"dependentRequired": {"a": ["b"]}}),
            json!({"a": 1}),
            either("'b' required", r#"{"dependentRequired":{"a":["b"]}}"#),
        ),
        (
            needs_b,
            json!({"a": 1}),
            either("missing properties 'b'", r#""then":{"required":["b"]}"#),
        ),
        (
            json!({"pattern": r"^[^\s]$"}),
            json!("\u{a0}"),
            "the pattern",
        ),
        (
            json!({"oneOf": [{}, {"minimum": 0}]}),
            json!(1),
            "several forms",
        ),
        (json!({"contains": {"const": 1}}), json!([2]), "contains"),
    ];
    for (schema, invalid, wording) in cases {
        let got = call(&with_v(schema), "it", json!({"v": invalid})).await;
        assert_has(
            &got,
            &["[ERROR] invalid arguments for `it`:\n- `v`: ", wording],
        );
    }
    let rounded = call(&echo(json!({})), "it", r#"{"v": 25000000000000000001}"#).await;
    assert_has(&rounded, &["`v`: this integer is too long"]);
}

#[tokio::test]
async fn references_hold_in_a_large_schema() {
    let field = |n| (format!("a/{n} é"), json!({"$ref": "#/$defs/even"}));
    let mut fields = Value::from_iter((0..1100).map(field));
    fields["self"] = json!({"$ref": "#"});
    let registry = echo(json!({"properties": fields, "$defs": {"even": {"multipleOf": 2}}}));
    let nested = |n| json!({"self": {"a/7 é": n}});
    assert_eq!(
        call(&registry, "it", nested(2)).await,
        nested(2).to_string()
    );
    assert_has(
        &call(&registry, "it", nested(3)).await,
        &["a multiple of 2"],
    );
}

#[tokio::test]
async fn a_repair_must_give_valid_arguments() {
    let registry = with_v(json!({"type": "integer", "not": {"const": 13}}));
    assert_eq!(call(&registry, "it", r#"{"v": null}"#).await, "{}");
    assert_eq!(
        call(&registry, "it", r#"{"v": "7", "w": "7"}"#).await,
        r#"{"v":7,"w":"7"}"#
    );
    assert_has(
        &call(&registry, "it", r#"{"v": "13"}"#).await,
        &["not allowed"],
    );
}

#[test]
fn null_is_offered_where_it_may_differ_from_leaving_out() {
    let sent = |schema| {
        let registry = with_v(schema);
        registry.get("it").unwrap().spec().parameters()["properties"]["v"]["type"].clone()
    };
    let nullable = json!(["string", "null"]);
    assert_eq!(sent(json!({"type": nullable})), nullable);
    assert_eq!(sent(json!({"type": nullable, "default": null})), "string");
}

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_runs_nothing_and_reads_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("any.json");
    std::fs::write(&file, "{}").unwrap();
    let to_file = json!({"$ref": format!("file://{}", file.display())});
    for schema in [
        to_file,
        json!({"$ref": "#/$defs/gone"}),
        json!({"pattern": "("}),
    ] {
        let registry = with_v(schema);
        assert_has(&call(&registry, "it", "{}").await, &["cannot be enforced"]);
        let error = Agent::builder(script())
            .commands(registry)
            .build()
            .unwrap_err();
        assert_has(error.message(), &["`it`", "cannot be enforced"]);
    }
}

#[tokio::test]
async fn overlapping_recursive_unions_do_not_take_for_ever() {
    let branch = |tag| json!({"properties": {"v": {"$ref": "#"}, "op": {"const": tag}}});
    let registry = echo(json!({"anyOf": [branch("and"), branch("or"), branch("not")]}));
    let nested = |levels| (0..levels).fold(json!({}), |inner, _| json!({"v": inner, "op": "not"}));
    assert_eq!(
        call(&registry, "it", nested(6)).await,
        nested(6).to_string()
    );
    assert_has(
        &call(&registry, "it", nested(60)).await,
        &["a simpler value"],
    );
}
