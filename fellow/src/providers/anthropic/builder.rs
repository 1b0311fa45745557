//! The [`Anthropic`] client and its settings.

use std::{
    fmt,
    sync::{Arc, atomic::AtomicU8},
};

use reqwest::Url;
use serde_json::Value;

use super::{encode::Messages, models::Model};
use crate::{
    client::CacheUse,
    error::Error,
    providers::{
        client::{HttpClient, Route, delegate_to_http_client},
        options::{Access, Options, shared_builder_methods, variable},
        preset::Provider,
        transport::{Endpoint, Extras, KeyStyle},
        wire::{BodyWriter, OLLAMA_PORT},
    },
};

const DEFAULT_URL: &str = "https://api.anthropic.com/v1";
const VERSION_HEADER: (&str, &str) = ("anthropic-version", "2023-06-01");
const VERSION_AT_VERTEX: &str = r#""anthropic_version":"vertex-2023-10-16""#;
const OWN_FIELDS: [&str; 6] = [
    "model",
    "messages",
    "system",
    "tools",
    "stream",
    "anthropic_version",
];

/// Claude, or any model at a server that speaks Anthropic's Messages protocol.
///
/// Prompt caching is on by default. A clone is cheap, and shares the connections.
///
/// ```
/// use fellow::{Anthropic, ReasoningEffort};
///
/// let claude = Anthropic::builder("claude-sonnet-5-5")
///     .api_key("the key, if it is not in ANTHROPIC_API_KEY")
///     .reasoning_effort(ReasoningEffort::Medium)
///     .build()?;
/// # Ok::<(), fellow::Error>(())
/// ```
///
/// # What is sent
///
/// Fellow adapts what it sends to the model, and never what it stores. Arguments are still
/// validated against the command's own schema.
///
/// - Each schema has an object at its root, so a union there moves to the description. A `pattern`
///   with a lookaround, a backreference or a Unicode class is left out of a schema.
/// - Thinking blocks go back unchanged, with their signatures. So do the blocks and the container
///   of the provider's own tools.
/// - The newest Claude models bind their thinking to all that came before it. After a summary, or a
///   change of the instructions or the commands, Fellow leaves out the thinking that Claude would
///   now refuse.
/// - Only PNG, JPEG, GIF and WebP images, and PDF and text documents, are taken. Anything else is a
///   `BadRequest` error before anything is sent.
/// - Settings are adapted by a table of Claude's models. A model that is newer than the table
///   counts as the newest in it.
#[derive(Clone)]
pub struct Anthropic(Arc<HttpClient>);

delegate_to_http_client!(Anthropic);

/// Builds an [`Anthropic`] client. It comes from [`Anthropic::builder`].
///
/// ```
/// use std::time::Duration;
///
/// let client = fellow::Anthropic::builder("claude-sonnet-5-5")
///     .api_key("the key, if it is not in ANTHROPIC_API_KEY")
///     .max_reply_tokens(4000)
///     .idle_timeout(Duration::from_secs(60))
///     .build()?;
/// # Ok::<(), fellow::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct AnthropicBuilder {
    options: Options,
    caches: bool,
    strict: bool,
}

impl Anthropic {
    /// Starts a client for the model of this name.
    pub fn builder(model: impl Into<String>) -> AnthropicBuilder {
        AnthropicBuilder::new(Options::new(model.into()))
    }
}

impl AnthropicBuilder {
    pub(crate) fn new(options: Options) -> Self {
        Self {
            options,
            caches: true,
            strict: true,
        }
    }

