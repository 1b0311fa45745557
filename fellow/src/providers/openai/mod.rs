//! The client for OpenAI and the servers that speak its protocols.

mod builder;
mod convert;
mod options;
mod provider;

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use fellow_openai::{Body, Dialect, Envelope, Transport};

use crate::{
    client::{Client, CommandSpec, Reply, Request, ToolChoice},
    error::Error,
    message::{Message, Role},
    sync::lock,
};

pub use builder::OpenAiBuilder;
pub use options::Api;
pub use provider::Provider;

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
pub struct OpenAi(Arc<Inner>);

struct Inner {
    model: String,
    provider: &'static str,
    /// The protocol, endpoint and model: those who may see the opaque data of a reply.
    origin: String,
    dialect: Dialect,
    cache_keys: CacheKeys,
    tool_choice: Option<ToolChoice>,
    envelope: Envelope,
    transport: Transport,
}

/// What each kind of encoding is cached under.
struct CacheKeys {
    command: u64,
    message: u64,
    images: u64,
}

impl CacheKeys {
    fn new(dialect: Dialect, origin: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        dialect.hash(&mut hasher);
        let command = hasher.finish();
        origin.hash(&mut hasher);
        let message = hasher.finish();
        Self {
            command,
            message,
            images: !message,
        }
    }
}

impl OpenAi {
    /// Starts a client for the model of this name.
    pub fn builder(model: impl Into<String>) -> OpenAiBuilder {
        OpenAiBuilder::new(model.into())
    }
}

/// A run's last request, which its next one most likely extends.
#[derive(Default)]
struct Sent {
    by: Weak<Inner>,
    messages: Vec<Message>,
    body: Body,
}

impl Inner {
    fn body(self: &Arc<Self>, request: Request<'_>) -> Body {
        let all = || request.instructions().into_iter().chain(request.messages());
        let is_extended = |sent: &Sent| {
            let same = sent
                .messages
                .iter()
                .zip(all())
                .take_while(|(sent, now)| sent.is_same_as(now));
            sent.by.as_ptr() == Arc::as_ptr(self) && same.count() == sent.messages.len()
        };
        let kept = request
            .scratch()
            .and_then(|scratch| lock(scratch).take()?.downcast::<Sent>().ok());
        let mut sent = kept.filter(|sent| is_extended(sent)).unwrap_or_else(|| {
            Box::new(Sent {
                by: Arc::downgrade(self),
                ..Sent::default()
            })
        });

        let known = sent.messages.len();
        sent.messages.extend(all().skip(known).cloned());
        let (earlier, new) = (
            std::mem::take(&mut sent.body),
            self.messages(&sent.messages[known..]),
        );
        let commands: Vec<_> = request
            .commands()
            .iter()
            .map(|spec| self.command(spec))
            .collect();
        let body = self
            .envelope
            .body(earlier, &new, &commands, self.sends_tool_choice(request));
        if let Some(scratch) = request.scratch() {
            sent.body = body.clone();
            *lock(scratch) = Some(sent);
        }
        body
    }

    fn command<'a>(&self, spec: &'a CommandSpec) -> &'a [u8] {
        let encode = || {
            self.dialect
                .tool(spec.name(), spec.description(), spec.parameters())
        };
        spec.encodings()
            .get_or_encode(self.cache_keys.command, encode)
    }

    fn messages<'a>(&self, messages: &'a [Message]) -> Vec<&'a [u8]> {
        let mut encoded = Vec::with_capacity(messages.len());
        // Nothing may come between the results of one turn, so their images wait until after them.
        let mut images = Vec::new();
        for message in messages {
            if message.role() != Role::Tool {
                encoded.append(&mut images);
            }
            let (cache, keys) = (message.encodings(), &self.cache_keys);
            let view = || convert::message(message, &self.origin);
            encoded.push(cache.get_or_encode(keys.message, || self.dialect.message(&view())));
            if message.images().next().is_some()
                && !self.dialect.carries_images(convert::role(message))
            {
                images.push(cache.get_or_encode(keys.images, || self.dialect.images(&view())));
            }
        }
        encoded.append(&mut images);
        encoded
    }

    /// A call is not forced again after a result, or the model could never answer.
    fn sends_tool_choice(&self, request: Request<'_>) -> bool {
        let is_prompt = || request.messages().last().map(Message::role) != Some(Role::Tool);
        match &self.tool_choice {
            Some(ToolChoice::Required) => is_prompt(),
            Some(ToolChoice::Command(name)) => {
                is_prompt() && request.commands().iter().any(|spec| spec.name() == name)
            }
            _ => true,
        }
    }
}

#[async_trait]
impl Client for OpenAi {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let on_delta = |delta: fellow_openai::Delta<'_>| request.emit(convert::delta(delta));
        let reply = self.0.transport.send(self.0.body(request), &on_delta).await;
        reply
            .map(|reply| convert::reply(reply, &self.0.origin))
            .map_err(convert::error)
    }

    fn model(&self) -> &str {
        &self.0.model
    }

    fn provider(&self) -> &str {
        self.0.provider
    }
}

impl fmt::Debug for OpenAi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpenAi").field(&self.0.origin).finish()
    }
}
