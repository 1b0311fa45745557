//! Commands and checks that several files use.

use fellow::{Agent, Command, Context, Error, Registry, testing::ScriptedClient};
use serde_json::{Value, json};

pub(crate) const MB: usize = 1 << 20;

/// A command named `it`, whose result is the arguments that it got.
pub(crate) fn echo(schema: Value) -> Command {
    Command::from_schema("it", "Echoes.", schema, |got: Value, _| async move {
        got.to_string()
    })
}

/// The schema of an object with the one field `a`.
pub(crate) fn with_field(schema: Value) -> Value {
    json!({"type": "object", "properties": {"a": schema}})
}

pub(crate) async fn call(command: Command, arguments: impl std::fmt::Display) -> String {
    Registry::from(command)
        .call("it", arguments, &Context::default())
        .await
        .text()
        .to_owned()
}

/// The form in which a schema is sent, unless no agent can be built with it.
pub(crate) fn portable(schema: Value) -> Result<Value, Error> {
    let command = echo(schema);
    Agent::builder(ScriptedClient::new())
        .commands(command.clone())
        .build()?;
    Ok(command.spec().parameters().clone())
}

/// Arguments that are this many levels deep.
pub(crate) fn nested(levels: usize) -> String {
    format!(
        r#"{{"a":{}{}}}"#,
        "[".repeat(levels - 1),
        "]".repeat(levels - 1)
    )
}

/// The text as a JSON string, with escapes that do not double when this is done again.
pub(crate) fn thinly_quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', r"\u005c").replace('"', r"\u0022")
    )
}

#[track_caller]
pub(crate) fn assert_has(text: &str, piece: &str) {
    assert!(text.contains(piece), "{piece:?} is not in {text:.500}");
}
