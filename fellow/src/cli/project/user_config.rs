//! The user's own config, which supplies what a project's does not say.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Config, Error, cli::system::files, yaml::client::AgentLimits};

/// The maps whose keys are taken one by one.
const SECTIONS: [&str; 7] = [
    "log",
    "memory",
    "metadata",
    "planning",
    "prices",
    "settings",
    "workspace",
];

pub(in crate::cli) fn path() -> Option<PathBuf> {
    Some(files::config_folder()?.join("config.yml"))
}

pub(super) fn load() -> Result<Option<Config>, Error> {
    let Some(path) = path() else {
        return Ok(None);
    };
    if path.symlink_metadata().is_ok() {
        return Config::load(path).map(Some);
    }
    let names = ["config.yaml", "fellow.yml", "fellow.yaml"];
    match names
        .iter()
        .map(|name| path.with_file_name(name))
        .find(|file| file.exists())
    {
        Some(mistaken) => Err(Error::setup(format!(
            "{} is not read under that name: rename it to {}",
            mistaken.display(),
            path.display()
        ))),
        None => Ok(None),
    }
}

/// Whether the user's config chooses the model.
pub(in crate::cli) fn names_a_model() -> Result<bool, Error> {
    Ok(load()?.is_some_and(|user| user.ai_client != Config::default().ai_client))
}

/// The keys that the project's file has, and the user's for the rest. The lists under `workspace`
/// and the default policies add up, so that no project takes away what the user protects.
pub(super) fn beneath(project: &Config, user: Config) -> Result<Config, Error> {
    let written = &project.origin.root.within;
    if written.is_empty() && *project != Config::default() {
        let problem =
            "it has a key that is not text, so it cannot be merged with the user's config";
        return Err(project.origin.mistake_on(Some(1), "", problem));
    }
    let upper = json!(project);
    let mut merged = json!(user);
    for (key, place) in written {
        if !SECTIONS.contains(&key.as_str()) {
            merged[key] = upper[key].clone();
            continue;
        }
        for inner in place.within.keys() {
            match (&mut merged[key][inner], &upper[key][inner]) {
                (Value::Array(items), Value::Array(more)) if key == "workspace" => {
                    items.extend_from_slice(more)
                }
                (Value::Object(map), Value::Object(more)) if key == "workspace" => {
                    map.extend(more.clone())
                }
                (value, other) => value.clone_from(other),
            }
        }
    }
    let mut merged: Config = serde_json::from_value(merged)
        .map_err(|error| Error::setup(format!("cannot merge the user's config: {error}")))?;

    merge_client(&mut merged, project, &user);
    merged.mcp_servers = user.mcp_servers;
    merged.mcp_servers.extend(project.mcp_servers.clone());
    for (name, entry) in &mut merged.commands.0 {
        let users = user.commands.0.get(name).cloned().unwrap_or_default();
        *entry = entry.clone().or(users);
    }
    if user.origin.root.within.contains_key("default_policies") {
        let missing = |policy: &_| !merged.default_policies.contains(policy);
        let users: Vec<_> = user.default_policies.into_iter().filter(missing).collect();
        merged.default_policies.extend(users);
    }
    merged.origin = project.origin.clone();
    merged.origin.beneath = Some(Box::new(user.origin));
    Ok(merged)
}

/// The user's settings are for the user's provider, and their key for their URL.
fn merge_client(merged: &mut Config, project: &Config, user: &Config) {
    let section = project.origin.root.within.get("ai_client");
    let names_client = section.is_some_and(|section| section.within.contains_key("client"));
    let own = &project.ai_client;
    let client = &mut merged.ai_client;
    client.clone_from(&user.ai_client);
    if names_client && own.client != client.client {
        client.client.clone_from(&own.client);
        client
            .config
            .retain(|key, _| AgentLimits::KEYS.contains(&key.as_str()));
    }
    if own
        .config
        .get("base_url")
        .is_some_and(|url| Some(url) != client.config.get("base_url"))
    {
        client
            .config
            .retain(|key, _| key != "api_key" && key != "headers");
    }
    client.config.extend(own.config.clone());
}
