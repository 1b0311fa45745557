//! Makes the client that `ai_client` describes.

use std::{
    collections::BTreeMap,
    num::{NonZeroU64, NonZeroUsize},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};

use super::{catalog::Catalog, variables::Variables};
use crate::{
    agent::AgentBuilder,
    client::{Client, DEFAULT_MODEL, ReasoningEffort},
    config::{Config, unknown_name},
    error::Error,
    providers::{
        Advice, AnthropicBuilder, Api, GeminiBuilder, Key, OpenAiBuilder, Options, Provider,
    },
};

pub(crate) const LOCAL: &str = "local";
const SECTION: &[&str] = &["ai_client", "config"];
const ADVICE: Advice = Advice {
    key: "store it with `fellow add-secret`",
    model: "set another in `ai_client.config.model`",
};

/// The keys of `ai_client.config` that are the agent's, whichever client it has.
#[derive(Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AgentLimits {
    memory_max_tokens: Option<NonZeroU64>,
    summary_memory_max_tokens: Option<NonZeroU64>,
    max_retries: u32,
}

impl AgentLimits {
    pub(crate) const KEYS: [&str; 3] = [
        "memory_max_tokens",
        "summary_memory_max_tokens",
        "max_retries",
    ];

    pub(crate) fn of(config: &Config) -> Result<Self, Error> {
        config.origin.read(SECTION, &config.ai_client.config)
    }

    pub(super) fn apply(self, builder: AgentBuilder) -> AgentBuilder {
        let mut builder = builder.max_retries(self.max_retries);
        if let Some(tokens) = self.memory_max_tokens {
            builder = builder.context_budget(tokens.get());
        }
        if let Some(tokens) = self.summary_memory_max_tokens {
            builder = builder.summary_budget(tokens.get());
        }
        builder
    }
}

impl Default for AgentLimits {
    fn default() -> Self {
        Self {
            memory_max_tokens: None,
            summary_memory_max_tokens: None,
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
    #[serde(deserialize_with = "empty_if_null")]
    pub(crate) headers: BTreeMap<String, String>,
    api: Option<Api>,
    stream: Option<bool>,
    strict: Option<bool>,
    send_reasoning: Option<bool>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
    reasoning_effort: Option<ReasoningEffort>,
    reasoning_summaries: Option<bool>,
    max_concurrent_requests: Option<NonZeroUsize>,
    prompt_cache: Option<bool>,
    #[serde(deserialize_with = "empty_if_null")]
    body: Map<String, Value>,
    connect_timeout: Option<Seconds>,
    first_token_timeout: Option<Seconds>,
    idle_timeout: Option<Seconds>,
    thinking_timeout: Option<Seconds>,
    // The agent's keys are named too, so that a mistyped one is offered its nearest.
    #[serde(rename = "memory_max_tokens")]
    _memory_max_tokens: Value,
    #[serde(rename = "summary_memory_max_tokens")]
    _summary_memory_max_tokens: Value,
    #[serde(rename = "max_retries")]
    _max_retries: Value,
}

/// A time that is written as a number of seconds.
struct Seconds(Duration);

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Duration::try_from_secs_f64(f64::deserialize(from)?) {
            Ok(time) if !time.is_zero() => Ok(Self(time)),
            _ => Err(de::Error::custom("expected a number of seconds above 0")),
        }
    }
}

/// A key whose lines are all commented out is null in YAML.
fn empty_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

impl Preset {
    /// `None` if the config's client is not a preset. Variables are not expanded.
    #[cfg(feature = "cli")]
    pub(crate) fn of(
        config: &Config,
        catalog: &Catalog,
    ) -> Result<Option<(Provider, Self)>, Error> {
        let Some(provider) = preset_named_by(config, catalog) else {
            return Ok(None);
        };
        Ok(Some((
            provider,
            config.origin.read(SECTION, &config.ai_client.config)?,
        )))
    }

    /// Whether the config asks for a provider's own protocol, and not for one of OpenAI's.
    fn is_native(&self, provider: Provider) -> bool {
        let url = self.base_url.as_deref().unwrap_or_default();
        matches!(provider, Provider::Anthropic | Provider::Gemini)
            && self.api.is_none()
            && !url.trim_end_matches('/').ends_with("/openai")
    }

    /// The key that is set but that this client has no use for, and why.
    fn misplaced_key(&self, provider: Provider) -> Option<(&'static str, &'static str)> {
        let is_native = self.is_native(provider);
        let for_openai = "it is for OpenAI's protocols: remove it, or set `api: chat`";
        if is_native && provider == Provider::Gemini && self.strict == Some(true) {
            Some(("strict", for_openai))
        } else if is_native && self.send_reasoning == Some(false) {
            Some(("send_reasoning", for_openai))
        } else if self.prompt_cache.is_some() && !(is_native && provider == Provider::Anthropic) {
            Some(("prompt_cache", "it is only for Anthropic's own protocol"))
        } else {
            None
        }
    }

