//! Applies a config's allow-list and policies to what is available.

use std::sync::Arc;

use async_trait::async_trait;

use super::Catalog;
use crate::{
    command::{
        Command, CommandError, Context, Registry,
        policy::{Decision, Invocation, Policy},
    },
    config::{CommandList, Config, PolicyEntry, unknown_name},
    error::Error,
};

const MAKE_PLAN: &str = "make_plan";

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
        available.add(make_plan());
    }

    let mut names = Vec::from_iter(config.planning.active.then_some(MAKE_PLAN));
    // Servers first, so that the entry of one tool overrides that of its server.
    let mut entries = Vec::from_iter(&config.commands.0);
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

fn unknown_command(config: &Config, catalog: &Catalog, available: &Registry, name: &str) -> Error {
    if config.commands == CommandList::default() {
        return Error::setup(format!(
            "the config's default list of commands has `{name}`, which is not available here: list \
             the commands to enable under `commands`"
        ));
    }
    let known = available
        .iter()
        .map(Command::name)
        .chain(catalog.servers.keys().map(|key| &**key));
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
    let make = |(
        index,
        PolicyEntry {
            name,
            config: settings,
        },
    ): (usize, &PolicyEntry)| {
        let index = index.to_string();
        let at = |key| [path, &[&index, key]].concat();
        let Some(maker) = catalog.policies.get(name) else {
            let known = catalog.policies.keys().map(String::as_str);
            return Err(config
                .origin
                .mistake(&at("name"), unknown_name("policy", name, known)));
        };
        Ok(Named {
            name: name.clone(),
            policy: maker(&config.origin, &at("config"), settings)?,
        })
    };
    entries.iter().enumerate().map(make).collect()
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

    fn name(&self) -> &str {
        &self.name
    }
}

#[fellow::input]
struct PlanInput {
    /// The steps, in order
    plan: String,
}

/// Lets `planning` work for a host without the built-in commands.
fn make_plan() -> Command {
    let description = "Sets your plan for the task, in place of any earlier one.";
    Command::new(
        MAKE_PLAN,
        description,
        |args: PlanInput, context: Context| async move {
            context.set_plan(args.plan);
            "[OK] The plan is set."
        },
    )
    .idempotent()
}
