//! Applies a config's allow-list and policies to what is available.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;

use super::catalog::Catalog;
use crate::{
    call::Context,
    command::{
        Command, Registry,
        policy::{Decision, Invocation, Policy},
    },
    config::{CommandList, Config, PolicyEntry, default_policies, unknown_name},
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
    // Servers first, so that the entry of one tool overrides that of its server.
    let mut entries = Vec::from_iter(&config.commands.0);
    if config.commands == CommandList::default() {
        entries.retain(|(name, _)| available.get(name).is_some());
        if entries.iter().all(|(name, _)| *name == MAKE_PLAN) {
            return Err(Error::setup(
                "the config's default commands are the built-in ones, which are not available \
                 here: list the commands to enable under `commands`",
            ));
        }
    }
    entries.sort_by_key(|(name, _)| available.get(name).is_some());
    for (name, entry) in entries {
        let meant = match (available.get(name), catalog.servers.get(name)) {
            (Some(_), _) => std::slice::from_ref(name),
            (None, Some(tools)) => tools,
            (None, None) => return Err(unknown_command(config, catalog, &available, name)),
        };
        names.extend(meant.iter().map(String::as_str));
        let Some(policies) = &entry.policies else {
            continue;
        };
        let policies = make_policies(config, catalog, &["commands", name, "policies"], policies)?;
        for command in meant {
            available.clear_policies_for(command);
            for policy in &policies {
                available.policy_for(command, policy.clone());
            }
        }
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

/// Takes out the commands that the config marks as on demand. The most specific mark counts.
pub(super) fn take_on_demand(
    enabled: &mut Registry,
    config: &Config,
    catalog: &Catalog,
) -> Registry {
    let mark_of = |name: &str| config.commands.0.get(name)?.on_demand;
    let is_on_demand = |name: &String| {
        let by_server = || {
            let (server, _) = catalog
                .servers
                .iter()
                .find(|(_, tools)| tools.contains(name))?;
            mark_of(server).or(Some(config.mcp_servers.get(server)?.on_demand))
        };
        mark_of(name).or_else(by_server) == Some(true)
    };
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