    /// Sets the URL that comes before `/v1/messages` or `/messages`. It may have a query.
    ///
    /// The default is `ANTHROPIC_BASE_URL`, else Anthropic's own. For Claude on Vertex AI, give the
    /// URL that ends in `/publishers/anthropic`.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.options.base_url = Some(url.into());
        self
    }

    /// Sets whether each request is marked for the prompt cache, so that the next one reads it at a
    /// lower price. By default it is.
    ///
    /// The marks are at the end of the tools and instructions, at the end of the request, and at
    /// the end of the request before it. So each step reads the last from the cache, even after a
    /// reply with many calls. A write costs more than plain input, so summaries and side questions
    /// are not marked.
    ///
    /// While this is on, `max_cost` needs a price with the rates `cache_read` and `cache_write`.
    pub fn prompt_cache(mut self, caches: bool) -> Self {
        self.caches = caches;
        self
    }

    /// Sets whether Claude is held to the schemas of its commands. By default it is, from Claude
    /// 4.1 on.
    ///
    /// Objects are then closed, optional fields stay optional, and ranges, lengths and patterns
    /// move into the description. Fellow still checks those. A schema with a map, a free JSON value
    /// or a keyword such as `allOf` is not strict.
    ///
    /// One request may have 20 strict commands, with 24 optional fields and 16 unions among them
    /// and the typed output. So the first commands that fit are strict.
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Offers one of the provider's own tools, as its manual writes it. The provider runs it, so no
    /// policy sees its calls.
    ///
    /// ```
    /// let search = fellow::serde_json::json!({"type": "web_search_20250305", "name": "web_search"});
    /// let builder = fellow::Anthropic::builder("claude-sonnet-5-5").server_tool(search);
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
    /// [`ErrorKind::Setup`](crate::ErrorKind::Setup) if a setting is not valid, or if Anthropic's
    /// own URL or Vertex AI is used with no key.
    pub fn build(self) -> Result<Anthropic, Error> {
        let options = self.options;
        options.check(&OWN_FIELDS)?;
        let base_url = options
            .base_url
            .clone()
            .or_else(|| Provider::Anthropic.url_from(variable));
        let endpoint = Endpoint::parse(base_url.as_deref().unwrap_or(DEFAULT_URL))?;
        let is_vertex = endpoint.base_path().ends_with("/publishers/anthropic");
        let endpoint = if is_vertex {
            endpoint
        } else {
            endpoint.with_version("v1")
        };
        let target = if is_vertex {
            Target::at_vertex(&endpoint, &options)
        } else {
            Target::at_anthropic(&endpoint, &options)
        };

        let model = Model::named(&options.model);
        let mut extras = Extras::empty();
        extras.set(Extras::EAGER_ARGUMENTS, options.stream);
        extras.set(Extras::STRICT_TOOLS, self.strict && model.takes_schemas);
        // Only the server's own tools have a container, and it is refused without them.
        extras.set(Extras::CONTAINER, !options.server_tools.is_empty());
        let route = Route {
            url: target.url,
            origin: format!("messages {endpoint} {}", options.model),
            protocol: Box::new(Messages {
                first_field: target.first_field,
                model,
                caches: self.caches,
            }),
            extras,
            writer: BodyWriter::default(),
        };
        Ok(Anthropic(Arc::new(HttpClient {
            provider: target.provider,
            cache_use: if self.caches {
                CacheUse::ReadsAndWrites
            } else {
                CacheUse::None
            },
            is_ollama: endpoint.port() == Some(OLLAMA_PORT),
            transport: options.transport(&endpoint, target.access)?,
            first_choice: route,
            second_choice: None,
            refused: AtomicU8::default(),
            options,
        })))
    }
}

/// What differs between Anthropic's API and Vertex AI.
struct Target {
    provider: &'static str,
    url: Url,
    first_field: String,
    access: Access,
}

impl Target {
    fn at_anthropic(endpoint: &Endpoint, options: &Options) -> Self {
        Self {
            provider: Provider::Anthropic.telemetry_name(),
            url: endpoint.url("messages"),
            first_field: format!("\"model\":{}", Value::from(&*options.model)),
            access: Access {
                variables: Provider::Anthropic.key_variables(),
                is_needed: Provider::at_host(endpoint.host()).is_some(),
                style: KeyStyle::Header("x-api-key"),
                headers: &[VERSION_HEADER],
            },
        }
    }

    fn at_vertex(endpoint: &Endpoint, options: &Options) -> Self {
        let method = if options.stream {
            "streamRawPredict"
        } else {
            "rawPredict"
        };
        Self {
            provider: "gcp.vertex_ai",
            url: endpoint.url(&format!("models/{}:{method}", options.model)),
            first_field: VERSION_AT_VERTEX.to_owned(),
            // Anthropic's key is of no use to Google, so it is not read.
            access: Access {
                variables: Vec::new(),
                is_needed: true,
                style: KeyStyle::Bearer,
                headers: &[],
            },
        }
    }
}

impl fmt::Debug for AnthropicBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnthropicBuilder")
            .field("model", &self.options.model)
            .finish_non_exhaustive()
    }
}
