//! The flags that override the config's keys. A run keeps them, so that going on has them too.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    config::{CommandList, Config},
    scrub::HIDDEN,
    yaml::client::AgentLimits,
};

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[command(
    next_help_heading = "Config keys, which override the file",
    rename_all = "snake_case"
)]
#[serde(default)]
pub(super) struct Flags {
    /// The model, such as anthropic:claude-sonnet-5-5. Without a provider, the config's is kept
    #[arg(long, global = true, value_name = "PROVIDER:MODEL")]
    #[serde(skip)]
    model: Option<String>,
    /// Whether `--model` chose the client, so that the settings of another do not apply.
    #[arg(skip)]
    replaces_client: bool,
    /// The instructions, with {{TASK}} for the task
    #[arg(long, global = true, allow_hyphen_values = true, value_name = "TEXT")]
    introduction_prompt: Option<String>,
    /// Where the log goes, with {{task_id}} for the run's id
    #[arg(long = "log.filepath", global = true, value_name = "FILE")]
    log_filepath: Option<String>,
    /// Whether to write the log
    #[arg(long = "log.active", global = true, value_parser = boolean, value_name = "BOOL")]
    log_active: Option<bool>,
    /// Whether the log's blocks are folded
    #[arg(long = "log.spoiler", global = true, value_parser = boolean, value_name = "BOOL")]
    log_spoiler: Option<bool>,
    /// A provider, such as openai, gemini or ollama, or a custom client
    #[arg(long = "ai_client.client", global = true, value_name = "NAME")]
    client: Option<String>,
    /// The client's settings, merged by key, such as {"temperature": 0}
    #[arg(long = "ai_client.config", global = true, value_name = "JSON")]
    #[arg(value_parser = json::<Map<String, Value>>)]
    client_config: Option<Map<String, Value>>,
    /// Whether the model is asked for a plan first
    #[arg(long = "planning.active", global = true, value_parser = boolean, value_name = "BOOL")]
    planning_active: Option<bool>,
    /// How it is asked
    #[arg(
        long = "planning.prompt",
        global = true,
        allow_hyphen_values = true,
        value_name = "TEXT"
    )]
    planning_prompt: Option<String>,
    /// The commands to enable: a list of names, or a map to their policies
    #[arg(long, global = true, value_parser = json::<CommandList>, value_name = "JSON")]
    commands: Option<CommandList>,
    /// The most replies in this run
    #[arg(long, global = true, alias = "steps-limit", value_name = "N")]
    steps_limit: Option<NonZeroUsize>,
    /// The most that this run may cost, with all its tasks
    #[arg(long, global = true, alias = "max-cost", value_parser = dollars, value_name = "DOLLARS")]
    pub(super) max_cost: Option<f64>,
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

impl Flags {
    /// With `--model` spelled out as the keys that it sets, which the other methods expect.
    pub(super) fn with_model_resolved(mut self) -> Self {
        let Some(mut model) = self.model.take() else {
            return self;
        };
        if let Some((provider, name)) = model.split_once(':') {
            self.client = Some(provider.to_owned());
            self.replaces_client = true;
            model = name.to_owned();
        }
        self.client_config
            .get_or_insert_default()
            .insert("model".to_owned(), model.into());
        self
    }

    /// With each relative path, which was typed in this folder of the project, counting from its root.
    pub(super) fn with_paths_from(mut self, folder: &Path) -> Self {
        let from_root = |path: &Path| {
            if path.to_string_lossy().starts_with(['~', '$', '%']) {
                path.to_owned()
            } else {
                folder.join(path)
            }
        };
        if let Some(path) = &mut self.log_filepath {
            *path = from_root(Path::new(path)).to_string_lossy().into_owned();
        }
        let lists = [
            &mut self.custom_commands_paths,
            &mut self.custom_clients_paths,
            &mut self.custom_policies_paths,
        ];
        for path in lists
            .into_iter()
            .flatten()
            .flatten()
            .chain(&mut self.secrets_path)
        {
            *path = from_root(path);
        }
        self
    }

    pub(super) fn apply_to(&self, config: &mut Config) {
        fn put<T: Clone>(key: &mut T, flag: &Option<T>) {
            if let Some(value) = flag {
                key.clone_from(value);
            }
        }
        config.steps_limit = self.steps_limit.or(config.steps_limit);
        config.max_cost = self.max_cost.or(config.max_cost);
        put(&mut config.introduction_prompt, &self.introduction_prompt);
        put(&mut config.log.filepath, &self.log_filepath);
        put(&mut config.log.active, &self.log_active);
        put(&mut config.log.spoiler, &self.log_spoiler);
        put(&mut config.planning.active, &self.planning_active);
        put(&mut config.planning.prompt, &self.planning_prompt);
        put(&mut config.commands, &self.commands);
        put(
            &mut config.custom_commands_paths,
            &self.custom_commands_paths,
        );
        put(&mut config.custom_clients_paths, &self.custom_clients_paths);
        put(
            &mut config.custom_policies_paths,
            &self.custom_policies_paths,
        );
        put(&mut config.secrets_path, &self.secrets_path);
        if self.commands.is_some() {
            config.origin.forget(&["commands"]);
        }
        self.apply_to_client(config);
    }

