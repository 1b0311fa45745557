//! What a project may do only if it is trusted, and how the user is asked.

use std::path::Path;

use serde_json::{Value, json};

use super::{args::Args, project::Project, secrets::Secrets, terminal, trust::Standing};
use crate::{
    error::Error,
    yaml::{
        Catalog,
        client::Preset,
        variables::{in_environment, next_reference},
    },
};

pub(super) const CHANGED: &str =
    "custom code or a config changed during a run, or after one that crashed";

/// How the config file would choose where a secret from outside the project is sent.
pub(super) fn redirection(
    project: &Project,
    args: &Args,
    secrets: &Secrets,
    catalog: &Catalog,
) -> Result<Option<String>, Error> {
    let config = &project.config;
    let Some((provider, preset)) = Preset::of(config, catalog)? else {
        return Ok(None);
    };
    let mut from_file = config.ai_client.config.clone();
    from_file.retain(|key, _| {
        args.keys
            .client_config
            .as_ref()
            .is_none_or(|flag| !flag.contains_key(key))
    });
    if let Some(name) = first_variable(&Value::Object(from_file.clone())) {
        return Ok(Some(format!(
            "send the variable {name} to a model's server"
        )));
    }
    let Some(url) = preset
        .base_url
        .filter(|_| from_file.contains_key("base_url"))
    else {
        return Ok(None);
    };
    let is_inside = |file: &Path| {
        Some(
            file.canonicalize()
                .ok()?
                .starts_with(project.root.canonicalize().ok()?),
        )
    };
    let is_foreign = |name: &&str| {
        in_environment(name).is_some()
            || secrets.variables().get(name).is_some()
                && is_inside(&config.secrets_path) != Some(true)
    };
    let has_key_from_flag = (args.keys.client_config.iter().flatten()).any(|(key, value)| {
        ["api_key", "headers"].contains(&key.as_str()) && first_variable(value).is_some()
    });
    let key = provider
        .key_variable()
        .filter(|_| preset.api_key.is_none())
        .filter(is_foreign);
    Ok(key
        .or(has_key_from_flag.then_some("a key"))
        .map(|key| format!("send {key} to {url}")))
}

pub(super) fn server_to_trust(project: &Project) -> Option<String> {
    let acts = project
        .config
        .mcp_servers
        .iter()
        .filter_map(|(name, server)| match &server.command {
            Some(program) => {
                let words = [program]
                    .into_iter()
                    .chain(&server.args)
                    .map(|word| terminal::shell_word(word));
                Some(format!(
                    "start the MCP server `{name}` ({})",
                    words.collect::<Vec<_>>().join(" ")
                ))
            }
            None => first_variable(&json!(server))
                .map(|variable| format!("send the variable {variable} to the MCP server `{name}`")),
        });
    acts.reduce(|all, act| format!("{all}, and {act}"))
}

fn first_variable(value: &Value) -> Option<String> {
    next_reference(&value.to_string()).map(|(_, name, _)| name.to_owned())
}

pub(super) fn require_trust(project: &Project, act: &str) -> Result<(), Error> {
    let history = match project.trust().standing()? {
        Standing::Trusted => return Ok(()),
        Standing::Unknown => String::new(),
        Standing::Withdrawn => format!(" Trust was withdrawn, because {CHANGED}."),
    };
    let question = format!(
        "{} wants to {act}.{history}\nA trusted project can run any code as you. Trust it? [y/N]",
        project.root.display()
    );
    match terminal::is_interactive() && terminal::is_yes(&terminal::ask(&question)) {
        true => project.trust().grant(project.sensitive_paths()),
        false => Err(untrusted(project, act, &history)),
    }
}

pub(super) fn untrusted(project: &Project, act: &str, history: &str) -> Error {
    Error::setup(format!(
        "{} is not trusted, so it may not {act}.{history} Review the project, then run `fellow trust`.",
        project.root.display()
    ))
}
