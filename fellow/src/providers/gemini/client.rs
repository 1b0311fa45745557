//! Sends requests in the `generateContent` protocol.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use reqwest::Url;

use super::{decode::GenerateDecoder, encode::Encoder};
use crate::{
    client::{CacheUse, Client, Reply, Request},
    error::Error,
    providers::{options::Options, transport::Transport},
};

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
#[derive(Clone)]
pub struct Gemini(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) options: Options,
    pub(super) provider: &'static str,
    pub(super) transport: Transport,
    pub(super) url: Url,
    pub(super) encoder: Encoder,
}

#[async_trait]
impl Client for Gemini {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let inner = &*self.0;
        let body = inner.encoder.body(request, &inner.options)?;
        let decoder = GenerateDecoder::new(&inner.encoder.origin, request.commands());
        let result = inner
            .transport
            .send(&inner.url, body, decoder, request)
            .await;
        result.map_err(|failure| failure.error)
    }

    fn model(&self) -> &str {
        &self.0.options.model
    }

    fn provider(&self) -> &str {
        self.0.provider
    }

    /// Gemini caches unasked.
    fn cache_use(&self) -> CacheUse {
        CacheUse::Reads
    }
}

impl fmt::Debug for Gemini {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gemini")
            .field(&self.0.encoder.origin)
            .finish()
    }
}