    fn apply_to_client(&self, config: &mut Config) {
        if let Some(client) = &self.client {
            if *client != config.ai_client.client {
                self.drop_settings_of_former_client(&mut config.ai_client.config);
            }
            config.ai_client.client.clone_from(client);
            config.origin.forget(&["ai_client", "client"]);
        }
        for (key, value) in self.client_config.iter().flatten() {
            config.origin.forget(&["ai_client", "config", key]);
            config.ai_client.config.insert(key.clone(), value.clone());
        }
    }

    /// One provider's key must not reach another. It stays only with the URL that it is for.
    fn drop_settings_of_former_client(&self, settings: &mut Map<String, Value>) {
        let url_in_file = settings.get("base_url").filter(|url| !url.is_null());
        let url_in_flag = self
            .client_config
            .as_ref()
            .and_then(|keys| keys.get("base_url"));
        let keeps_url =
            url_in_file.is_some() && (url_in_flag.is_none() || url_in_flag == url_in_file);
        if self.replaces_client {
            settings.retain(|key, _| is_for_agent(key));
        } else if !keeps_url {
            settings.retain(|key, _| key != "api_key" && key != "headers");
        }
    }

    /// Takes out of a config file what these flags override, which leaves what the file decides.
    pub(super) fn erase_from(&self, file: &mut Config) {
        fn erase<T, F>(key: &mut T, flag: &Option<F>, default: T) {
            if flag.is_some() {
                *key = default;
            }
        }
        let default = Config::default();
        erase(
            &mut file.log.filepath,
            &self.log_filepath,
            default.log.filepath,
        );
        erase(&mut file.commands, &self.commands, default.commands);
        erase(
            &mut file.secrets_path,
            &self.secrets_path,
            default.secrets_path,
        );
        erase(
            &mut file.custom_commands_paths,
            &self.custom_commands_paths,
            Vec::new(),
        );
        erase(
            &mut file.custom_clients_paths,
            &self.custom_clients_paths,
            Vec::new(),
        );
        erase(
            &mut file.custom_policies_paths,
            &self.custom_policies_paths,
            Vec::new(),
        );
        file.log.active = self.log_active.unwrap_or(file.log.active);
        self.apply_to_client(file);
        for key in self.client_config.iter().flat_map(Map::keys) {
            file.ai_client.config.remove(key);
        }
    }

    /// These flags, and for the rest those of the earlier command lines of the run.
    pub(super) fn over(self, earlier: Self, file: &Config) -> Self {
        let earlier_client = earlier.client.as_ref().unwrap_or(&file.ai_client.client);
        let mut client_config = earlier.client_config.unwrap_or_default();
        if self
            .client
            .as_ref()
            .is_some_and(|client| client != earlier_client)
        {
            client_config.retain(|key, _| is_for_agent(key));
        }
        client_config.extend(self.client_config.unwrap_or_default());
        Self {
            model: None,
            replaces_client: self.replaces_client || earlier.replaces_client,
            client: self.client.or(earlier.client),
            client_config: Some(client_config),
            introduction_prompt: self.introduction_prompt.or(earlier.introduction_prompt),
            log_filepath: self.log_filepath.or(earlier.log_filepath),
            log_active: self.log_active.or(earlier.log_active),
            log_spoiler: self.log_spoiler.or(earlier.log_spoiler),
            planning_active: self.planning_active.or(earlier.planning_active),
            planning_prompt: self.planning_prompt.or(earlier.planning_prompt),
            commands: self.commands.or(earlier.commands),
            steps_limit: self.steps_limit.or(earlier.steps_limit),
            max_cost: self.max_cost.or(earlier.max_cost),
            custom_commands_paths: self.custom_commands_paths.or(earlier.custom_commands_paths),
            custom_clients_paths: self.custom_clients_paths.or(earlier.custom_clients_paths),
            custom_policies_paths: self.custom_policies_paths.or(earlier.custom_policies_paths),
            secrets_path: self.secrets_path.or(earlier.secrets_path),
        }
    }

    /// The flags as they may be stored: with each secret hidden.
    pub(super) fn without_secrets(&self, hide: impl Fn(&str) -> String) -> Self {
        let mut flags = self.clone();
        for text in [&mut flags.introduction_prompt, &mut flags.planning_prompt]
            .into_iter()
            .flatten()
        {
            *text = hide(text);
        }
        for value in flags.client_config.iter_mut().flat_map(Map::values_mut) {
            let written = value.to_string();
            if hide(&written) != written {
                *value = HIDDEN.into();
            }
        }
        flags
    }

    /// A key of `--ai_client.config` whose value was not stored, and has not been given again.
    pub(super) fn missing_secret(&self) -> Option<&str> {
        let mut settings = self.client_config.iter().flatten();
        let (key, _) = settings.find(|(_, value)| *value == HIDDEN)?;
        Some(key)
    }
}

fn is_for_agent(key: &str) -> bool {
    AgentLimits::KEYS.contains(&key)
}

fn boolean(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "true" | "t" | "1" => Ok(true),
        "no" | "false" | "f" | "0" | "n" | "off" => Ok(false),
        _ => Err("write yes, true, t or 1; or no, false, f or 0"),
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    match text.trim().trim_start_matches('$').parse::<f64>() {
        Ok(dollars) if dollars >= 0.0 && dollars.is_finite() => Ok(dollars),
        _ => Err("write a number of dollars, such as 2 or 0.50"),
    }
}

fn json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| {
        if error.is_data() {
            error.to_string()
        } else {
            format!("it is not JSON: {error}")
        }
    })
}
