//! Finds a policy that judges a field which no command has, and so would allow everything.

use std::sync::Arc;

use indexmap::IndexSet;

use super::Policy;
use crate::{
    command::{Command, Registry},
    error::Error,
    text::nearest_first,
};

const MAX_SUGGESTED: usize = 10;

/// Several commands may share one policy, so each needs only one of the fields that it names.
pub(crate) fn check_fields(registry: &Registry, general: &[Arc<dyn Policy>]) -> Result<(), Error> {
    let all = with_those_of_sub_agents(registry);
    let own = registry.iter().flat_map(|command| &command.0.policies);
    for policy in own.chain(general) {
        let mut fields = policy.fields().iter();
        if let Some(field) = fields.find(|field| !any_has(&all, field)) {
            return Err(unknown(&**policy, field, "no command has", &all));
        }
    }
    for command in registry.iter() {
        for policy in &command.0.policies {
            if let fields @ [first, ..] = policy.fields()
                && !fields.iter().any(|field| any_has(&[command], field))
            {
                let lacking = format!("its command `{}` does not have", command.name());
                return Err(unknown(&**policy, first, &lacking, &[command]));
            }
        }
    }
    Ok(())
}

fn with_those_of_sub_agents(registry: &Registry) -> Vec<&Command> {
    let sub_agents = registry.iter().filter_map(Command::sub_agent);
    let beneath = sub_agents.flat_map(|agent| with_those_of_sub_agents(&agent.rules.registry));
    let own = registry.iter().filter(|command| command.is_hosts());
    own.chain(beneath).collect()
}

fn any_has(commands: &[&Command], field: &str) -> bool {
    commands.iter().any(|command| {
        let schema = command.spec().parameters();
        let takes_others = schema
            .get("additionalProperties")
            .is_some_and(|it| it != false);
        schema["properties"].get(field).is_some()
            || takes_others
            || command.reader().leaves_fields_open()
    })
}

fn unknown(policy: &dyn Policy, field: &str, lacking: &str, commands: &[&Command]) -> Error {
    let known: IndexSet<&str> = commands
        .iter()
        .filter_map(|command| command.spec().parameters()["properties"].as_object())
        .flat_map(|fields| fields.keys().map(String::as_str))
        .collect();
    let mut nearest = nearest_first(field, known);
    nearest.truncate(MAX_SUGGESTED);
    let advice = match nearest.join(", ") {
        listed if listed.is_empty() => "There are no fields".to_owned(),
        listed => format!("The fields, nearest first, are: {listed}"),
    };
    Error::setup(format!(
        "the policy `{}` judges the field `{field}`, which {lacking}. {advice}.",
        policy.name()
    ))
}
