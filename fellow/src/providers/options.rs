//! The options that the builders of all protocols share.

use std::{env, time::Duration};

use serde_json::{Map, Value};

use super::transport::{Endpoint, Http, Key, KeyStyle, Limits, Transport, TransportSetup};
use crate::{client::ModelSettings, error::Error};

const DEFAULT_LIMITS: Limits = Limits {
    connect: Duration::from_secs(10),
    first_token: Duration::from_secs(600),
    between_tokens: Duration::from_secs(300),
    thinking: Duration::from_secs(3600),
    reply_bytes: 64 << 20,
    concurrent_requests: usize::MAX,
};
const KEY_HEADERS: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];

#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) model: String,
    pub(crate) base_url: Option<String>,
    pub(crate) key: Option<Key>,
    pub(crate) stream: bool,
    pub(crate) settings: ModelSettings,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body_fields: Map<String, Value>,
    pub(crate) server_tools: Vec<Value>,
    pub(crate) limits: Limits,
    pub(crate) http: Http,
    pub(crate) advice: Advice,
}

/// How errors tell the user to set something, which depends on what made the client.
#[derive(Clone, Copy)]
pub(crate) struct Advice {
    pub(crate) key: &'static str,
    pub(crate) model: &'static str,
}

/// How a server takes its key.
pub(super) struct Access {
    /// The environment variables that may hold it, in order.
    pub(super) variables: Vec<&'static str>,
    pub(super) is_needed: bool,
    pub(super) style: KeyStyle,
    /// Headers that the protocol demands.
    pub(super) headers: &'static [(&'static str, &'static str)],
}

impl Options {
    pub(crate) fn new(model: String) -> Self {
        Self {
            model,
            base_url: None,
            key: None,
            stream: true,
            settings: ModelSettings::new(),
            headers: Vec::new(),
            body_fields: Map::new(),
            server_tools: Vec::new(),
            limits: DEFAULT_LIMITS,
            http: Http::Own,
            advice: Advice {
                key: "call `api_key`",
                model: "name another in the call of `builder`",
            },
        }
    }

    /// Checks the options. `own_fields` are those of a body that only Fellow may write.
    pub(super) fn check(&self, own_fields: &[&str]) -> Result<(), Error> {
        if self.model.trim().is_empty() {
            let advice = self.advice.model;
            return Err(Error::setup(format!("the model's name is empty: {advice}")));
        }
        if self.limits.concurrent_requests == 0 {
            return Err(Error::setup("`max_concurrent_requests` must be at least 1"));
        }
        if !self.server_tools.iter().all(Value::is_object) {
            return Err(Error::setup("a server tool must be a JSON object"));
        }
        match own_fields
            .iter()
            .find(|name| self.body_fields.contains_key(**name))
        {
            Some(name) => Err(Error::setup(format!(
                "`{name}` cannot be set as an extra body field"
            ))),
            None => super::wire::check_temperature(&self.settings),
        }
    }

    pub(super) fn transport(
        &self,
        endpoint: &Endpoint,
        access: Access,
    ) -> Result<Transport, Error> {
        Transport::new(TransportSetup {
            endpoint,
            key: self.key(endpoint, &access)?,
            key_style: access.style,
            protocol_headers: access.headers,
            extra_headers: &self.headers,
            limits: self.limits,
            http: &self.http,
            no_such_model: format!(
                "the model `{}` is not available: {}",
                self.model, self.advice.model
            ),
        })
    }

    fn key(&self, endpoint: &Endpoint, access: &Access) -> Result<Option<Key>, Error> {
        let is_key_header = |name: &str| KEY_HEADERS.contains(&&*name.to_ascii_lowercase());
        let has_other_credentials =
            endpoint.has_credentials() || self.headers.iter().any(|(name, _)| is_key_header(name));
        let key = match &self.key {
            Some(Key::Fixed(key)) if key.trim().is_empty() => None,
            Some(key) => Some(key.clone()),
            None if has_other_credentials => None,
            None => access
                .variables
                .iter()
                .find_map(|name| variable(name))
                .map(Key::Fixed),
        };
        if key.is_none() && access.is_needed && !has_other_credentials {
            let or_set = match access.variables.last() {
                Some(name) => format!("set {name}, or "),
                None => String::new(),
            };
            return Err(Error::setup(format!(
                "{} needs a key: {or_set}{}",
                endpoint.host(),
                self.advice.key
            )));
        }
        Ok(key)
    }
}

