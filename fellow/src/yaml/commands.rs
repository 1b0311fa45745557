//! Applies a config's allow-list and policies to what is available.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use indexmap::IndexSet;

use super::catalog::Catalog;
use crate::{
    call::Context,
    command::{
        Command, Registry,
        policy::{Decision, Invocation, Policy, RequireUserConfirmation},
    },
    config::{
        ASKING_POLICY, CommandEntry, CommandList, Config, McpServer, PolicyEntry, default_policies,
        unknown_name,
    },
    error::Error,
    output::CommandError,
    plan,
};

const MAKE_PLAN: &str = "make_plan";
const BLACKLIST: &str = "deny_if_field_in_blacklist";

pub(super) fn enabled(config: &Config, catalog: &Catalog) -> Result<Registry, Error> {
    if let Some(name) = config
        .mcp_servers
        .keys()
        .find(|name| !catalog.servers.contains_key(*name))
    {
        let problem = "this server is not connected: call `Catalog::connect` (feature `mcp`) first";
        return Err(config.origin.mistake(&["mcp_servers", name], problem));
    }
    let mut available = catalog.commands.clone();
    if available.get(MAKE_PLAN).is_none() {
        available.add(plan::make_plan::command());
    }

    let mut names = Vec::new();
    if config.planning.active {
        names.push(MAKE_PLAN);
    }
    let mut entries = Vec::from_iter(config.commands.0.keys());
    if config.commands == CommandList::default() {
        entries.retain(|name| available.get(name).is_some());
        if entries.iter().all(|name| *name == MAKE_PLAN) {
            return Err(Error::setup(
                "the config's default commands are the built-in ones, which are not available \
                 here: list the commands to enable under `commands`",
            ));
        }
    }
    let mut listed = IndexSet::new();
    for name in entries {
        match (available.get(name), catalog.servers.get(name)) {
            (Some(_), _) => listed.extend([name]),
            (None, Some(tools)) => listed.extend(tools),
            (None, None) => return Err(unknown_command(config, catalog, &available, name)),
        }
    }
    for name in listed {
        names.push(name);
        apply_policies(name, &mut available, config, catalog)?;
        apply_promises(name, &mut available, config, catalog)?;
    }
    for policy in make_policies(
        config,
        catalog,
        &["default_policies"],
        &config.default_policies,
    )? {
        available.policy(policy);
    }
    available.subset(names)
}

/// What the config says of a command: its own entry, then its MCP server's, then the server's keys.
fn entry_of(name: &str, config: &Config, catalog: &Catalog) -> CommandEntry {
    let listed = |name: &str| config.commands.0.get(name).cloned().unwrap_or_default();
    let Some((server, keys)) = server_of(name, config, catalog) else {
        return listed(name);
    };
    let by_keys = CommandEntry {
        on_demand: Some(keys.on_demand),
        repeatable: Some(keys.repeatable),
        ..CommandEntry::default()
    };
    // An entry that names both a command and a server is the command's.
    if catalog.commands.get(server).is_some() {
        return listed(name).or(by_keys);
    }
    listed(name).or(listed(server)).or(by_keys)
}

fn server_of<'a>(
    name: &str,
    config: &'a Config,
    catalog: &Catalog,
) -> Option<(&'a String, &'a McpServer)> {
    let mut servers = catalog.servers.iter();
    let (server, _) = servers.find(|(_, tools)| tools.iter().any(|tool| tool == name))?;
    config.mcp_servers.get_key_value(server)
}

fn apply_promises(
    name: &str,
    available: &mut Registry,
    config: &Config,
    catalog: &Catalog,
) -> Result<(), Error> {
    let entry = entry_of(name, config, catalog);
    if let Some(is_repeatable) = entry.repeatable {
        available.update(name, |command| {
            command.edit(|definition| definition.is_repeatable = is_repeatable)
        });
    }
    if let Some(fields) = entry.distinct_by {
        available.update(name, |command| command.distinct_by(fields));
        let checked = available.get(name).map_or(Ok(()), Command::check);
        checked.map_err(|error| {
            config
                .origin
                .mistake(&["commands", name, "distinct_by"], error.message())
        })?;
    }
    Ok(())
}

