//! The config's nested maps. Each has its own defaults, so a file's map merges with them by key.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Log {
    pub(crate) active: bool,
    pub(crate) spoiler: bool,
    pub(crate) filepath: String,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            active: true,
            spoiler: true,
            filepath: run_file("log.md"),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MemoryFile {
    pub(crate) log: bool,
    pub(crate) filepath: String,
}

impl Default for MemoryFile {
    fn default() -> Self {
        Self {
            log: true,
            filepath: run_file("memory.json"),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MetadataFile {
    pub(crate) log: bool,
    pub(crate) filepath: String,
}

impl Default for MetadataFile {
    fn default() -> Self {
        Self {
            log: true,
            filepath: run_file("metadata.json"),
        }
    }
}

fn run_file(name: &str) -> String {
    [".fellow/runs/{{task_id}}/", name].concat()
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AiClient {
    pub(crate) client: String,
    /// Only what was written: its keys, and their defaults, depend on the client.
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) config: Map<String, Value>,
}

impl Default for AiClient {
    fn default() -> Self {
        Self {
            client: "openai".to_owned(),
            config: Map::new(),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Planning {
    pub(crate) active: bool,
    pub(crate) prompt: String,
}

impl Default for Planning {
    fn default() -> Self {
        let prompt = "First set out the steps of the task with `make_plan`. Then carry them out.";
        Self {
            active: true,
            prompt: prompt.to_owned(),
        }
    }
}

/// What a model costs, in dollars for a million tokens.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rates {
    pub(crate) input: f64,
    pub(crate) output: f64,
    pub(crate) cache_read: Option<f64>,
    pub(crate) cache_write: Option<f64>,
}

/// The settings of the built-in commands.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WorkspaceKeys {
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) protect: Vec<PathBuf>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) unprotect: Vec<PathBuf>,
    pub(crate) confine: bool,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) writable: Vec<PathBuf>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) env: BTreeMap<String, String>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) pass_env: Vec<String>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) allow: Vec<String>,
    pub(crate) python: Option<PathBuf>,
    /// In seconds.
    pub(crate) timeout: Option<NonZeroU32>,
}

impl Default for WorkspaceKeys {
    fn default() -> Self {
        Self {
            protect: Vec::new(),
            unprotect: Vec::new(),
            confine: true,
            writable: Vec::new(),
            env: BTreeMap::new(),
            pass_env: Vec::new(),
            allow: Vec::new(),
            python: None,
            timeout: None,
        }
    }
}

/// A key with nothing under it, as after commenting its lines out, sets nothing.
pub(super) fn default_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}
