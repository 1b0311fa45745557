//! A project's own commands, policies and clients: finding, scaffolding and building them.

mod build;
mod definitions;
mod folders;
mod manifest;
mod modules;
mod scaffold;
mod source;
mod stamp;

use std::path::PathBuf;

pub(super) use build::build;
pub(super) use folders::Folders;
pub(super) use manifest::Manifest;
pub(super) use scaffold::scaffold;

use crate::config::Config;

/// What a folder holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Command,
    Policy,
    Client,
}

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::Command, Self::Policy, Self::Client];

    pub(super) fn folders(self, config: &Config) -> &[PathBuf] {
        match self {
            Self::Command => &config.custom_commands_paths,
            Self::Policy => &config.custom_policies_paths,
            Self::Client => &config.custom_clients_paths,
        }
    }

    fn singular(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Policy => "policy",
            Self::Client => "client",
        }
    }

    fn plural(self) -> &'static str {
        match self {
            Self::Command => "commands",
            Self::Policy => "policies",
            Self::Client => "clients",
        }
    }

    /// The names of this kind that the config uses.
    fn listed(self, config: &Config) -> Vec<&str> {
        let entries = &config.commands.0;
        match self {
            Self::Command => {
                let implied = config.planning.active.then_some("make_plan");
                entries.keys().map(String::as_str).chain(implied).collect()
            }
            Self::Policy => {
                let own = entries
                    .values()
                    .filter_map(|entry| entry.policies.as_ref())
                    .flatten();
                own.chain(&config.default_policies)
                    .map(|policy| policy.name.as_str())
                    .collect()
            }
            Self::Client => vec![&config.ai_client.client],
        }
    }
}