fn apply_policies(
    name: &str,
    available: &mut Registry,
    config: &Config,
    catalog: &Catalog,
) -> Result<(), Error> {
    let entry = entry_of(name, config, catalog);
    let has_own_policies = config
        .commands
        .0
        .get(name)
        .is_some_and(|own| own.policies.is_some());
    let listed_as = match server_of(name, config, catalog) {
        Some((server, _)) if !has_own_policies => server,
        _ => name,
    };
    let written = entry.policies.as_deref().unwrap_or_default();
    let added = make_policies(
        config,
        catalog,
        &["commands", listed_as, "policies"],
        written,
    )?;
    let mut policies: Vec<_> = added
        .into_iter()
        .map(|named| Arc::new(named) as Arc<dyn Policy>)
        .collect();
    let asks = |policy: &Arc<dyn Policy>| policy.name() == ASKING_POLICY;
    if entry.ask == Some(false) && policies.iter().any(asks) {
        let problem = format!("`ask: false` contradicts the policy `{ASKING_POLICY}`: remove one");
        return Err(config
            .origin
            .mistake(&["commands", listed_as, "ask"], problem));
    }

    let drops_all = entry.policies.as_ref().is_some_and(Vec::is_empty);
    let drops_question = entry.ask == Some(false) || policies.iter().any(asks);
    let is_kept = |policy: &Arc<dyn Policy>| {
        checks_paths(&**policy) || !(drops_all || drops_question && asks(policy))
    };
    available.update(name, |command| {
        command.edit(|definition| {
            policies.extend(definition.policies.drain(..).filter(is_kept));
            if entry.ask == Some(true) && !policies.iter().any(asks) {
                policies.push(Arc::new(RequireUserConfirmation::default()));
            }
            definition.policies = policies;
        })
    });
    Ok(())
}

/// An override has this policy in place of the checks in the built-in handler, which no config takes away.
#[cfg(feature = "builtins")]
fn checks_paths(policy: &dyn Policy) -> bool {
    policy.name() == crate::builtins::PATH_POLICY
}

#[cfg(not(feature = "builtins"))]
fn checks_paths(_: &dyn Policy) -> bool {
    false
}

/// Takes out the commands that the config marks as on demand.
pub(super) fn take_on_demand(
    enabled: &mut Registry,
    config: &Config,
    catalog: &Catalog,
) -> Registry {
    let is_on_demand = |name: &String| entry_of(name, config, catalog).on_demand == Some(true);
    let names = enabled.iter().map(|command| command.name().to_owned());
    let names: Vec<_> = names.filter(is_on_demand).collect();
    names
        .iter()
        .filter_map(|name| enabled.remove(name))
        .collect()
}

fn unknown_command(config: &Config, catalog: &Catalog, available: &Registry, name: &str) -> Error {
    let known = available
        .iter()
        .map(Command::name)
        .chain(catalog.servers.keys().map(String::as_str))
        .chain(catalog.unbuilt_commands.iter().map(String::as_str));
    config
        .origin
        .mistake(&["commands", name], unknown_name("command", name, known))
}

fn make_policies(
    config: &Config,
    catalog: &Catalog,
    path: &[&str],
    entries: &[PolicyEntry],
) -> Result<Vec<Named>, Error> {
    let mut policies = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let index = index.to_string();
        let at = |key| [path, &[&index, key]].concat();
        let Some(maker) = catalog.policies.get(&entry.name) else {
            let known = catalog.policies.keys().chain(&catalog.unbuilt_policies);
            let problem = unknown_name("policy", &entry.name, known.map(String::as_str));
            return Err(config.origin.mistake(&at("name"), problem));
        };
        let policy = maker(&config.origin, &at("config"), &entry.config)?;
        if let Some(problem) = unknown_field(entry, catalog) {
            let path = [&at("config")[..], &["fields"]].concat();
            return Err(config.origin.mistake(&path, problem));
        }
        let name = entry.name.clone();
        policies.push(Named { name, policy });
    }
    Ok(policies)
}

/// A blacklist on a field that no command has would guard nothing.
fn unknown_field(entry: &PolicyEntry, catalog: &Catalog) -> Option<String> {
    if entry.name != BLACKLIST || default_policies().contains(entry) {
        return None;
    }
    let known: BTreeSet<&str> = catalog
        .commands
        .iter()
        .filter_map(|command| command.spec().parameters()["properties"].as_object())
        .flat_map(|fields| fields.keys().map(String::as_str))
        .collect();
    let fields = entry.config.get("fields")?.as_array()?;
    let mut fields = fields.iter().filter_map(|field| field.as_str());
    let unknown = fields.find(|field| !known.contains(field))?;
    Some(unknown_name("field", unknown, known))
}

/// A policy under the name that the config has for it.
#[derive(Clone)]
struct Named {
    name: String,
    policy: Arc<dyn Policy>,
}

#[async_trait]
impl Policy for Named {
    async fn check(&self, call: &Invocation, context: &Context) -> Result<Decision, CommandError> {
        self.policy.check(call, context).await
    }

    fn forbids_path(&self, field: &str, path: &str) -> bool {
        self.policy.forbids_path(field, path)
    }

    fn name(&self) -> &str {
        &self.name
    }
}
