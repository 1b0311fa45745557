//! The fields of a body besides its messages and tools.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{json::push_json, string::push_string};
use crate::{
    client::{CommandSpec, ModelSettings, ReasoningEffort, Request, ToolChoice},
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
        Some(choice) if choice.forces_a_call() && follows_result => None,
        choice => choice.cloned(),
    };
    Ok((settings, choice))
}

/// The effort nearest to `wanted` among those that a model has, and the higher of two that are as
/// near.
pub(crate) fn nearest_effort(
    wanted: ReasoningEffort,
    ascending: &[ReasoningEffort],
) -> Option<ReasoningEffort> {
    let efforts = ascending.iter().rev().copied();
    efforts.min_by_key(|effort| (*effort as u8).abs_diff(wanted as u8))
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

/// Writes the fields that follow the list of messages, as the host's `extra` ones change them.
pub(crate) struct Fields<'a> {
    body: &'a mut Vec<u8>,
    extra: &'a Map<String, Value>,
    /// The extra fields that have been dealt with.
    done: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(body: &'a mut Vec<u8>, extra: &'a Map<String, Value>) -> Self {
        Self {
            body,
            extra,
            done: Vec::new(),
        }
    }

    pub(crate) fn set(&mut self, name: &'static str, value: impl Serialize) {
        let Some(change) = self.extra.get(name) else {
            return self.write(name, &value);
        };
        self.done.push(name);
        let mut value = json!(value);
        merge(&mut value, change);
        if !value.is_null() {
            self.write(name, &value);
        }
    }

    pub(crate) fn set_if_some(&mut self, name: &'static str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.set(name, value);
        }
    }

    pub(crate) fn set_unless_null(&mut self, name: &'static str, value: Value) {
        if !value.is_null() {
            self.set(name, value);
        }
    }

    /// Keeps an extra field of this name out of the request.
    pub(crate) fn leave_out(&mut self, name: &'static str) {
        if self.extra.contains_key(name) {
            self.done.push(name);
        }
    }

    pub(super) fn finish(mut self) {
        for (name, value) in self.extra {
            if !value.is_null() && !self.done.contains(&name.as_str()) {
                self.write(name, value);
            }
        }
    }

    fn write(&mut self, name: &str, value: &impl Serialize) {
        self.body.push(b',');
        push_string(self.body, name);
        self.body.push(b':');
        push_json(self.body, value);
    }
}

fn merge(value: &mut Value, change: &Value) {
    let (Value::Object(fields), Value::Object(changes)) = (&mut *value, change) else {
        return value.clone_from(change);
    };
    for (name, change) in changes {
        match fields.get_mut(name) {
            Some(_) if change.is_null() => drop(fields.shift_remove(name)),
            Some(field) => merge(field, change),
            None => drop(fields.insert(name.clone(), change.clone())),
        }
    }
}
