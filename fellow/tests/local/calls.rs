//! Constrained decoding, against models that try to break the rules.

use fellow::{Client, CommandSpec, ErrorKind, Finish, ModelSettings, Reply, Request, ToolChoice};
use serde_json::{Value, json};

use crate::{ask, toy_model::ToyModel};

const OPENING: &str = r#"<tool_call>[{"name": "paint", "arguments": {"colour": "#;

fn paint(colour: Value) -> [CommandSpec; 1] {
    let schema =
        json!({"type": "object", "properties": {"colour": colour}, "required": ["colour"]});
    [CommandSpec::new("paint", "Paints the wall.", schema)]
}

async fn reply_of(script: &[&str], commands: &[CommandSpec]) -> Reply {
    let model = ToyModel::saying(script);
    let (reply, pieces) = ask(&model.client(), &["Go".into()], commands)
        .await
        .unwrap();
    assert_eq!(pieces.concat(), reply.message().text());
    assert_eq!(reply.finish(), Finish::Complete);
    reply
}

fn calls(reply: &Reply) -> Vec<(&str, &str)> {
    reply
        .message()
        .calls()
        .iter()
        .map(|call| (call.name(), call.raw_arguments()))
        .collect()
}

/// Whether the model, which wants to call with this colour, gets to.
async fn allows(colour: &Value, wanted: &str) -> bool {
    let reply = reply_of(
        &[&format!("{OPENING}{wanted}}}}}]")],
        &paint(colour.clone()),
    )
    .await;
    calls(&reply) == [("paint", format!(r#"{{"colour": {wanted}}}"#).as_str())]
}

#[tokio::test]
async fn an_invented_command_becomes_a_registered_one() {
    let script = ["<tool", r#"_call>[{"name": ""#, "demolish"];
    let reply = reply_of(&script, &paint(json!({"const": "red"}))).await;
    assert_eq!(calls(&reply), [("paint", r#"{"colour": "red"}"#)]);
    assert_eq!(reply.message().text(), "");
}

#[tokio::test]
async fn a_tool_choice_is_obeyed_or_refused() {
    let model = ToyModel::saying(&[&format!(r#"{OPENING}"red"}}}}]"#)]);
    let client = model.client();
    let messages = ["Go".into()];
    let commands = paint(json!({"const": "red"}));
    let choosing = async |choice| {
        let settings = ModelSettings::new().with_tool_choice(choice);
        let request = Request::new(&messages).with_commands(&commands);
        client.complete(request.with_settings(&settings)).await
    };
    assert_eq!(calls(&choosing(ToolChoice::Auto).await.unwrap()).len(), 1);
    assert_eq!(calls(&choosing(ToolChoice::None).await.unwrap()), []);
    let refusal = choosing(ToolChoice::Required).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Setup);
}

#[tokio::test]
async fn a_value_that_fits_the_schema_is_kept_and_any_other_is_not() {
    let object = json!({"type": "object", "properties": {"r": {"type": "integer"}}});
    for (colour, fitting, other) in [
        (json!({"type": "string"}), r#""</tool_call> ]""#, "12"),
        (json!({"enum": ["red", "blue"]}), r#""red""#, r#""green""#),
        (
            json!({"type": "integer", "format": "uint8", "maximum": 255}),
            "200",
            "300",
        ),
        (
            json!({"type": "string", "pattern": "^x[0-9]$"}),
            r#""x7""#,
            r#""y7""#,
        ),
        (
            json!({"anyOf": [{"type": "null"}, object]}),
            r#"{"r": 2}"#,
            r#"{"unknown": 2}"#,
        ),
        (
            json!({"type": "array", "items": object}),
            r#"[{"r": 2}]"#,
            r#"[{"unknown": 2}]"#,
        ),
        (
            json!({"type": "boolean", "default": true}),
            "true",
            r#"true, "unknown": 2"#,
        ),
    ] {
        assert!(allows(&colour, fitting).await, "{fitting} was refused");
        assert!(!allows(&colour, other).await, "{other} was let through");
    }
}

#[tokio::test]
async fn maps_and_flattened_enums_keep_their_fields() {
    let map = json!({"type": "object", "additionalProperties": {"type": "integer"}});
    let flattened = json!({
        "type": "object",
        "properties": {"r": {"type": "integer"}},
        "anyOf": [{"properties": {"g": {"type": "integer"}}, "required": ["g"]}],
    });
    for colour in [map, flattened] {
        assert!(allows(&colour, r#"{"r": 2, "g": 3}"#).await, "{colour}");
    }
}

#[tokio::test]
async fn a_pattern_that_looks_ahead_is_left_to_validation() {
    let colour = json!({"type": "string", "pattern": "^(?!black)"});
    assert!(allows(&colour, r#""red""#).await);
}

#[tokio::test]
async fn a_schema_that_nothing_fits_is_an_error_that_names_the_command() {
    let commands = paint(json!({"type": "integer", "minimum": 2, "maximum": 1}));
    let model = ToyModel::saying(&["ok"]);
    let error = ask(&model.client(), &["Go".into()], &commands)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    assert!(error.message().contains("`paint`"), "{error}");
}

#[tokio::test]
async fn text_may_come_before_several_calls() {
    let [paint] = paint(json!({"type": "integer"}));
    let rest = CommandSpec::new(
        "rest",
        "Rests.",
        json!({"type": "object", "properties": {}}),
    );
    let script = [
        "On it. ",
        OPENING,
        r#"7}}, {"name": "rest", "arguments": {}}]"#,
    ];
    let reply = reply_of(&script, &[paint, rest]).await;
    assert_eq!(reply.message().text(), "On it. ");
    assert_eq!(
        calls(&reply),
        [("paint", r#"{"colour": 7}"#), ("rest", "{}")]
    );
    assert_ne!(
        reply.message().calls()[0].id(),
        reply.message().calls()[1].id()
    );
}

#[tokio::test]
async fn text_that_only_looks_like_a_call_is_all_streamed() {
    let reply = reply_of(&["a <tool", "box> <to"], &paint(json!({}))).await;
    assert_eq!(reply.message().text(), "a <toolbox> <to");
    let reply = reply_of(&[OPENING, "1}}]</tool_call>"], &[]).await;
    assert_eq!(
        reply.message().text(),
        format!("{OPENING}1}}}}]</tool_call>")
    );
    assert_eq!(calls(&reply), []);
}

#[tokio::test]
async fn an_empty_list_of_calls_is_replaced_by_words() {
    let reply = reply_of(&["<tool_call>", "[]"], &paint(json!({}))).await;
    assert_eq!(calls(&reply), []);
    assert_eq!(
        reply.message().text(),
        "]",
        "the model's next choice at the start of the reply"
    );
}

#[tokio::test]
async fn a_call_that_is_cut_off_is_left_out() {
    let model = ToyModel::saying(&["On it. ", OPENING, "\"re"]);
    let client = model.builder().max_reply_tokens(3).build().unwrap();
    let (reply, _) = ask(&client, &["Go".into()], &paint(json!({})))
        .await
        .unwrap();
    assert_eq!((reply.finish(), calls(&reply)), (Finish::Length, vec![]));
    assert_eq!(reply.message().text(), "On it. ");
}
