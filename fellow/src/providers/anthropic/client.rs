//! Sends requests in the Messages protocol.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use reqwest::Url;

use super::{decode::MessagesDecoder, encode::Encoder};
use crate::{
    client::{CacheUse, Client, Reply, Request},
    error::Error,
    providers::{
        options::Options,
        transport::{Remedy, Transport},
        wire::check_nothing_was_dropped,
    },
};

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
#[derive(Clone)]
pub struct Anthropic(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) options: Options,
    pub(super) provider: &'static str,
    pub(super) is_ollama: bool,
    pub(super) transport: Transport,
    pub(super) url: Url,
    pub(super) encoder: Encoder,
    pub(super) asks_for_eager_arguments: AtomicBool,
}

#[async_trait]
impl Client for Anthropic {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let inner = &*self.0;
        let reply = loop {
            let eager = inner.asks_for_eager_arguments.load(Relaxed);
            let body = inner.encoder.body(request, &inner.options, eager)?;
            let decoder = MessagesDecoder::new(&inner.encoder.origin);
            match inner
                .transport
                .send(&inner.url, body, decoder, request)
                .await
            {
                Ok(reply) => break reply,
                Err(failure) if eager && failure.remedy == Some(Remedy::OmitEagerArguments) => {
                    inner.asks_for_eager_arguments.store(false, Relaxed);
                }
                Err(failure) => return Err(failure.error),
            }
        };
        if inner.is_ollama {
            check_nothing_was_dropped(request, reply.usage())?;
        }
        Ok(reply)
    }

    fn model(&self) -> &str {
        &self.0.options.model
    }

    fn provider(&self) -> &str {
        self.0.provider
    }

    fn cache_use(&self) -> CacheUse {
        if self.0.encoder.caches {
            CacheUse::ReadsAndWrites
        } else {
            CacheUse::None
        }
    }
}

impl fmt::Debug for Anthropic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Anthropic")
            .field(&self.0.encoder.origin)
            .finish()
    }
}
