//! The config's nested maps. Each has its own defaults, so a file's map merges with them by key.

use std::collections::BTreeMap;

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

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpServer {
    pub(crate) command: Option<String>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) args: Vec<String>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) url: Option<String>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) trusted: bool,
}

/// A key with nothing under it, as after commenting its lines out, sets nothing.
pub(super) fn default_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}
