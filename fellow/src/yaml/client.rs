//! Makes the client that `ai_client` describes.

use std::{collections::BTreeMap, num::NonZeroU64, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Catalog, variables::Variables};
use crate::{
    agent::AgentBuilder,
    client::{Client, ReasoningEffort},
    config::{Config, unknown_name},
    error::Error,
    providers::{Api, OpenAi, OpenAiBuilder, Provider},
};

pub(crate) use crate::client::DEFAULT_MODEL;
pub(crate) const BASE_URL_VARIABLE: &str = "OPENAI_BASE_URL";
pub(crate) const LOCAL: &str = "local";
const SECTION: &[&str] = &["ai_client", "config"];

/// The keys of `ai_client.config` that are the agent's, whichever client it has.
#[derive(Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AgentLimits {
    memory_max_tokens: Option<NonZeroU64>,
    summary_memory_max_tokens: Option<NonZeroU64>,
    max_retries: u32,
}

impl AgentLimits {
    const KEYS: [&str; 3] = [
        "memory_max_tokens",
        "summary_memory_max_tokens",
        "max_retries",
    ];

    pub(crate) fn of(config: &Config) -> Result<Self, Error> {
        config.origin.read(SECTION, &config.ai_client.config)
    }

    pub(super) fn apply(self, builder: AgentBuilder) -> AgentBuilder {
        let builder = builder.max_retries(self.max_retries);
        let builder = set(
            builder,
            self.memory_max_tokens.map(u64::from),
            AgentBuilder::context_budget,
        );
        set(
            builder,
            self.summary_memory_max_tokens.map(u64::from),
            AgentBuilder::summary_budget,
        )
    }
}

impl Default for AgentLimits {
    fn default() -> Self {
        let tokens = NonZeroU64::new(15_000);
        Self {
            memory_max_tokens: tokens,
            summary_memory_max_tokens: tokens,
            max_retries: 3,
        }
    }
}

/// The keys of `ai_client.config` for a provider preset.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Preset {
    model: Option<String>,
    pub(crate) base_url: Option<String>,
    pub(crate) api_key: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    api: Option<Api>,
    stream: Option<bool>,
    strict: Option<bool>,
    send_reasoning: Option<bool>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
    reasoning_effort: Option<ReasoningEffort>,
    body: Map<String, Value>,
    // The agent's keys are named too, so that a mistyped one is offered its nearest.
    #[serde(rename = "memory_max_tokens")]
    _memory_max_tokens: Value,
    #[serde(rename = "summary_memory_max_tokens")]
    _summary_memory_max_tokens: Value,
    #[serde(rename = "max_retries")]
    _max_retries: Value,
}

impl Preset {
    /// `None` if the config's client is not a preset.
    pub(crate) fn of(
        config: &Config,
        catalog: &Catalog,
    ) -> Result<Option<(Provider, Self)>, Error> {
        let name = &config.ai_client.client;
        match name.parse() {
            Ok(provider) if !catalog.clients.contains_key(name) => Ok(Some((
                provider,
                config.origin.read(SECTION, &config.ai_client.config)?,
            ))),
            _ => Ok(None),
        }
    }

    fn builder(self, provider: Provider, variables: &Variables) -> Result<OpenAiBuilder, String> {
        let model = match self.model {
            Some(model) => model,
            None if provider == Provider::OpenAi || self.base_url.is_some() => DEFAULT_MODEL.into(),
            None => return Err(format!("the client `{provider}` needs a `model`")),
        };
        let expand = |text: Option<String>| text.map(|text| variables.expand(&text)).transpose();
        let base_url = expand(self.base_url)?.or_else(|| {
            variables
                .get(BASE_URL_VARIABLE)
                .filter(|_| provider == Provider::OpenAi)
        });
        // A key in the environment is left to the builder, which knows when not to send it.
        let stored_key = || variables.fallback.get(provider.key_variable()?).cloned();
        let api_key = expand(self.api_key)?.or_else(stored_key);

        let mut builder = OpenAi::builder(model).provider(provider);
        builder = set(builder, base_url, OpenAiBuilder::base_url);
        builder = set(builder, api_key, OpenAiBuilder::api_key);
        builder = set(builder, self.api, OpenAiBuilder::api);
        builder = set(builder, self.stream, OpenAiBuilder::stream);
        builder = set(builder, self.strict, OpenAiBuilder::strict);
        builder = set(builder, self.send_reasoning, OpenAiBuilder::send_reasoning);
        builder = set(builder, self.temperature, OpenAiBuilder::temperature);
        builder = set(builder, self.max_tokens, OpenAiBuilder::max_reply_tokens);
        builder = set(
            builder,
            self.reasoning_effort,
            OpenAiBuilder::reasoning_effort,
        );
        for (name, value) in self.headers {
            builder = builder.header(name, variables.expand(&value)?);
        }
        Ok(self
            .body
            .into_iter()
            .fold(builder, |builder, (name, value)| {
                builder.body_field(name, value)
            }))
    }
}

pub(crate) fn build(config: &Config, catalog: &Catalog) -> Result<Arc<dyn Client>, Error> {
    if let Some((provider, preset)) = Preset::of(config, catalog)? {
        let builder = preset.builder(provider, &catalog.variables);
        return Ok(Arc::new(
            builder
                .map_err(|why| config.origin.mistake(SECTION, why))?
                .build()?,
        ));
    }
    let name = config.ai_client.client.as_str();
    let mut own_keys = config.ai_client.config.clone();
    own_keys.retain(|key, _| !AgentLimits::KEYS.contains(&key.as_str()));
    let problem = match catalog.clients.get(name) {
        Some(make) => return make(&config.origin, SECTION, &own_keys),
        #[cfg(feature = "local")]
        None if name == LOCAL => {
            let settings: super::local::LocalSettings = config.origin.read(SECTION, &own_keys)?;
            return Ok(Arc::new(settings.builder().build()?));
        }
        #[cfg(not(feature = "local"))]
        None if name == LOCAL => {
            "the embedded model is not in this build: install or build with the feature `local`"
                .to_owned()
        }
        None => {
            let mut known: Vec<_> = Provider::all().iter().map(Provider::to_string).collect();
            known.extend(catalog.clients.keys().filter(|own| *own != LOCAL).cloned());
            unknown_name(
                "client",
                name,
                known.iter().map(String::as_str).chain([LOCAL]),
            )
        }
    };
    Err(config.origin.mistake(&["ai_client", "client"], problem))
}

/// Calls a builder's method if the config has a value for it.
pub(super) fn set<B, T>(builder: B, value: Option<T>, method: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => method(builder, value),
        None => builder,
    }
}
