//! The candidate's commands at every depth, by which calls are compared.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::{
    call::plain,
    command::{Command, Registry, policy::Invocation},
};

/// An effect is the same whichever agent makes it, so these go by their names alone.
pub(super) struct Commands(HashMap<String, Command>);

/// A call as the candidate would read it: under its command's present name, and with its defaults.
#[derive(Clone)]
pub(super) struct Reading {
    pub(super) name: String,
    pub(super) arguments: Value,
}

/// It is the same for calls that are equal.
pub(super) type Key = (String, String);

impl Commands {
    pub(super) fn of(registry: &Registry) -> Self {
        let mut all: Vec<&Command> = registry.iter().collect();
        let mut next = 0;
        while let Some(command) = all.get(next).copied() {
            all.extend(
                command
                    .sub_agent()
                    .iter()
                    .flat_map(|agent| agent.rules.registry.iter()),
            );
            next += 1;
        }
        let present = all.iter().map(|command| (command.name(), command));
        let former = all
            .iter()
            .flat_map(|command| command.names().map(move |name| (name, command)));
        let mut by_name = HashMap::new();
        for (name, command) in present.chain(former) {
            by_name
                .entry(name.to_owned())
                .or_insert_with(|| (*command).clone());
        }
        Self(by_name)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Command> {
        self.0.get(name)
    }

    /// Whether a call of this name would be an effect of its own. It errs towards yes.
    pub(super) fn has_effects(&self, name: &str) -> bool {
        self.get(name)
            .is_none_or(|command| !command.is_read_only() && command.has_hosts_handler())
    }

    pub(super) fn read(&self, name: &str, arguments: &str) -> Reading {
        let command = self.get(name);
        let accepted = command.and_then(|command| {
            let accepted = command.reader().read(arguments).ok()?;
            Some(Invocation::accepted(command, accepted).arguments().clone())
        });
        let as_written = || serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into());
        Reading {
            name: command.map_or(name, Command::name).to_owned(),
            arguments: accepted.unwrap_or_else(as_written),
        }
    }

    /// How many fields two calls share. `None` if they cannot be meant for the same thing.
    pub(super) fn likeness(&self, one: &Reading, other: &Reading) -> Option<usize> {
        let agrees =
            |field: &String| plain(&one.arguments[field]) == plain(&other.arguments[field]);
        let command = self.get(&one.name);
        let mut distinct_by = command.iter().flat_map(|command| &command.0.distinct_by);
        if one.name != other.name || !distinct_by.all(agrees) {
            return None;
        }
        let fields = one
            .arguments
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        Some(fields.filter(|field| agrees(field)).count())
    }
}

impl Reading {
    pub(super) fn key(&self) -> Key {
        (self.name.clone(), canonical(&self.arguments).to_string())
    }
}

/// The value without the order of its fields, its nulls and the spelling of its numbers. A text stays
/// as it is, since a rehearsal must err towards a change.
pub(super) fn canonical(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            let sorted: BTreeMap<_, _> = given
                .map(|(name, value)| (name, canonical(value)))
                .collect();
            json!(sorted)
        }
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Number(_) => plain(value),
        _ => value.clone(),
    }
}
