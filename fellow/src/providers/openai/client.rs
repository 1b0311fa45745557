//! Sends requests in one of OpenAI's protocols, and adapts when a server asks for it.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use reqwest::Url;

use super::{
    api::Api,
    decode::{ChatDecoder, ResponsesDecoder},
    encode::Encoder,
};
use crate::{
    client::{CacheUse, Client, Reply, Request},
    error::Error,
    providers::{
        options::Options,
        transport::{Failure, Remedy, Transport},
        wire::check_nothing_was_dropped,
    },
};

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
#[derive(Clone)]
pub struct OpenAi(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) options: Options,
    pub(super) provider: &'static str,
    pub(super) cache_use: CacheUse,
    pub(super) is_ollama: bool,
    pub(super) transport: Transport,
    pub(super) first_choice: Route,
    /// Responses, if the host has left the protocol to the client and the first choice is Chat.
    pub(super) second_choice: Option<Route>,
    pub(super) needs_second_choice: AtomicBool,
    pub(super) asks_for_encrypted_reasoning: AtomicBool,
}

/// The way to ask in one protocol.
pub(super) struct Route {
    pub(super) api: Api,
    pub(super) url: Url,
    pub(super) encoder: Encoder,
}

impl Inner {
    fn route(&self) -> &Route {
        match &self.second_choice {
            Some(route) if self.needs_second_choice.load(Relaxed) => route,
            _ => &self.first_choice,
        }
    }

    async fn ask(&self, request: Request<'_>) -> Result<Reply, Failure> {
        let route = self.route();
        let refusal = match self.ask_by(route, request).await {
            Err(failure) if failure.remedy == Some(Remedy::UseResponses) => failure,
            result => return result,
        };
        let (Api::Chat, Some(responses)) = (route.api, &self.second_choice) else {
            return Err(refusal);
        };
        // Boxed, so that the usual request does not carry the room for a second one.
        let result = Box::pin(self.ask_by(responses, request)).await;
        let lacks_responses = |failure: &Failure| matches!(failure.error.status(), Some(404 | 405));
        if result.as_ref().is_err_and(lacks_responses) {
            return Err(refusal);
        }
        self.needs_second_choice.store(true, Relaxed);
        result
    }

    async fn ask_by(&self, route: &Route, request: Request<'_>) -> Result<Reply, Failure> {
        let Route { api, url, encoder } = route;
        let renamed = encoder.renamed(request);
        loop {
            let asks = *api == Api::Responses && self.asks_for_encrypted_reasoning.load(Relaxed);
            let body = encoder.body(request, &self.options, asks)?;
            let result = match api {
                Api::Chat => {
                    let decoder = ChatDecoder::new(&encoder.origin, renamed);
                    self.transport.send(url, body, decoder, request).await
                }
                Api::Responses => {
                    let decoder = ResponsesDecoder::new(&encoder.origin, renamed);
                    self.transport.send(url, body, decoder, request).await
                }
            };
            match result {
                Err(failure) if asks && failure.remedy == Some(Remedy::OmitEncryptedReasoning) => {
                    self.asks_for_encrypted_reasoning.store(false, Relaxed);
                }
                result => return Ok(encoder.without_forced_nulls(result?, request.commands())),
            }
        }
    }
}

#[async_trait]
impl Client for OpenAi {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let reply = self.0.ask(request).await.map_err(|failure| failure.error)?;
        if self.0.is_ollama {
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
        self.0.cache_use
    }
}

impl fmt::Debug for OpenAi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpenAi")
            .field(&self.0.route().encoder.origin)
            .finish()
    }
}
