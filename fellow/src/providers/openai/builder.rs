//! The settings of an [`OpenAi`] client, and how they combine with presets and the environment.

use std::{fmt, sync::Arc, time::Duration};

use fellow_openai::{Dialect, Endpoint, Envelope, HttpClient, Key, Limits, Settings, Transport};
use serde_json::{Map, Value};

use super::{Api, CacheKeys, Inner, OpenAi, Provider, convert};
use crate::{
    client::{ReasoningEffort, ToolChoice},
    error::Error,
};

const DEFAULT_LIMITS: Limits = Limits {
    connect: Duration::from_secs(10),
    first_token: Duration::from_secs(600),
    between_tokens: Duration::from_secs(300),
    reply_bytes: 64 << 20,
};

/// Builds an [`OpenAi`] client. It comes from [`OpenAi::builder`].
#[derive(Clone)]
#[must_use]
pub struct OpenAiBuilder {
    model: String,
    provider: Option<Provider>,
    base_url: Option<String>,
    key: Option<Key>,
    api: Option<Api>,
    stream: bool,
    strict: bool,
    send_reasoning: Option<bool>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
    reasoning_effort: Option<ReasoningEffort>,
    tool_choice: Option<ToolChoice>,
    headers: Vec<(String, String)>,
    body_fields: Map<String, Value>,
    limits: Limits,
    http: Option<HttpClient>,
}

impl OpenAiBuilder {
    pub(super) fn new(model: String) -> Self {
        Self {
            model,
            provider: None,
            base_url: None,
            key: None,
            api: None,
            stream: true,
            strict: false,
            send_reasoning: None,
            temperature: None,
            max_tokens: None,
            reasoning_effort: None,
            tool_choice: None,
            headers: Vec::new(),
            body_fields: Map::new(),
            limits: DEFAULT_LIMITS,
            http: None,
        }
    }

    /// Uses a preset. Any but OpenAI's reads its own key variable, and no `OPENAI_` variable.
    pub fn provider(self, provider: Provider) -> Self {
        Self {
            provider: Some(provider),
            ..self
        }
    }

