//! Where a project keeps its config and its custom code.

use std::path::{Path, PathBuf};

use crate::Config;

/// The config that `fellow init` writes, and that a trusted project gets without `--config`.
pub(in crate::cli) const CONFIG_FILE: &str = "fellow.yml";

/// What a folder of custom code holds.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cli) enum Kind {
    Command,
    Policy,
    Client,
}

impl Kind {
    pub(in crate::cli) const ALL: [Self; 3] = [Self::Command, Self::Policy, Self::Client];

    pub(in crate::cli) fn folders(self, config: &Config) -> &[PathBuf] {
        match self {
            Self::Command => &config.custom_commands_paths,
            Self::Policy => &config.custom_policies_paths,
            Self::Client => &config.custom_clients_paths,
        }
    }

    pub(in crate::cli) fn singular(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Policy => "policy",
            Self::Client => "client",
        }
    }

    pub(in crate::cli) fn plural(self) -> &'static str {
        match self {
            Self::Command => "commands",
            Self::Policy => "policies",
            Self::Client => "clients",
        }
    }

    /// The names of this kind that the config uses.
    pub(in crate::cli) fn listed(self, config: &Config) -> Vec<&str> {
        let entries = &config.commands.0;
        match self {
            Self::Command => {
                let mut names: Vec<_> = entries.keys().map(String::as_str).collect();
                if config.planning.active {
                    names.push("make_plan");
                }
                names
            }
            Self::Policy => {
                let own = entries.values().filter_map(|entry| entry.policies.as_ref());
                let policies = own.flatten().chain(&config.default_policies);
                policies.map(|policy| policy.name.as_str()).collect()
            }
            Self::Client => vec![&config.ai_client.client],
        }
    }
}

/// The part of a project that is Fellow's to write, where all else is the user's.
pub(super) fn own_folder(root: &Path) -> PathBuf {
    root.join(".fellow")
}

/// The custom code's `Cargo.toml`: beside the first commands folder, but never the project's own.
pub(in crate::cli) fn manifest_path(root: &Path, config: &Config) -> PathBuf {
    let first = config
        .custom_commands_paths
        .first()
        .map(|folder| root.join(folder));
    let folder = match first.as_deref().and_then(Path::parent) {
        Some(parent) if !root.starts_with(parent) => parent.to_owned(),
        _ => own_folder(root),
    };
    folder.join("Cargo.toml")
}

/// The folders of custom code, and their manifest.
pub(super) fn code_paths(root: &Path, config: &Config) -> Vec<PathBuf> {
    let folders = Kind::ALL.iter().flat_map(|kind| kind.folders(config));
    let folders = folders.map(|folder| root.join(folder));
    folders.chain([manifest_path(root, config)]).collect()
}
