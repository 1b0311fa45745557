//! The flags and subcommands.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::flags::Flags;

/// Carries out a task with a language model and the commands that the config enables.
#[derive(Parser)]
#[command(
    name = "fellow",
    bin_name = "fellow",
    version,
    rename_all = "snake_case"
)]
#[command(args_override_self = true)]
pub(super) struct Args {
    #[command(subcommand)]
    pub(super) action: Option<Action>,
    /// A YAML config. In a trusted project, the default is fellow.yml
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// What to do. With `-`, or without this flag in a pipe, it is read from stdin
    #[arg(long, global = true, allow_hyphen_values = true, value_name = "TEXT")]
    pub(super) task: Option<String>,
    /// The run's id. That of an earlier run goes on with it
    #[arg(long, global = true, alias = "task-id", value_name = "ID")]
    pub(super) task_id: Option<String>,
    /// Go on with the last run in this folder
    #[arg(long = "continue", short, global = true, conflicts_with = "task_id")]
    pub(super) continues: bool,
    /// Approve a call that the run waits for, and go on
    #[arg(long, value_name = "CALL_ID", allow_hyphen_values = true)]
    pub(super) approve: Vec<String>,
    /// Deny a call that the run waits for, and go on
    #[arg(long, value_name = "CALL_ID", allow_hyphen_values = true)]
    pub(super) deny: Vec<String>,
    /// Approve every call that a policy asks about. It grants no trust
    #[arg(long, short, global = true)]
    pub(super) yes: bool,
    /// Print JSON, one value a line
    #[arg(long, global = true)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) flags: Flags,
}

#[derive(Subcommand)]
#[command(rename_all = "kebab-case")]
pub(super) enum Action {
    /// Write a config for this project, as fellow.yml
    Init,
    /// Talk with the model, which works on the project
    Chat,
    /// List this folder's runs, with their state and cost
    Runs,
    /// List the enabled commands, with their origins and policies
    Commands {
        /// Also list those that are not enabled
        #[arg(long)]
        all: bool,
    },
    /// Try one command, with no model
    Call {
        /// The command
        name: String,
        /// Its arguments
        #[arg(value_name = "JSON", default_value = "{}")]
        arguments: String,
    },
    /// Serve the enabled commands to an MCP client, on stdin and stdout
    Mcp,
    /// Write a new custom command
    InitCommand { name: String },
    /// Write a new custom policy
    InitPolicy { name: String },
    /// Write a new custom client
    InitClient { name: String },
    /// Let this project use its config, run its own code and choose where keys are sent
    Trust {
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
    /// Put a key into the secrets file
    AddSecret {
        key: String,
        /// Without it, a line is read from stdin
        #[arg(allow_hyphen_values = true)]
        value: Option<String>,
    },
    /// Take a key out of the secrets file
    RemoveSecret { key: String },
    /// Empty the secrets file
    ClearSecrets,
    /// Print the config's JSON Schema, for an editor
    Schema,
}

impl Args {
    pub(super) fn runs_agent(&self) -> bool {
        matches!(self.action, None | Some(Action::Chat))
    }
}
