//! Settings, as plain data.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::error::Error;

/// Settings that commands read through [`Context::config`](crate::Context::config).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    settings: Map<String, Value>,
}

impl Config {
    /// Sets the host's own settings, which must serialize as a map.
    pub fn with_settings(mut self, settings: impl Serialize) -> Result<Self, Error> {
        self.settings = serde_json::to_value(settings)
            .and_then(serde_json::from_value)
            .map_err(|error| Error::setup(format!("the settings must be a map: {error}")))?;
        Ok(self)
    }

    /// The host's own settings, as the type that the host has for them.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_path_to_error::deserialize(&self.settings)
            .map_err(|error| Error::setup(format!("in the config's `settings`: {error}")))
    }
}
