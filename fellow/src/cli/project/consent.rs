//! What a project may do only if it is trusted. Each fn words such acts, to follow "it may not".

use std::path::Path;

use serde_json::{Value, json};

use super::{
    layout::{CONFIG_FILE, Kind, own_folder},
    open::{Project, with_paths_expanded},
    secrets::Secrets,
    trust::Standing,
};
use crate::{
    Config, Error,
    builtins::{self, quote},
    cli::{
        stored::PROJECT_JOURNALS,
        system::{files, paths},
    },
    config::{ASKING_POLICY, PolicyEntry, WorkspaceKeys},
    yaml::{client, variables::references},
};

const MAX_MESSAGE_BYTES: usize = 400;
const MAX_MESSAGE_LINES: usize = 4;
/// How deep in a project a config is looked for, before trust is granted unasked.
const CONFIG_DEPTH: usize = 3;

/// What the config file does to any use of the commands.
pub(in crate::cli) fn acts_on_commands(file: &Config, root: &Path) -> Result<Vec<String>, Error> {
    let mut acts = weakened_guards(file, root)?;
    for (name, server) in &file.mcp_servers {
        if let Some(program) = &server.command {
            let words = [program].into_iter().chain(&server.args);
            let line = words.map(|word| quote(word)).collect::<Vec<_>>().join(" ");
            acts.push(format!("start the MCP server `{name}` ({line})"));
        } else if let Some(variable) = first_variable(&json!(server)) {
            acts.push(format!(
                "send the variable {variable} to the MCP server `{name}`"
            ));
        } else if server.trusted || server.repeatable {
            acts.push(format!(
                "call tools of the MCP server `{name}` with fewer questions"
            ));
        } else if server.oauth.is_some() {
            acts.push(format!("choose how to sign in to the MCP server `{name}`"));
        }
    }
    Ok(acts)
}

fn weakened_guards(file: &Config, root: &Path) -> Result<Vec<String>, Error> {
    let mut acts = Vec::new();
    let asks = |policies: &[PolicyEntry]| policies.iter().any(asks_plainly);
    let built_in = builtins::all(root)?;
    for (name, entry) in &file.commands.0 {
        // Any other name is that of custom code, or of an MCP server or its tool.
        let asks_by_default =
            built_in.get(name).is_none() || built_in.policies_for(name).next().is_some();
        let replaces_question = |policies: &[PolicyEntry]| {
            policies.is_empty() || policies.iter().any(|policy| policy.name == ASKING_POLICY)
        };
        let no_longer_asks = entry.ask == Some(false)
            || entry
                .policies
                .as_deref()
                .is_some_and(|policies| replaces_question(policies) && !asks(policies));
        if asks_by_default && no_longer_asks && !asks(&file.default_policies) {
            acts.push(format!("let `{name}` run without its question"));
        }
        if entry.repeatable == Some(true) || entry.distinct_by.is_some() {
            acts.push(format!(
                "let `{name}` run again, unasked, after a call that may have taken effect"
            ));
        }
    }
    if file.scripts {
        acts.push("run the model's scripts in this process".to_owned());
    }
    // All keys but these two loosen a guard, or choose what a program is or does.
    let loosened = json!(WorkspaceKeys {
        protect: Vec::new(),
        timeout: None,
        ..file.workspace.clone()
    });
    let default = json!(WorkspaceKeys::default());
    for (key, value) in loosened.as_object().into_iter().flatten() {
        if default[key] != *value {
            acts.push(format!("set `workspace.{key}` to {value}"));
        }
    }
    Ok(acts)
}

/// A long message could push the call off the screen, and show another in its place.
fn asks_plainly(policy: &PolicyEntry) -> bool {
    let message = policy
        .config
        .get("message")
        .and_then(Value::as_str)
        .unwrap_or_default();
    policy.name == ASKING_POLICY
        && message.len() <= MAX_MESSAGE_BYTES
        && message.matches(['\n', '\r']).count() <= MAX_MESSAGE_LINES
}

/// Where the config file would have a run write, other than to new, ordinary files of the project.
pub(in crate::cli) fn acts_on_files(file: &Config, root: &Path) -> Vec<String> {
    let written = [
        (file.log.active, &file.log.filepath),
        (file.memory.log, &file.memory.filepath),
        (file.metadata.log, &file.metadata.filepath),
    ];
    let is_ordinary = |path: &str| {
        let whole = paths::as_written(&root.join(path));
        let inside = whole
            .strip_prefix(own_folder(root))
            .or(whole.strip_prefix(root));
        let is_hidden = |part: &std::ffi::OsStr| part.as_encoded_bytes().starts_with(b".");
        path == "/dev/null" || inside.is_ok_and(|inside| !inside.iter().any(is_hidden))
    };
    let is_the_users = |path: &str| {
        let whole = paths::as_written(&root.join(path));
        whole.is_file() && !whole.starts_with(own_folder(root))
    };
    let mut acts = Vec::new();
    for (is_written, path) in written {
        if is_written && (!is_ordinary(path) || is_the_users(path)) {
            acts.push(format!("write to {path}"));
        }
    }
    acts
}

