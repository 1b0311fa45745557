//! The [`OpenAi`] client, and how its settings combine with presets and the environment.

use std::{
    fmt,
    sync::{Arc, atomic::AtomicU8},
};

use serde_json::Value;

use super::{
    api::Api,
    encode::Dialect,
    habits::{self, Habits},
    models::Model,
};
use crate::{
    error::Error,
    providers::{
        client::{HttpClient, Route, delegate_to_http_client},
        options::{Access, Options, shared_builder_methods},
        preset::Provider,
        transport::{Endpoint, Extras, KeyStyle},
        wire::{BodyWriter, OLLAMA_PORT},
    },
};

const OWN_FIELDS: [&str; 5] = ["model", "messages", "input", "tools", "stream"];

/// A model at OpenAI, or at any server that speaks one of its protocols.
///
/// A clone is cheap, and shares the connections.
///
/// ```
/// use fellow::{OpenAi, Provider};
///
/// let local = OpenAi::builder("qwen3").base_url("http://localhost:8080/v1").build()?;
/// let preset = OpenAi::builder("qwen3").provider(Provider::Ollama).temperature(0.2).build()?;
/// # Ok::<(), fellow::Error>(())
/// ```
///
/// # What is sent
///
/// Fellow adapts what it sends to the server, and never what it stores. Arguments are still
/// validated against the command's own schema.
///
/// - A `pattern` with a lookaround, a backreference or a Unicode class is left out of a schema.
/// - OpenAI and Azure get call ids of at most 40 characters on Chat, and 64 on Responses.
/// - Mistral gets call ids of nine letters or digits, and user and assistant messages that
///   alternate.
/// - DeepSeek gets a stand-in for reasoning that is missing.
/// - Where the protocol or the model has no place for media in a result, as in Chat, it follows in
///   a user message after the turn's last result.
/// - Cerebras, llama.cpp, Ollama, and the compatible endpoints of Anthropic and Gemini take only
///   documents of text. Any other is a `BadRequest` error before anything is sent.
/// - At OpenAI, Azure and Bedrock, settings are adapted by a table of OpenAI's models. A model that
///   is newer than the table counts as the newest in it. Other servers get the settings as they
///   are.
///
/// # Prices
///
/// With `max_cost`, a price needs the rate `cache_read` at OpenAI, Azure, DeepSeek, xAI and Z.ai.
/// At OpenAI's own service it also needs `cache_write`, from GPT-5.6 on.
#[derive(Clone)]
pub struct OpenAi(Arc<HttpClient>);

delegate_to_http_client!(OpenAi);

/// Builds an [`OpenAi`] client. It comes from [`OpenAi::builder`].
///
/// ```
/// use fellow::{Api, OpenAi, ReasoningEffort};
///
/// let client = OpenAi::builder("gpt-6-luna")
///     .base_url("https://gateway.example.com/v1")
///     .api(Api::Responses)
///     .api_key_with(|| tokio::fs::read_to_string("token.txt"))
///     .header("x-team", "search")
///     .reasoning_effort(ReasoningEffort::Low)
///     .build()?;
/// # Ok::<(), fellow::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct OpenAiBuilder {
    options: Options,
    provider: Option<Provider>,
    api: Option<Api>,
    strict: bool,
    send_reasoning: Option<bool>,
}

impl OpenAi {
    /// Starts a client for the model of this name.
    pub fn builder(model: impl Into<String>) -> OpenAiBuilder {
        OpenAiBuilder::new(Options::new(model.into()))
    }
}

impl OpenAiBuilder {
    pub(crate) fn new(options: Options) -> Self {
        Self {
            options,
            provider: None,
            api: None,
            strict: false,
            send_reasoning: None,
        }
    }

    /// Uses a preset. Any but OpenAI's reads its own key variable, and no `OPENAI_` variable.
    ///
    /// `Anthropic` and `Gemini` mean those providers' OpenAI-compatible endpoints. Claude has no
    /// prompt cache there, and Gemini's key is read only from `GEMINI_API_KEY`.
    pub fn provider(mut self, provider: Provider) -> Self {
        self.provider = Some(provider);
        self
    }

