//! The flags and subcommands.

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

use super::flags::Flags;
use crate::text::{is_similar, nearest_first};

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
    /// What to do, in quotes
    #[arg(value_name = "TASK", value_parser = sentence, conflicts_with = "task")]
    sentences: Vec<String>,
    /// A YAML config. The default is the nearest fellow.yml, here or above
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// What to do. What is piped into stdin is added to it, and `-` stands for stdin alone
    #[arg(long, global = true, allow_hyphen_values = true, value_name = "TEXT")]
    task: Option<String>,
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
    Chat {
        /// The first thing to say
        #[arg(value_name = "TASK", conflicts_with = "task")]
        opening: Option<String>,
    },
    /// List this folder's runs, with their state and cost
    Runs {
        /// List the latest conversations in this folder, SQLite file or postgres:// URL instead
        #[arg(long, value_name = "STORE")]
        store: Option<String>,
        /// How many of those to list
        #[arg(long, requires = "store", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=1000))]
        limit: u16,
    },
    /// Show what a run did: its prompts, replies, calls, approvals, errors and cost
    Show(Show),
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
    /// Serve the enabled commands to an MCP client, on stdin and stdout; or sign in to a server
    Mcp {
        #[command(subcommand)]
        action: Option<McpAction>,
    },
    /// Write a new custom command
    InitCommand { name: String },
    /// Write a new custom policy
    InitPolicy { name: String },
    /// Write a new custom client
    InitClient { name: String },
    /// Let this project use its config, run its own code and choose where keys are sent
    Trust {
        /// The project's folder, if it is not the one with the nearest fellow.yml
        folder: Option<PathBuf>,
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
        #[command(flatten)]
        file: SecretsFile,
    },
    /// Take a key out of the secrets file
    RemoveSecret {
        key: String,
        #[command(flatten)]
        file: SecretsFile,
    },
    /// Empty the secrets file
    ClearSecrets {
        #[command(flatten)]
        file: SecretsFile,
    },
    /// Print the config's JSON Schema, for an editor
    Schema,
}

#[derive(clap::Args)]
pub(super) struct Show {
    /// Its id. The default is the last run in this folder
    pub(super) id: Option<String>,
    /// Write it to this file, as a page
    #[arg(long, value_name = "FILE")]
    pub(super) html: Option<PathBuf>,
    /// Print long parts whole
    #[arg(long)]
    pub(super) full: bool,
    /// Read it from this folder, SQLite file or postgres:// URL
    #[arg(long, value_name = "STORE", requires = "id")]
    pub(super) store: Option<String>,
}

#[derive(Subcommand)]
pub(super) enum McpAction {
    /// Sign in to one of the config's MCP servers, in a browser
    Login { name: String },
    /// Delete the tokens of one of the config's MCP servers
    Logout { name: String },
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct SecretsFile {
    /// Your own secrets file, for all projects, and not this project's
    #[arg(long)]
    pub(super) user: bool,
}

impl Args {
    pub(super) fn runs_agent(&self) -> bool {
        matches!(self.action, None | Some(Action::Chat { .. }))
    }

    /// Whether commands are called, so that what a config says of them must hold.
    pub(super) fn calls_commands(&self) -> bool {
        self.runs_agent() || matches!(self.action, Some(Action::Call { .. } | Action::Mcp { .. }))
    }

    pub(super) fn task(&self) -> Option<String> {
        match &self.action {
            Some(Action::Chat {
                opening: Some(opening),
            }) => Some(opening.clone()),
            _ if self.sentences.is_empty() => self.task.clone(),
            _ => Some(self.sentences.join(" ")),
        }
    }
}

/// One word is more likely a mistyped subcommand, which must not go to a model with what follows it.
fn sentence(text: &str) -> Result<String, String> {
    if text.trim().contains(char::is_whitespace) || !text.is_ascii() {
        return Ok(text.to_owned());
    }
    let command = Args::command();
    let names = nearest_first(text, command.get_subcommands().map(clap::Command::get_name));
    Err(match names.into_iter().find(|name| is_similar(text, name)) {
        Some(meant) => format!("there is no such subcommand; did you mean `{meant}`?"),
        None => "there is no such subcommand. Put a task in quotes, or give one of a single word with --task".to_owned(),
    })
}