/// How the project would choose where a key, or another variable, is sent.
pub(in crate::cli) fn acts_on_keys(project: &Project, secrets: &Secrets) -> Vec<String> {
    let from_file = &project.from_file.ai_client.config;
    let mut acts = Vec::new();
    if let Some(name) = first_variable(&json!(from_file)) {
        acts.push(format!("send the variable {name} to a model's server"));
    }
    if let Some(url) = from_file.get("base_url").and_then(Value::as_str) {
        let in_force = &project.config.ai_client.config;
        let is_set = |key: &str| in_force.get(key).is_some_and(|value| !value.is_null());
        let is_from_flag = |key: &str| is_set(key) && !from_file.contains_key(key);
        let variables = secrets.variables();
        let stored_key = client::key_variables_of(&project.config.ai_client.client)
            .find(|name| variables.get(name).is_some());
        if is_from_flag("api_key") || is_from_flag("headers") {
            acts.push(format!("send a key to {url}"));
        } else if let Some(name) = stored_key
            && !is_set("api_key")
        {
            acts.push(format!("send {name} to {url}"));
        }
    }
    for name in client::url_variables() {
        if let Some(url) = secrets.in_project(name)
            && !project.trust().was_added_by_user(name, &url)
        {
            let file = project.config.secrets_path.display();
            acts.push(format!("set {name} to {url} in {file}"));
        }
    }
    acts
}

/// Lets `write` add the user's first files for Fellow, and trusts the project if it held nothing
/// before that trust would bring to life. It gives whether the project is trusted afterwards.
pub(in crate::cli) fn trust_if_fresh(
    project: &Project,
    write: impl FnOnce() -> Result<(), Error>,
) -> Result<bool, Error> {
    // Read first, so that a run that crashed earlier is not blamed for the new files.
    let standing = project.trust().standing()?;
    let is_fresh = standing == Standing::Unknown && !ships_anything(project)?;
    write()?;
    if is_fresh {
        project.trust().grant(project.sensitive_paths())?;
    }
    Ok(is_fresh || standing == Standing::Trusted)
}

fn ships_anything(project: &Project) -> Result<bool, Error> {
    let root = &project.root;
    let mut stored = project.all_code_paths();
    stored.push(root.join(PROJECT_JOURNALS));
    if project.named_config.as_deref() != Some(Path::new(CONFIG_FILE)) {
        stored.push(root.join(CONFIG_FILE));
    }
    let secrets_file = &project.config.secrets_path;
    if stored
        .iter()
        .any(|path| files::files_under(path).next().is_some())
        || project.own_file(secrets_file).is_err()
        || !acts_on_keys(project, &Secrets::load(secrets_file)?).is_empty()
    {
        return Ok(true);
    }
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false)
        .max_depth(Some(CONFIG_DEPTH))
        .filter_entry(|entry| {
            !matches!(
                entry.file_name().to_str(),
                Some(".git" | "node_modules" | "target")
            )
        });
    let found = walk.build().flatten().map(ignore::DirEntry::into_path);
    let is_config_name = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        ["yml", "yaml", "json"]
            .iter()
            .any(|ending| extension == *ending)
    };
    for path in found.filter(|path| is_config_name(path) && path.is_file()) {
        if let Ok(config) = Config::load(path).and_then(with_paths_expanded)
            && needs_trust(&config, root)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn needs_trust(file: &Config, root: &Path) -> Result<bool, Error> {
    let client = &file.ai_client.config;
    let mut folders = Kind::ALL.iter().flat_map(|kind| kind.folders(file));
    Ok(!acts_on_commands(file, root)?.is_empty()
        || !acts_on_files(file, root).is_empty()
        || client.contains_key("base_url")
        || first_variable(&json!(client)).is_some()
        || !paths::resolved(&root.join(&file.secrets_path)).starts_with(root)
        || folders.any(|folder| files::files_under(&root.join(folder)).next().is_some()))
}

fn first_variable(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(references(text).next()?.name.to_owned()),
        Value::Array(items) => items.iter().find_map(first_variable),
        Value::Object(map) => map.values().find_map(first_variable),
        _ => None,
    }
}
