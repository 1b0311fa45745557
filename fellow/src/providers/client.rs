//! The one client behind `OpenAi`, `Anthropic` and `Gemini`.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use reqwest::Url;

use super::{
    options::Options,
    protocol::{Asked, Protocol},
    transport::{Extras, Failure, Transport},
    wire::{BodyWriter, check_nothing_was_dropped},
};
use crate::{
    client::{CacheUse, OutputMode, Reply, Request},
    error::Error,
};

/// Sends requests in a [`Protocol`], and leaves out of them what the server turns out not to take.
pub(super) struct HttpClient {
    pub(super) options: Options,
    pub(super) provider: &'static str,
    pub(super) cache_use: CacheUse,
    pub(super) is_ollama: bool,
    pub(super) transport: Transport,
    pub(super) first_choice: Route,
    /// Responses, if the host has left the protocol to the client and the first choice is Chat.
    pub(super) second_choice: Option<Route>,
    /// The bits of the [`Extras`] that the server has refused.
    pub(super) refused: AtomicU8,
}

/// The way to ask in one protocol.
pub(super) struct Route {
    pub(super) url: Url,
    pub(super) origin: String,
    pub(super) protocol: Box<dyn Protocol>,
    /// What its requests have until the server refuses it.
    pub(super) extras: Extras,
    pub(super) writer: BodyWriter,
}

impl HttpClient {
    pub(super) async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let mut refused = self.refused();
        let mut refusal_of_chat = None;
        loop {
            let route = self.route(refused);
            let extras = self.extras(route, request) - refused;
            let result = self.attempt(route, request, extras).await;
            if let Some(refusal) = refusal_of_chat.take() {
                let is_missing =
                    |failure: &Failure| matches!(failure.error.status(), Some(404 | 405));
                if result.as_ref().is_err_and(is_missing) {
                    return Err(refusal);
                }
                self.remember(Extras::CHAT);
            }
            let failure = match result {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let blamed = failure.blamed & extras;
            if blamed.is_empty() {
                return Err(failure.error);
            }
            refused |= blamed;
            if blamed.contains(Extras::CHAT) {
                refusal_of_chat = Some(failure.error);
            } else {
                self.remember(blamed - Extras::CONTAINER);
            }
        }
    }

    async fn attempt(
        &self,
        route: &Route,
        request: Request<'_>,
        extras: Extras,
    ) -> Result<Reply, Failure> {
        let protocol = &*route.protocol;
        let asked = Asked::new(request, &self.options, route, extras)?;
        let (body, digest) = route.writer.write(protocol, &asked)?;
        let decoder = protocol.decoder(&asked, digest);
        let reply = self
            .transport
            .send(&route.url, body, decoder, request)
            .await?;
        if self.is_ollama {
            check_nothing_was_dropped(request, reply.usage())?;
        }
        Ok(protocol.as_meant(reply, &asked))
    }

    pub(super) fn takes_output_schema(&self, request: Request<'_>) -> bool {
        let settings = request.settings().or(&self.options.settings);
        if let Some(mode) = settings.output_mode() {
            return mode == OutputMode::Schema;
        }
        // The host may be forcing the very call that gives the output.
        let is_forced = settings
            .tool_choice()
            .is_some_and(|choice| choice.forces_a_call());
        let refused = self.refused();
        let route = self.route(refused);
        let extras = self.extras(route, request) - refused;
        let takes = |asked: Asked<'_>| {
            let output = asked.output();
            output.is_some_and(|output| route.protocol.takes_output(output, &asked))
        };
        !is_forced && Asked::new(request, &self.options, route, extras).is_ok_and(takes)
    }

    /// A schema that the host has demanded is no extra: its refusal is an error.
    fn extras(&self, route: &Route, request: Request<'_>) -> Extras {
        let mode = request.settings().output_mode();
        let is_demanded = mode.or(self.options.settings.output_mode()) == Some(OutputMode::Schema);
        let mut extras = route.extras;
        extras.set(
            Extras::OUTPUT_SCHEMA,
            request.output().is_some() && !is_demanded,
        );
        extras
    }

    fn route(&self, refused: Extras) -> &Route {
        match &self.second_choice {
            Some(route) if refused.contains(Extras::CHAT) => route,
            _ => &self.first_choice,
        }
    }

    fn refused(&self) -> Extras {
        Extras::from_bits_retain(self.refused.load(Relaxed))
    }

    fn remember(&self, refused: Extras) {
        self.refused.fetch_or(refused.bits(), Relaxed);
    }

    /// The protocol, endpoint and model of the next request.
    pub(super) fn origin(&self) -> &str {
        &self.route(self.refused()).origin
    }
}

/// Implements `Client` and `Debug` for a public type that wraps an `Arc<HttpClient>`.
macro_rules! delegate_to_http_client {
    ($name:ident) => {
        #[async_trait::async_trait]
        impl $crate::Client for $name {
            async fn complete(
                &self,
                request: $crate::Request<'_>,
            ) -> Result<$crate::Reply, $crate::Error> {
                self.0.complete(request).await
            }

            fn model(&self) -> &str {
                &self.0.options.model
            }

            fn provider(&self) -> &str {
                self.0.provider
            }

            fn cache_use(&self) -> $crate::CacheUse {
                self.0.cache_use
            }

            fn takes_output_schema(&self, request: $crate::Request<'_>) -> bool {
                self.0.takes_output_schema(request)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name))
                    .field(&self.0.origin())
                    .finish()
            }
        }
    };
}

pub(super) use delegate_to_http_client;