    fn client(
        self,
        provider: Provider,
        config: &Config,
        variables: &Variables,
    ) -> Result<Arc<dyn Client>, Error> {
        if let Some((key, why)) = self.misplaced_key(provider) {
            return Err(config.origin.mistake(&[SECTION, &[key]].concat(), why));
        }
        let is_native = self.is_native(provider);
        let has_default_model =
            provider == Provider::OpenAi || (self.base_url.is_some() && !is_native);
        let model = match &self.model {
            Some(model) => model.clone(),
            None if has_default_model => DEFAULT_MODEL.to_owned(),
            None => {
                let why = format!("the client `{provider}` needs a `model`");
                return Err(config.origin.mistake(SECTION, why));
            }
        };
        let options = self.options(model, provider, variables);
        if is_native && provider == Provider::Anthropic {
            let builder = AnthropicBuilder::new(options);
            return Ok(Arc::new(
                builder
                    .strict(self.strict.unwrap_or(true))
                    .prompt_cache(self.prompt_cache.unwrap_or(true))
                    .build()?,
            ));
        }
        if is_native {
            return Ok(Arc::new(GeminiBuilder::new(options).build()?));
        }
        let mut builder = OpenAiBuilder::new(options)
            .provider(provider)
            .strict(self.strict == Some(true));
        if let Some(api) = self.api {
            builder = builder.api(api);
        }
        if let Some(send) = self.send_reasoning {
            builder = builder.send_reasoning(send);
        }
        Ok(Arc::new(builder.build()?))
    }

    fn options(&self, model: String, provider: Provider, variables: &Variables) -> Options {
        let mut options = Options::new(model);
        options.advice = ADVICE;
        let url_in_variable = || provider.url_from(|name| variables.get(name));
        options.base_url = self.base_url.clone().or_else(url_in_variable);
        // A key in the environment is left to the builder, which knows when not to send it.
        let stored_key = provider
            .key_variables()
            .into_iter()
            .find_map(|name| variables.fallback.get(name));
        options.key = self
            .api_key
            .as_ref()
            .or(stored_key)
            .cloned()
            .map(Key::Fixed);
        options.stream = self.stream.unwrap_or(true);
        options.headers = self.headers.clone().into_iter().collect();
        options.body_fields = self.body.clone();
        if let Some(temperature) = self.temperature {
            options.settings = options.settings.with_temperature(temperature);
        }
        if let Some(tokens) = self.max_tokens {
            options.settings = options.settings.with_max_reply_tokens(tokens);
        }
        if let Some(effort) = self.reasoning_effort {
            options.settings = options.settings.with_reasoning_effort(effort);
        }
        if let Some(is_wanted) = self.reasoning_summaries {
            options.settings = options.settings.with_reasoning_summaries(is_wanted);
        }
        let limits = &mut options.limits;
        if let Some(most) = self.max_concurrent_requests {
            limits.concurrent_requests = most.get();
        }
        for (limit, seconds) in [
            (&mut limits.connect, &self.connect_timeout),
            (&mut limits.first_token, &self.first_token_timeout),
            (&mut limits.between_tokens, &self.idle_timeout),
            (&mut limits.thinking, &self.thinking_timeout),
        ] {
            if let Some(Seconds(time)) = seconds {
                *limit = *time;
            }
        }
        options
    }
}

fn preset_named_by(config: &Config, catalog: &Catalog) -> Option<Provider> {
    let name = &config.ai_client.client;
    if catalog.clients.contains_key(name) {
        return None;
    }
    name.parse().ok()
}

/// The variables that may hold the key of any preset.
#[cfg(feature = "cli")]
pub(crate) fn key_variables() -> impl Iterator<Item = &'static str> {
    Provider::all()
        .iter()
        .flat_map(|provider| provider.key_variables())
}

/// The variables that may say where any preset's server is.
#[cfg(feature = "cli")]
pub(crate) fn url_variables() -> impl Iterator<Item = &'static str> {
    Provider::all()
        .iter()
        .filter_map(|provider| provider.url_variable())
}

/// The variables that may hold the key of the client of this name.
#[cfg(feature = "cli")]
pub(crate) fn key_variables_of(client: &str) -> impl Iterator<Item = &'static str> + use<> {
    client.parse().into_iter().flat_map(Provider::key_variables)
}

/// Checks the keys of a preset, without building it.
#[cfg(feature = "cli")]
pub(crate) fn check(config: &Config, catalog: &Catalog) -> Result<(), Error> {
    Preset::of(config, catalog).map(drop)
}

/// Replaces each `${NAME}` in the strings of a value.
fn expand(value: &mut Value, variables: &Variables) -> Result<(), String> {
    match value {
        Value::String(text) => *text = variables.expand(text)?,
        Value::Array(items) => items
            .iter_mut()
            .try_for_each(|item| expand(item, variables))?,
        Value::Object(fields) => fields
            .values_mut()
            .try_for_each(|item| expand(item, variables))?,
        _ => {}
    }
    Ok(())
}

pub(crate) fn build(config: &Config, catalog: &Catalog) -> Result<Arc<dyn Client>, Error> {
    let mut own_keys = config.ai_client.config.clone();
    own_keys.retain(|key, _| !AgentLimits::KEYS.contains(&key.as_str()));
    for (key, value) in &mut own_keys {
        expand(value, &catalog.variables)
            .map_err(|why| config.origin.mistake(&[SECTION, &[key]].concat(), why))?;
    }
    if let Some(provider) = preset_named_by(config, catalog) {
        let preset: Preset = config.origin.read(SECTION, &own_keys)?;
        return preset.client(provider, config, &catalog.variables);
    }
    let name = config.ai_client.client.as_str();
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
