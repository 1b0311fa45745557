//! What a host has chosen to show, beyond text and each call's name and state.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::{journal::PendingCall, output::CommandOutput};

/// Each set holds the names of commands.
#[derive(Debug, Clone, Default)]
pub(super) struct Shown {
    pub(super) reasoning: bool,
    pub(super) arguments: HashSet<String>,
    pub(super) results: HashSet<String>,
    pub(super) logs: HashSet<String>,
    pub(super) questions: HashSet<String>,
}

impl Shown {
    pub(super) fn input(&self, command: &str, arguments: &Value) -> Value {
        if self.arguments.contains(command) && arguments.is_object() {
            arguments.clone()
        } else {
            Value::Object(Map::new())
        }
    }

    /// What is shown of a call that succeeded.
    pub(super) fn output(&self, command: &str, output: &CommandOutput) -> Value {
        if !self.results.contains(command) {
            return Value::Null;
        }
        match serde_json::from_str(output.text()) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => json,
            _ => output.text().into(),
        }
    }

    pub(super) fn question(&self, call: &PendingCall) -> Option<String> {
        if self.questions.contains(call.name()) {
            Some(call.reason().to_owned())
        } else {
            None
        }
    }
}
