//! The fields of a body besides its messages and tools.

use serde_json::{Map, Value};

use super::body::push_json;
use crate::{
    client::{CommandSpec, ModelSettings, Request, ToolChoice},
    error::Error,
    message::{Message, Role},
    text::nearest_first,
};

const MAX_LISTED_COMMANDS: usize = 10;

/// The settings for one request, and the tool choice that it sends.
pub(crate) fn settings_for(
    request: Request<'_>,
    defaults: &ModelSettings,
) -> Result<(ModelSettings, Option<ToolChoice>), Error> {
    let settings = request.settings().or(defaults);
    check_temperature(&settings)?;
    if request.commands().is_empty() {
        return Ok((settings, None));
    }
    if let Some(ToolChoice::Command(name)) = settings.tool_choice() {
        check_is_offered(name, request.commands())?;
    }
    // A call is not forced again after a result, or the model could never answer.
    let follows_result = request.messages().last().map(Message::role) == Some(Role::Tool);
    let choice = match settings.tool_choice() {
        Some(ToolChoice::Required | ToolChoice::Command(_)) if follows_result => None,
        choice => choice.cloned(),
    };
    Ok((settings, choice))
}

pub(crate) fn check_temperature(settings: &ModelSettings) -> Result<(), Error> {
    if settings
        .temperature()
        .is_some_and(|value| !value.is_finite())
    {
        return Err(Error::setup("the temperature must be a finite number"));
    }
    Ok(())
}

fn check_is_offered(name: &str, commands: &[CommandSpec]) -> Result<(), Error> {
    if commands.iter().any(|spec| spec.name() == name) {
        return Ok(());
    }
    let mut nearest = nearest_first(name, commands.iter().map(CommandSpec::name));
    nearest.truncate(MAX_LISTED_COMMANDS);
    Err(Error::setup(format!(
        "the tool choice is `{name}`, but no such command is offered. The nearest are: {}",
        nearest.join(", ")
    )))
}

/// Writes the fields of the object `standard`, changed by the host's `extra` ones, less those that
/// are null or `left_out`.
pub(crate) fn push_fields(
    body: &mut Vec<u8>,
    mut standard: Value,
    extra: &Map<String, Value>,
    left_out: &[&str],
) {
    let Some(fields) = standard.as_object_mut() else {
        return;
    };
    merge(fields, extra);
    for (name, value) in fields {
        if !value.is_null() && !left_out.contains(&name.as_str()) {
            body.push(b',');
            push_json(body, name);
            body.push(b':');
            push_json(body, value);
        }
    }
}

fn merge(fields: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(standard)), Value::Object(more)) => merge(standard, more),
            (Some(_), Value::Null) => drop(fields.shift_remove(name)),
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}
