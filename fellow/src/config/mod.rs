//! Settings, as plain data.

mod commands;
mod origin;
mod sections;
mod server;

use std::{collections::BTreeMap, fmt, num::NonZeroUsize, path::PathBuf};

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

#[cfg(feature = "yaml")]
pub(crate) use commands::{ASKING_POLICY, CommandEntry, default_policies};
pub(crate) use commands::{CommandList, PolicyEntry};
pub(crate) use origin::Origin;
#[cfg(feature = "yaml")]
pub(crate) use origin::{Place, unknown_name};
pub(crate) use sections::WorkspaceKeys;
use sections::{AiClient, Log, MemoryFile, MetadataFile, Planning, Rates, default_if_null};
pub(crate) use server::McpServer;
#[cfg(all(feature = "yaml", feature = "mcp"))]
pub(crate) use server::Transport;

use crate::error::Error;

const INTRODUCTION: &str = "\
You carry out a task with the commands that you are given.

Your task:
{{TASK}}

Look before you change anything, and check what you have changed. A result that starts with [ERROR] \
says what to correct. When the task is done, or cannot be done, say so in a few words and call no \
command.
";

/// What a config file says: the model, the commands that are enabled, their policies, and the host's
/// own settings. Commands read it through [`Context::config`](crate::Context::config).
///
/// With the feature `yaml`, `Config::load` reads one and `Config::agent` makes an agent of it. It
/// serializes with the file's keys.
///
/// ```
/// use fellow::{Config, Context, serde_json::json};
///
/// #[fellow::input]
/// struct Settings {
///     city: String,
/// }
///
/// let config = Config::default().with_settings(json!({"city": "Oslo"}))?;
/// let ctx = Context::builder().config(config).build();
/// assert_eq!(ctx.config().settings::<Settings>()?.city, "Oslo");
/// # Ok::<(), fellow::Error>(())
/// ```
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map of config keys")]
pub struct Config {
    pub(crate) introduction_prompt: String,
    pub(crate) first_message: String,
    pub(crate) task: Option<String>,
    pub(crate) task_id: Option<String>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) log: Log,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) memory: MemoryFile,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) metadata: MetadataFile,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) ai_client: AiClient,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) prices: BTreeMap<String, Rates>,
    pub(crate) commands: CommandList,
    #[serde(deserialize_with = "commands::default_policies_unless_given")]
    pub(crate) default_policies: Vec<PolicyEntry>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) planning: Planning,
    pub(crate) steps_limit: Option<NonZeroUsize>,
    /// In dollars.
    pub(crate) max_cost: Option<f64>,
    pub(crate) agents_md: bool,
    pub(crate) scripts: bool,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) workspace: WorkspaceKeys,
    #[serde(deserialize_with = "commands_folders")]
    pub(crate) custom_commands_paths: Vec<PathBuf>,
    #[serde(deserialize_with = "clients_folders")]
    pub(crate) custom_clients_paths: Vec<PathBuf>,
    #[serde(deserialize_with = "policies_folders")]
    pub(crate) custom_policies_paths: Vec<PathBuf>,
    pub(crate) secrets_path: PathBuf,
    #[serde(alias = "mcpServers", deserialize_with = "default_if_null")]
    pub(crate) mcp_servers: BTreeMap<String, McpServer>,
    #[serde(deserialize_with = "default_if_null")]
    settings: Map<String, Value>,
    #[serde(skip)]
    pub(crate) origin: Origin,
}

impl Config {
    /// Sets the host's own settings, which must serialize as a map.
    pub fn with_settings(mut self, settings: impl Serialize) -> Result<Self, Error> {
        self.settings = serde_json::to_value(settings)
            .and_then(serde_json::from_value)
            .map_err(|error| Error::setup(format!("the settings must be a map: {error}")))?;
        self.origin.forget(&["settings"]);
        Ok(self)
    }

    /// The host's own settings, as the type that the host has for them.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.origin.read(&["settings"], &self.settings)
    }

    /// The `task` key. Under the `fellow` binary, it is the task of the run.
    pub fn task(&self) -> Option<&str> {
        self.task.as_deref()
    }

    /// The `task_id` key. Under the `fellow` binary, it is the id of the run.
    pub fn task_id(&self) -> Option<&str> {
        self.task_id.as_deref()
    }

    /// The value of any key, by its path with dots. A key that is not there reads as null, so ask
    /// for an `Option` of one that may be missing.
    ///
    /// ```
    /// let config = fellow::Config::default();
    /// assert!(config.get::<bool>("planning.active")?);
    /// assert_eq!(config.get::<Option<f64>>("ai_client.config.temperature")?, None);
    /// # Ok::<(), fellow::Error>(())
    /// ```
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        let whole = serde_json::to_value(self)
            .map_err(|error| Error::setup("cannot read the config").with_source(error))?;
        let keys: Vec<_> = path.split('.').filter(|key| !key.is_empty()).collect();
        let value = keys
            .iter()
            .fold(&whole, |value, key| match key.parse::<usize>() {
                Ok(index) if value.is_array() => &value[index],
                _ => &value[key],
            });
        T::deserialize(value).map_err(|error| self.origin.mistake(&keys, error))
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            introduction_prompt: INTRODUCTION.to_owned(),
            first_message: "Begin the task.".to_owned(),
            task: None,
            task_id: None,
            log: Log::default(),
            memory: MemoryFile::default(),
            metadata: MetadataFile::default(),
            ai_client: AiClient::default(),
            prices: BTreeMap::new(),
            commands: CommandList::default(),
            default_policies: commands::default_policies(),
            planning: Planning::default(),
            steps_limit: None,
            max_cost: None,
            agents_md: false,
            scripts: false,
            workspace: WorkspaceKeys::default(),
            custom_commands_paths: vec![".fellow/commands".into()],
            custom_clients_paths: vec![".fellow/clients".into()],
            custom_policies_paths: vec![".fellow/policies".into()],
            secrets_path: ".fellow/.secrets".into(),
            mcp_servers: BTreeMap::new(),
            settings: Map::new(),
            origin: Origin::default(),
        }
    }
}

fn commands_folders<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(Config::default().custom_commands_paths))
}

fn clients_folders<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(Config::default().custom_clients_paths))
}

fn policies_folders<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(Config::default().custom_policies_paths))
}

// Most sections can hold a key or a password.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("client", &self.ai_client.client)
            .field("commands", &self.commands.0.keys())
            .finish_non_exhaustive()
    }
}
