//! The flags and subcommands, and how flags change the config.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand, parser::ValueSource};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::config::{CommandList, Config};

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
    /// A YAML config. No file is read unless it is named
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// What to do
    #[arg(long, allow_hyphen_values = true, value_name = "TEXT")]
    pub(super) task: Option<String>,
    /// The run's id. That of an earlier run goes on with it
    #[arg(long, alias = "task-id", value_name = "ID")]
    pub(super) task_id: Option<String>,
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
    pub(super) keys: ConfigKeys,
    /// The flags that a later command must repeat in order to go on with this run.
    #[arg(skip)]
    pub(super) to_repeat: Vec<String>,
}

#[derive(Subcommand)]
#[command(rename_all = "kebab-case")]
pub(super) enum Action {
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
    /// Let this project build its custom code, start MCP servers and choose where keys are sent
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

#[derive(clap::Args)]
#[command(
    next_help_heading = "Config keys, which override the file",
    rename_all = "snake_case"
)]
pub(super) struct ConfigKeys {
    /// The instructions, with {{TASK}} for the task
    #[arg(long, allow_hyphen_values = true, value_name = "TEXT")]
    introduction_prompt: Option<String>,
    /// Where the log goes, with {{task_id}} for the run's id
    #[arg(long = "log.filepath", value_name = "FILE")]
    log_filepath: Option<String>,
    /// Whether to write the log
    #[arg(long = "log.active", value_parser = boolean, value_name = "BOOL")]
    log_active: Option<bool>,
    /// Whether the log's blocks are folded
    #[arg(long = "log.spoiler", value_parser = boolean, value_name = "BOOL")]
    log_spoiler: Option<bool>,
    /// A provider, such as openai, gemini or ollama, or a custom client
    #[arg(long = "ai_client.client", global = true, value_name = "NAME")]
    client: Option<String>,
    /// The client's settings, merged by key, such as {"model": "gpt-4o"}
    #[arg(long = "ai_client.config", global = true, value_name = "JSON")]
    #[arg(value_parser = json::<Map<String, Value>>)]
    pub(super) client_config: Option<Map<String, Value>>,
    /// Whether the model is asked for a plan first
    #[arg(long = "planning.active", global = true, value_parser = boolean, value_name = "BOOL")]
    planning_active: Option<bool>,
    /// How it is asked
    #[arg(
        long = "planning.prompt",
        allow_hyphen_values = true,
        value_name = "TEXT"
    )]
    planning_prompt: Option<String>,
    /// The commands to enable: a list of names, or a map to their policies
    #[arg(long, global = true, value_parser = json::<CommandList>, value_name = "JSON")]
    commands: Option<CommandList>,
    /// The most replies in this run
    #[arg(long, alias = "steps-limit", value_name = "N")]
    steps_limit: Option<NonZeroUsize>,
    /// The folders of custom commands
    #[arg(long, global = true, num_args = 0.., value_name = "FOLDER")]
    custom_commands_paths: Option<Vec<PathBuf>>,
    /// The folders of custom clients
    #[arg(long, global = true, num_args = 0.., value_name = "FOLDER")]
    custom_clients_paths: Option<Vec<PathBuf>>,
    /// The folders of custom policies
    #[arg(long, global = true, num_args = 0.., value_name = "FOLDER")]
    custom_policies_paths: Option<Vec<PathBuf>>,
    /// The secrets file
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) secrets_path: Option<PathBuf>,
}

impl Args {
    /// Ends the process on a mistake, and after `--help` or `--version`.
    pub(super) fn from_process() -> Self {
        let matches = Self::command().get_matches();
        let args = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        Self {
            to_repeat: flags_to_repeat(&matches),
            ..args
        }
    }

    pub(super) fn apply_to(&self, config: &mut Config) {
        fn put<T: Clone>(key: &mut T, flag: &Option<T>) {
            if let Some(value) = flag {
                key.clone_from(value);
            }
        }
        let keys = &self.keys;
        config.task = self.task.clone().or(config.task.take());
        config.task_id = self.task_id.clone().or(config.task_id.take());
        config.steps_limit = keys.steps_limit.or(config.steps_limit);
        put(&mut config.introduction_prompt, &keys.introduction_prompt);
        put(&mut config.log.filepath, &keys.log_filepath);
        put(&mut config.log.active, &keys.log_active);
        put(&mut config.log.spoiler, &keys.log_spoiler);
        put(&mut config.ai_client.client, &keys.client);
        put(&mut config.planning.active, &keys.planning_active);
        put(&mut config.planning.prompt, &keys.planning_prompt);
        put(&mut config.commands, &keys.commands);
        put(
            &mut config.custom_commands_paths,
            &keys.custom_commands_paths,
        );
        put(&mut config.custom_clients_paths, &keys.custom_clients_paths);
        put(
            &mut config.custom_policies_paths,
            &keys.custom_policies_paths,
        );
        put(&mut config.secrets_path, &keys.secrets_path);
        if keys.commands.is_some() {
            config.origin.forget(&["commands"]);
        }
        if keys.client.is_some() {
            config.origin.forget(&["ai_client", "client"]);
        }
        for (key, value) in keys.client_config.iter().flatten() {
            config.ai_client.config.insert(key.clone(), value.clone());
            config.origin.forget(&["ai_client", "config", key]);
        }
    }
}

fn flags_to_repeat(matches: &ArgMatches) -> Vec<String> {
    let mut words = Vec::new();
    for flag in Args::command().get_arguments() {
        let id = flag.get_id().as_str();
        if matches.value_source(id) == Some(ValueSource::CommandLine)
            && !["task", "task_id", "approve", "deny"].contains(&id)
        {
            words.extend(flag.get_long().map(|long| format!("--{long}")));
            let values = matches
                .get_raw(id)
                .filter(|_| flag.get_action().takes_values());
            words.extend(
                values
                    .into_iter()
                    .flatten()
                    .map(|value| value.to_string_lossy().into()),
            );
        }
    }
    words
}

fn boolean(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "true" | "t" | "1" => Ok(true),
        "no" | "false" | "f" | "0" | "n" | "off" => Ok(false),
        _ => Err("write yes, true, t or 1; or no, false, f or 0"),
    }
}

fn json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| match error.is_data() {
        true => error.to_string(),
        false => format!("it is not JSON: {error}"),
    })
}