    /// Sets the URL that comes before `/chat/completions` or `/responses`. It may have a query.
    ///
    /// The default is the preset's URL, else `OPENAI_BASE_URL`, else OpenAI's own.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.options.base_url = Some(url.into());
        self
    }

    /// Sets the protocol.
    ///
    /// The default is Responses at OpenAI, at Perplexity, and at the path `/openai/v1` of Azure and
    /// Bedrock. Elsewhere the client starts with Chat. If the server answers that the model needs
    /// Responses, as OpenAI's reasoning models do when they are offered tools, it turns to
    /// Responses and stays with it.
    pub fn api(mut self, api: Api) -> Self {
        self.api = Some(api);
        self
    }

    /// Claims OpenAI's strict mode for each command whose schema can meet its rules. It is off by
    /// default.
    ///
    /// The schema is rewritten by those rules: objects are closed, and optional fields become
    /// required and nullable. `default`, `examples`, `minLength`, `maxLength`, `uniqueItems` and
    /// formats that OpenAI does not know move into the description.
    ///
    /// A schema is sent as it is, and not as strict, if it has:
    ///
    /// - a map, a free JSON value, a tuple, a union at the root, or a keyword such as `allOf` or
    ///   `not`;
    /// - more than 10 levels of objects, 5,000 properties, 1,000 enum values, or 120,000 bytes of
    ///   names and values;
    /// - an enum of more than 250 values and 15,000 bytes.
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Sets whether the model's reasoning and signatures go back to it in later requests. By
    /// default they do, except to Groq.
    ///
    /// On Chat, that is `reasoning_content`, `reasoning`, `reasoning_details`, `thinking` content
    /// parts, a leading `<think>` block, and `extra_content` on the message and on each call.
    ///
    /// On Responses, it is the reasoning items, each with the item that followed it. Each message's
    /// `phase` and the items of the provider's own tools go back too. The server is asked to
    /// include encrypted reasoning, unless the model is of the GPT-4 generation or older. A model
    /// that refuses this is asked again without.
    pub fn send_reasoning(mut self, send: bool) -> Self {
        self.send_reasoning = Some(send);
        self
    }

    /// Offers one of the provider's own tools, as its manual writes it. The provider runs it, so no
    /// policy sees its calls. OpenAI has such tools only on Responses.
    ///
    /// ```
    /// let search = fellow::serde_json::json!({"type": "web_search"});
    /// let builder = fellow::OpenAi::builder("gpt-6-luna").server_tool(search);
    /// ```
    pub fn server_tool(mut self, tool: Value) -> Self {
        self.options.server_tools.push(tool);
        self
    }

    shared_builder_methods!();

    /// Builds the client, without contacting the server.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Setup`](crate::ErrorKind::Setup) if a setting is not valid, or if a provider's
    /// own URL is used with no key.
    pub fn build(self) -> Result<OpenAi, Error> {
        let named = self.provider.unwrap_or(Provider::OpenAi);
        let endpoint = match &self.options.base_url {
            Some(url) => Endpoint::parse(url)?,
            None => Endpoint::parse(&named.default_url(&self.options.model)?)?,
        };
        let hosted = Provider::at_host(endpoint.host());
        // A config that names no provider has `openai`, whatever its URL.
        let preset = match self.provider {
            None | Some(Provider::OpenAi) => hosted.or(self.provider),
            other => other,
        };
        self.options.check(&OWN_FIELDS)?;
        // Azure's older form of URL has a header of its own for the key.
        let is_deployment = endpoint.base_path().contains("/openai/deployments/");
        let access = Access {
            variables: Vec::from_iter(named.key_variable()),
            is_needed: hosted.is_some(),
            style: if is_deployment {
                KeyStyle::Header("api-key")
            } else {
                KeyStyle::Bearer
            },
            headers: &[],
        };
        let transport = self.options.transport(&endpoint, access)?;

        let prefers_responses = match preset {
            Some(Provider::OpenAi) => hosted.is_some(),
            Some(Provider::Azure | Provider::Bedrock) => {
                endpoint.base_path().ends_with("/openai/v1")
            }
            preset => preset == Some(Provider::Perplexity),
        };
        let route = |api| self.route(&endpoint, preset, api);
        let (mut first_choice, second_choice) = match self.api {
            Some(api) => (route(api), None),
            None if prefers_responses => (route(Api::Responses), None),
            None => (route(Api::Chat), Some(route(Api::Responses))),
        };
        first_choice
            .extras
            .set(Extras::CHAT, second_choice.is_some());

        Ok(OpenAi(Arc::new(HttpClient {
            provider: preset.unwrap_or(Provider::OpenAi).telemetry_name(),
            cache_use: habits::cache_use(hosted, &self.options.model),
            is_ollama: preset == Some(Provider::Ollama) || endpoint.port() == Some(OLLAMA_PORT),
            options: self.options,
            transport,
            first_choice,
            second_choice,
            refused: AtomicU8::default(),
        })))
    }

    fn route(&self, endpoint: &Endpoint, preset: Option<Provider>, api: Api) -> Route {
        let model = &self.options.model;
        let mut habits = Habits::of(preset, api);
        habits.takes_reasoning_back = self.send_reasoning.unwrap_or(habits.takes_reasoning_back);
        let known = Model::named(model);
        // Another server may run any model under the name of one of OpenAI's.
        let is_genuine = matches!(preset, Some(Provider::Azure | Provider::Bedrock))
            || Provider::at_host(endpoint.host()) == Some(Provider::OpenAi);
        let wants_encrypted_reasoning = api == Api::Responses
            && habits.takes_reasoning_back
            && habits.has_encrypted_reasoning
            && known.is_none_or(Model::can_reason);
        let mut extras = Extras::empty();
        extras.set(Extras::ENCRYPTED_REASONING, wants_encrypted_reasoning);
        Route {
            url: endpoint.url(api.route()),
            origin: format!("{} {endpoint} {model}", api.name()),
            protocol: Box::new(Dialect {
                api,
                provider: preset.unwrap_or(Provider::OpenAi),
                habits,
                model: known.filter(|_| is_genuine),
                strict: self.strict,
            }),
            extras,
            writer: BodyWriter::default(),
        }
    }
}

impl fmt::Debug for OpenAiBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAiBuilder")
            .field("model", &self.options.model)
            .field("provider", &self.provider)
            .field("api", &self.api)
            .finish_non_exhaustive()
    }
}