    /// Sets the URL that comes before `/chat/completions` or `/responses`. It may have a query.
    ///
    /// The default is the preset's URL, else `OPENAI_BASE_URL`, else OpenAI's own.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self {
            base_url: Some(url.into()),
            ..self
        }
    }

    /// Sets the key, in place of the one in the environment. An empty one sends no key.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self {
            key: Some(Key::Fixed(key.into())),
            ..self
        }
    }

    /// Asks `source` for a bearer token before each request. It is for short-lived keys, and does
    /// its own caching. Its failure is an authentication error.
    pub fn api_key_with<F, E>(self, source: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let key = Key::Callback(Arc::new(move || {
            let key = source();
            Box::pin(async move { key.await.map_err(Into::into) })
        }));
        Self {
            key: Some(key),
            ..self
        }
    }

    /// Sets the protocol. The default is Responses for OpenAI's own URL, and Chat for any other.
    pub fn api(self, api: Api) -> Self {
        Self {
            api: Some(api),
            ..self
        }
    }

    /// Sets whether replies are streamed. By default they are.
    pub fn stream(self, stream: bool) -> Self {
        Self { stream, ..self }
    }

    /// Claims OpenAI's strict mode for each command whose schema can meet its rules. It is off by
    /// default.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Sets whether the model's reasoning and signatures go back to it in later requests. By
    /// default they do, except to Groq.
    pub fn send_reasoning(self, send: bool) -> Self {
        Self {
            send_reasoning: Some(send),
            ..self
        }
    }

    /// Sets the sampling temperature.
    pub fn temperature(self, temperature: f64) -> Self {
        Self {
            temperature: Some(temperature),
            ..self
        }
    }

    /// Limits the tokens of one reply, reasoning included.
    pub fn max_reply_tokens(self, tokens: u32) -> Self {
        Self {
            max_tokens: Some(tokens),
            ..self
        }
    }

    /// Sets how hard a reasoning model thinks.
    pub fn reasoning_effort(self, effort: ReasoningEffort) -> Self {
        Self {
            reasoning_effort: Some(effort),
            ..self
        }
    }

    /// Sets whether the model must call a command.
    pub fn tool_choice(self, choice: ToolChoice) -> Self {
        Self {
            tool_choice: Some(choice),
            ..self
        }
    }

    /// Sends a header with each request, in place of any other of that name. Its value is treated
    /// as a secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a field to each request's body. If Fellow sends one of that name, an object is merged
    /// into it, null removes it, and anything else replaces it.
    pub fn body_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.body_fields.insert(name.into(), value.into());
        self
    }

    /// Limits the time to make a connection. The default is 10 seconds.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.limits.connect = timeout;
        self
    }

    /// Limits the time to the first token, or to the end of a reply that is not streamed. The
    /// default is 10 minutes.
    pub fn first_token_timeout(mut self, timeout: Duration) -> Self {
        self.limits.first_token = timeout;
        self
    }

    /// Limits the time between tokens, where keep-alives do not count. The default is 5 minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.limits.between_tokens = timeout;
        self
    }

    /// Limits the size of a response body, with a stream's framing. The default is 64 MiB.
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.limits.reply_bytes = bytes;
        self
    }

    /// Sends requests through the host's own client, whose connect timeout, proxies and redirect
    /// policy then apply.
    ///
    /// Reqwest's default policy takes every header but `Authorization` along to another server.
    /// If a key is in another header, build the client with `redirect::Policy::none()`.
    #[cfg(feature = "reqwest-0_13")]
    pub fn http_client(self, client: reqwest::Client) -> Self {
        Self {
            http: Some(client),
            ..self
        }
    }

    /// Builds the client, without contacting the server.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Setup`](crate::ErrorKind::Setup) if a setting is not valid, or if a provider's
    /// own URL is used with no key.
    pub fn build(self) -> Result<OpenAi, Error> {
        let endpoint = self.endpoint()?;
        let hosted = Provider::at_host(endpoint.host());
        let key = self.key(&endpoint, hosted.is_some())?;
        let preset = self.provider.or(hosted);
        let is_openai = hosted == Some(Provider::OpenAi);
        let api = self
            .api
            .unwrap_or(if is_openai { Api::Responses } else { Api::Chat });

        let takes_reasoning = preset.is_none_or(Provider::takes_reasoning_back);
        let send_reasoning = self.send_reasoning.unwrap_or(takes_reasoning);
        let dialect = Dialect {
            protocol: api.protocol(),
            strict: self.strict,
            send_reasoning,
        };
        let settings = Settings {
            model: &self.model,
            stream: self.stream,
            ask_for_usage: preset.is_none_or(Provider::takes_stream_options),
            temperature: self.temperature,
            max_tokens: self.max_tokens,
            max_completion_tokens: preset.is_some_and(Provider::wants_max_completion_tokens),
            reasoning_effort: self.reasoning_effort.map(ReasoningEffort::name),
            tool_choice: self.tool_choice.as_ref().map(ToolChoice::on_wire),
            extra: self.body_fields,
        };
        let envelope = Envelope::new(dialect, settings).map_err(convert::error)?;
        let transport = Transport::new(
            &endpoint,
            dialect.protocol,
            key,
            &self.headers,
            self.limits,
            self.http,
        )
        .map_err(convert::error)?;

        let origin = format!("{} {endpoint} {}", api.name(), self.model);
        Ok(OpenAi(Arc::new(Inner {
            cache_keys: CacheKeys::new(dialect, &origin),
            model: self.model,
            provider: preset.unwrap_or(Provider::OpenAi).telemetry_name(),
            origin,
            dialect,
            tool_choice: self.tool_choice,
            envelope,
            transport,
        })))
    }

    fn endpoint(&self) -> Result<Endpoint, Error> {
        let provider = self.provider.unwrap_or(Provider::OpenAi);
        let from_environment =
            || variable("OPENAI_BASE_URL").filter(|_| provider == Provider::OpenAi);
        match self.base_url.clone().or_else(from_environment) {
            Some(url) => Endpoint::parse(&url),
            None => Endpoint::parse(provider.default_url()?),
        }
        .map_err(convert::error)
    }

    fn key(&self, endpoint: &Endpoint, is_needed: bool) -> Result<Option<Key>, Error> {
        let is_key_header = |name: &str| {
            ["authorization", "api-key"]
                .iter()
                .any(|header| name.eq_ignore_ascii_case(header))
        };
        let has_other_credentials =
            endpoint.has_credentials() || self.headers.iter().any(|(name, _)| is_key_header(name));
        let name = self.provider.unwrap_or(Provider::OpenAi).key_variable();
        let key = match &self.key {
            Some(Key::Fixed(key)) if key.trim().is_empty() => None,
            Some(key) => Some(key.clone()),
            None if has_other_credentials => None,
            None => name.and_then(variable).map(Key::Fixed),
        };
        if key.is_none() && is_needed && !has_other_credentials {
            let or_set = name
                .map(|name| format!("set {name}, or "))
                .unwrap_or_default();
            let host = endpoint.host();
            return Err(Error::setup(format!(
                "{host} needs a key: {or_set}call `api_key`"
            )));
        }
        Ok(key)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

impl fmt::Debug for OpenAiBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAiBuilder")
            .field("model", &self.model)
            .field("provider", &self.provider)
            .field("api", &self.api)
            .finish_non_exhaustive()
    }
}
