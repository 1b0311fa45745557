//! A run's access to its models: retries, fallback and the count of tokens.

use std::{
    any::Any,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use tracing::Instrument;

use super::{Event, Settings, event::Emitter, run::Order};
use crate::{
    client::{Client, Delta, Reply, Request, Scratch, Usage},
    command::{Context, Host},
    conversation::{Conversation, Entry},
    error::{Error, ErrorKind},
    message::Message,
    sync::lock,
    trace,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// If a provider asks for a longer wait, the client is given up: it is never retried early.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub(super) struct Model {
    pub(super) emitter: Emitter,
    settings: Arc<Settings>,
    conversation: Conversation,
    /// Which of the clients is in use.
    current: AtomicUsize,
    usage: Mutex<Usage>,
    parent: Option<Arc<Model>>,
    scratch: Scratch,
}

impl Model {
    pub(super) fn new(order: &Order, conversation: Conversation, emitter: Emitter) -> Self {
        let (current, usage, scratch) = Default::default();
        let parent = order.parent.as_ref().and_then(Self::of);
        Self {
            emitter,
            settings: order.settings.clone(),
            conversation,
            current,
            usage,
            parent,
            scratch,
        }
    }

    /// The model of the run that a call belongs to, if it belongs to one.
    pub(super) fn of(context: &Context) -> Option<Arc<Self>> {
        let host: Arc<dyn Any + Send + Sync> = context.scope().host.clone();
        host.downcast().ok()
    }

    pub(super) fn usage(&self) -> Usage {
        *lock(&self.usage)
    }

    pub(super) fn is_out_of_tokens(&self) -> bool {
        self.settings
            .max_tokens
            .is_some_and(|limit| self.usage().total_tokens() >= limit)
            || self
                .parent
                .as_ref()
                .is_some_and(|parent| parent.is_out_of_tokens())
    }

    /// Asks for the conversation's next reply, whose pieces are events.
    pub(super) async fn converse(&self, request: Request<'_>) -> Result<Reply, Error> {
        let has_streamed = AtomicBool::new(false);
        let listener = |delta: Delta<'_>| match delta {
            Delta::Text("") | Delta::Reasoning("") | Delta::Arguments { .. } | Delta::Usage(_) => {}
            Delta::Text(text) => {
                has_streamed.store(true, Relaxed);
                self.emitter.emit(|| Event::Text {
                    text: text.to_owned(),
                });
            }
            Delta::Reasoning(text) => self.emitter.emit(|| Event::Reasoning {
                text: text.to_owned(),
            }),
        };
        let request = request.with_scratch(&self.scratch);
        let request = if self.emitter.is_heard() {
            request.with_listener(&listener)
        } else {
            request
        };
        let reply = self
            .complete(request, || has_streamed.store(false, Relaxed))
            .await?;
        if !has_streamed.load(Relaxed) {
            request.emit(Delta::Text(&reply.message().text()));
        }
        self.count(reply.usage());
        Ok(reply)
    }

    /// Asks something apart from the conversation.
    pub(super) async fn aside(&self, request: Request<'_>) -> Result<String, Error> {
        let reply = self.complete(request, || {}).await?;
        self.count_aside(reply.usage());
        Ok(reply.message().text().into_owned())
    }

    fn count(&self, usage: Usage) {
        *lock(&self.usage) += usage;
        if let Some(parent) = &self.parent {
            parent.count_aside(usage);
        }
    }

    /// Counts usage that no reply in this conversation's journal carries.
    fn count_aside(&self, usage: Usage) {
        self.conversation.add(Entry::Usage { usage });
        self.count(usage);
    }

    async fn complete(
        &self,
        request: Request<'_>,
        before_retry: impl Fn(),
    ) -> Result<Reply, Error> {
        let (mut index, mut retries) = (self.current.load(Relaxed), 0);
        loop {
            let error = match self.attempt(&*self.settings.clients[index], request).await {
                Ok(reply) => {
                    self.current.store(index, Relaxed);
                    return Ok(reply);
                }
                Err(error) if error.kind() == ErrorKind::ContextOverflow => return Err(error),
                Err(error) => error,
            };
            let wait = error.retry_after().unwrap_or_else(|| backoff(retries));
            let fallback = !error.is_retryable()
                || retries >= self.settings.max_retries
                || wait > LONGEST_WAIT;
            if fallback && index + 1 == self.settings.clients.len() {
                return Err(error);
            }
            let delay = if fallback { Duration::ZERO } else { wait };
            (index, retries) = if fallback {
                (index + 1, 0)
            } else {
                (index, retries + 1)
            };
            self.emitter.emit(|| Event::Retry {
                kind: error.kind(),
                error: error.to_string(),
                delay,
                fallback,
            });
            before_retry();
            tokio::time::sleep(delay).await;
        }
    }

    async fn attempt(&self, client: &dyn Client, request: Request<'_>) -> Result<Reply, Error> {
        let content = self.settings.rules.trace_content;
        let span = trace::request_span(client, request, self.conversation.id(), content);
        let result = client.complete(request).instrument(span.clone()).await;
        match &result {
            Ok(reply) => trace::record_reply(&span, reply, content),
            Err(error) => trace::record_error(&span, error),
        }
        result
    }
}

fn backoff(retries: u32) -> Duration {
    let full = FIRST_BACKOFF
        .saturating_mul(2u32.saturating_pow(retries))
        .min(LONGEST_BACKOFF);
    full.mul_f64(1.0 - fastrand::f64() / 4.0)
}

#[async_trait]
impl Host for Model {
    fn client(&self) -> Option<Arc<dyn Client>> {
        self.settings
            .clients
            .get(self.current.load(Relaxed))
            .cloned()
    }

    async fn ask(&self, question: Message) -> Result<String, Error> {
        self.aside(Request::new(&[question])).await
    }

    fn log(&self, call_id: &str, text: String) {
        self.emitter.emit(|| Event::Log {
            id: call_id.to_owned(),
            text,
        });
    }
}
