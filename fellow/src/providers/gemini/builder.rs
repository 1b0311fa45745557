//! The [`Gemini`] client and its settings.

use std::{
    fmt,
    sync::{Arc, atomic::AtomicU8},
};

use reqwest::Url;
use serde_json::Value;

use super::{encode::Generate, models::Model, parts::Dialect};
use crate::{
    client::CacheUse,
    error::Error,
    providers::{
        client::{HttpClient, Route, delegate_to_http_client},
        options::{Access, Options, shared_builder_methods},
        preset::Provider,
        transport::{Endpoint, Extras, KeyStyle},
        wire::BodyWriter,
    },
};

const DEFAULT_URL: &str = "https://generativelanguage.googleapis.com/v1beta";
const OWN_FIELDS: [&str; 4] = [
    "contents",
    "systemInstruction",
    "system_instruction",
    "tools",
];

/// Gemini, at Google's Gemini API or on Vertex AI.
///
/// A clone is cheap, and shares the connections.
///
/// ```
/// use fellow::{Gemini, ReasoningEffort};
///
/// let gemini = Gemini::builder("gemini-3.8-flash")
///     .api_key("the key, if it is not in GEMINI_API_KEY")
///     .reasoning_effort(ReasoningEffort::Low)
///     .build()?;
/// # Ok::<(), fellow::Error>(())
/// ```
///
/// # What is sent
///
/// Fellow adapts what it sends to the model, and never what it stores. Arguments are still
/// validated against the command's own schema.
///
/// - A command's name that starts with a digit gets an underscore.
/// - In a schema, an `enum` that is not of plain strings moves to the description, and `required`
///   lists only declared fields. A `pattern` with a lookaround, a backreference or a Unicode class
///   is left out of a schema.
/// - Each `thoughtSignature` goes back on its part, as do the parts of the provider's own tools. A
///   call that Gemini did not make gets Google's stand-in for a signature.
/// - Settings are adapted by a table of Gemini's models. A model that is newer than the table
///   counts as the newest in it.
///
/// Gemini sends each call whole, so its arguments come as one delta. With `max_cost`, a price needs
/// the rate `cache_read`.
#[derive(Clone)]
pub struct Gemini(Arc<HttpClient>);

delegate_to_http_client!(Gemini);

/// Builds a [`Gemini`] client. It comes from [`Gemini::builder`].
///
/// This one uses Vertex AI, with a token that expires:
///
/// ```
/// # async fn access_token() -> std::io::Result<String> { Ok(String::new()) }
/// let url = "https://aiplatform.googleapis.com/v1/projects/shop/locations/global/publishers/google";
/// let client = fellow::Gemini::builder("gemini-3.8-flash")
///     .base_url(url)
///     .api_key_with(access_token)
///     .build()?;
/// # Ok::<(), fellow::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct GeminiBuilder {
    options: Options,
}

impl Gemini {
    /// Starts a client for the model of this name.
    pub fn builder(model: impl Into<String>) -> GeminiBuilder {
        GeminiBuilder::new(Options::new(model.into()))
    }
}

impl GeminiBuilder {
    pub(crate) fn new(options: Options) -> Self {
        Self { options }
    }

    /// Sets the URL that comes before `/v1beta/models` or `/models`. It may have a query.
    ///
    /// The default is that of the Gemini API. For Vertex AI, give the URL that ends in
    /// `/publishers/google`.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.options.base_url = Some(url.into());
        self
    }

    /// Offers one of the provider's own tools, as its manual writes it. The provider runs it, so no
    /// policy sees its calls.
    ///
    /// ```
    /// let search = fellow::serde_json::json!({"googleSearch": {}});
    /// let builder = fellow::Gemini::builder("gemini-3.8-flash").server_tool(search);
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
    /// [`ErrorKind::Setup`](crate::ErrorKind::Setup) if a setting is not valid, or if one of
    /// Google's URLs is used with no key.
    pub fn build(self) -> Result<Gemini, Error> {
        let options = self.options;
        options.check(&OWN_FIELDS)?;
        let endpoint = Endpoint::parse(options.base_url.as_deref().unwrap_or(DEFAULT_URL))?;
        let is_vertex = endpoint.base_path().ends_with("/publishers/google");
        let endpoint = if is_vertex {
            endpoint
        } else {
            endpoint.with_version("v1beta")
        };
        let access = Access {
            variables: Provider::Gemini.key_variables(),
            is_needed: endpoint.host().ends_with(".googleapis.com"),
            style: KeyStyle::Header("x-goog-api-key"),
            headers: &[],
        };
        let dialect = Dialect {
            model: Model::named(&options.model),
            sends_ids: !(is_vertex && endpoint.base_path().starts_with("/v1/")),
        };

        let route = Route {
            url: url(&endpoint, &options),
            origin: format!("generate {endpoint} {}", options.model),
            protocol: Box::new(Generate { dialect, is_vertex }),
            extras: Extras::empty(),
            writer: BodyWriter::default(),
        };
        Ok(Gemini(Arc::new(HttpClient {
            provider: if is_vertex {
                "gcp.vertex_ai"
            } else {
                Provider::Gemini.telemetry_name()
            },
            transport: options.transport(&endpoint, access)?,
            // Gemini caches unasked.
            cache_use: CacheUse::Reads,
            is_ollama: false,
            first_choice: route,
            second_choice: None,
            refused: AtomicU8::default(),
            options,
        })))
    }
}

fn url(endpoint: &Endpoint, options: &Options) -> Url {
    // Google's own list names each model with its folder.
    let model = options.model.trim_start_matches("models/");
    if !options.stream {
        return endpoint.url(&format!("models/{model}:generateContent"));
    }
    let mut url = endpoint.url(&format!("models/{model}:streamGenerateContent"));
    url.query_pairs_mut().append_pair("alt", "sse");
    url
}

impl fmt::Debug for GeminiBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GeminiBuilder")
            .field("model", &self.options.model)
            .finish_non_exhaustive()
    }
}