/// The value of an environment variable, unless it is blank.
pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The methods that every builder has. The builder keeps its [`Options`] in the field `options`.
macro_rules! shared_builder_methods {
    () => {
        /// Sets the key, in place of the one in the environment. An empty one sends no key.
        pub fn api_key(mut self, key: impl Into<String>) -> Self {
            self.options.key = Some($crate::providers::transport::Key::Fixed(key.into()));
            self
        }

        /// Asks `source` for a bearer token before each request. It is for short-lived keys, and
        /// does its own caching. Its failure is an authentication error.
        pub fn api_key_with<F, E>(mut self, source: impl Fn() -> F + Send + Sync + 'static) -> Self
        where
            F: Future<Output = Result<String, E>> + Send + 'static,
            E: Into<Box<dyn std::error::Error + Send + Sync>>,
        {
            self.options.key = Some($crate::providers::transport::Key::from_callback(source));
            self
        }

        /// Sets whether replies are streamed. By default they are. The text of a reply that is not
        /// streamed arrives as one delta.
        pub fn stream(mut self, stream: bool) -> Self {
            self.options.stream = stream;
            self
        }

        /// Sets the sampling temperature. By default none is sent.
        ///
        /// It is left out for the models that refuse one: Claude from Opus 4.7 on, and any Claude
        /// or GPT while it reasons.
        pub fn temperature(mut self, temperature: f64) -> Self {
            self.options.settings = self.options.settings.with_temperature(temperature);
            self
        }

        /// Limits the tokens of one reply, reasoning included. By default no limit is sent.
        /// Anthropic's protocol demands one, so that client sends 32,000 for Claude 4 and later,
        /// and 4,096 for other models.
        pub fn max_reply_tokens(mut self, tokens: u32) -> Self {
            self.options.settings = self.options.settings.with_max_reply_tokens(tokens);
            self
        }

        /// Sets how hard a reasoning model thinks. By default no effort is sent.
        ///
        /// A model that lacks this level gets the nearest that it has. So `None` becomes `Low` for
        /// a model that always thinks, and a model that cannot reason gets no effort.
        pub fn reasoning_effort(mut self, effort: $crate::client::ReasoningEffort) -> Self {
            self.options.settings = self.options.settings.with_reasoning_effort(effort);
            self
        }

        /// Sets whether a model that hides its reasoning is asked to stream a summary of it. By
        /// default Claude and Gemini are asked when an effort is set. OpenAI's models are not,
        /// since OpenAI refuses that to an organization that it has not verified.
        pub fn reasoning_summaries(mut self, are_wanted: bool) -> Self {
            self.options.settings = self.options.settings.with_reasoning_summaries(are_wanted);
            self
        }

        /// Sets how the model gives a run's typed output. By default the provider holds the reply's
        /// text to the schema in these cases, and otherwise the model calls `final_answer`:
        ///
        /// | Model | The provider enforces the schema |
        /// | --- | --- |
        /// | OpenAI's models at OpenAI, Azure and Bedrock | if the schema can be strict |
        /// | Claude from 4.1 on | if the schema can be strict, and there is no `server_tool` |
        /// | Gemini 3 and newer | always |
        /// | Older Gemini models | if the run has no commands |
        /// | DeepSeek's Chat, Z.ai, Anthropic's OpenAI-compatible endpoint, and models other than Claude in Anthropic's protocol | never |
        /// | Any other server, such as Ollama, llama.cpp or a gateway | if the run has no commands, and the schema can be strict |
        ///
        /// A run that forces a call always uses `final_answer`. If a server refuses a schema, the
        /// model is left to follow its instructions for that request, and the client uses
        /// `final_answer` from then on.
        pub fn output_mode(mut self, mode: $crate::client::OutputMode) -> Self {
            self.options.settings = self.options.settings.with_output_mode(mode);
            self
        }

        /// Sets whether the model must call a command. By default no choice is sent.
        ///
        /// It is a `Setup` error to name a command that is not offered, or to force a call from a
        /// model that cannot be forced: Claude Sonnet and Opus from 5.5 on, and Fable and Mythos
        /// from 5.1 on.
        pub fn tool_choice(mut self, choice: $crate::client::ToolChoice) -> Self {
            self.options.settings = self.options.settings.with_tool_choice(choice);
            self
        }

        /// Sends a header with each request, in place of any other of that name. Its value is
        /// treated as a secret.
        pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.options.headers.push((name.into(), value.into()));
            self
        }

        /// Adds a field to each request's body. If Fellow sends one of that name, an object is
        /// merged into it, null removes it, and anything else replaces it.
        ///
        /// The fields for the model, the messages, the instructions, the tools and streaming cannot
        /// be set.
        pub fn body_field(
            mut self,
            name: impl Into<String>,
            value: impl Into<serde_json::Value>,
        ) -> Self {
            self.options.body_fields.insert(name.into(), value.into());
            self
        }

        /// Limits the time to make a connection. The default is 10 seconds.
        pub fn connect_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.options.limits.connect = timeout;
            self
        }

        /// Limits the time to the first token, or to the end of a reply that is not streamed. The
        /// default is 10 minutes.
        pub fn first_token_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.options.limits.first_token = timeout;
            self
        }

        /// Limits the time between tokens. Text, reasoning and pieces of calls count as tokens, but
        /// comments and empty chunks do not. The default is 5 minutes.
        pub fn idle_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.options.limits.between_tokens = timeout;
            self
        }

        /// Limits a reply during which the model thinks in silence, or the provider runs a tool. Up
        /// to this time from its start, the pings in an open block count as tokens. The default is
        /// one hour.
        pub fn thinking_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.options.limits.thinking = timeout;
            self
        }

        /// Limits how many requests this client and its clones have under way at once. The others
        /// wait their turn, and no timeout runs meanwhile. By default there is no limit until the
        /// server refuses a request for its rate.
        ///
        /// After such a refusal, all requests wait for as long as the server asks. Then only half
        /// as many go at once as were under way, and every four answers allow one more. A wait of
        /// more than two minutes is not shared, since each run then gives the client up.
        pub fn max_concurrent_requests(mut self, requests: usize) -> Self {
            self.options.limits.concurrent_requests = requests;
            self
        }

        /// Limits the size of a response body, with a stream's framing. The default is 64 MiB.
        pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
            self.options.limits.reply_bytes = bytes;
            self
        }

        /// Changes the settings of the HTTP client, such as its proxy or its certificates. Whatever
        /// you set, only 307 and 308 redirects within the same server are followed, so no key goes
        /// to another server.
        ///
        /// By default the system's proxy settings apply, SOCKS included, except to a loopback
        /// server. A client for an `http://` URL loads no root certificates, so to reach it through
        /// an `https://` proxy, set that proxy here.
        #[cfg(feature = "reqwest-0_13")]
        pub fn http_settings(
            mut self,
            change: impl Fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder + Send + Sync + 'static,
        ) -> Self {
            let change = std::sync::Arc::new(change);
            self.options.http = $crate::providers::transport::Http::Adjusted(change);
            self
        }

        /// Sends requests through the host's own client, and so shares its connections. Its connect
        /// timeout, proxies and redirect policy then apply.
        ///
        /// Reqwest takes every header but `Authorization` along to another server. So if the key
        /// is in another header, or there are extra headers, `build` fails unless this client has
        /// `redirect::Policy::none()`.
        #[cfg(feature = "reqwest-0_13")]
        pub fn http_client(mut self, client: reqwest::Client) -> Self {
            self.options.http = $crate::providers::transport::Http::Given(client);
            self
        }
    };
}

pub(super) use shared_builder_methods;
