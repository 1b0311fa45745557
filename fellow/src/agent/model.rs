//! A run's access to its models: retries, fallback, and the count of tokens and dollars.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use tracing::Instrument;

use super::settings::Settings;
use crate::{
    call::{Host, Scope, whole_answer},
    client::{Client, Delta, Reply, Request, Scratch, Usage},
    error::{Error, ErrorKind},
    event::Event,
    journal::Entry,
    message::Message,
    sync::lock,
    trace,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// If a provider asks for a longer wait, the client is given up: it is never retried early.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub(super) struct Model {
    settings: Arc<Settings>,
    /// Which of the clients is in use.
    current: AtomicUsize,
    scratch: Scratch,
}

/// What has arrived of the reply that is being asked for.
#[derive(Default)]
pub(super) struct Arrived {
    pub(super) text: String,
    usage: Usage,
    /// Set with the usage.
    model: String,
}

/// One question to the models, through all its attempts.
struct Asking<'a> {
    request: Request<'a>,
    scope: &'a Scope,
    /// Where the pieces of the reply go, unless it is asked apart from the conversation.
    arrived: Option<&'a Mutex<Arrived>>,
    is_shown: bool,
}

impl Model {
    pub(super) fn new(settings: &Arc<Settings>) -> Arc<Self> {
        Arc::new(Self {
            settings: settings.clone(),
            current: AtomicUsize::new(0),
            scratch: Scratch::default(),
        })
    }

    /// Asks for the conversation's next reply, first of the client that a hook has chosen.
    pub(super) async fn converse(
        &self,
        request: Request<'_>,
        chosen: Option<&dyn Client>,
        arrived: &Mutex<Arrived>,
        scope: &Scope,
    ) -> Result<Reply, Error> {
        let asking = Asking {
            request: request.with_scratch(&self.scratch),
            arrived: Some(arrived),
            is_shown: !self.holds_back_replies(),
            scope,
        };
        self.complete(&asking, chosen).await
    }

    pub(super) fn holds_back_replies(&self) -> bool {
        let mut hooks = self.settings.rules.hooks.iter();
        hooks.any(|hook| hook.holds_back_replies())
    }

    /// Asks something apart from the conversation.
    pub(super) async fn aside(&self, request: Request<'_>, scope: &Scope) -> Result<String, Error> {
        if scope.meter.is_out_of_money()? {
            let message = "the conversation has reached its `max_cost`";
            return Err(Error::new(ErrorKind::Unfinished, message));
        }
        let asking = Asking {
            request: request.one_off(),
            arrived: None,
            is_shown: false,
            scope,
        };
        let reply = self.complete(&asking, None).await?;
        // A clone of a context can ask after its run has ended, when nothing can be recorded.
        let _ = scope.add(usage_entry(&reply));
        whole_answer(&reply)
    }

    async fn complete(
        &self,
        asking: &Asking<'_>,
        chosen: Option<&dyn Client>,
    ) -> Result<Reply, Error> {
        if let Some(chosen) = chosen {
            match self.with_retries(chosen, asking).await {
                Err(error) if can_fall_back(&error) => asking.retry(&error, Duration::ZERO, true),
                ended => return ended,
            }
        }
        let clients = &self.settings.clients;
        let mut index = self.current.load(Relaxed);
        loop {
            match self.with_retries(&*clients[index], asking).await {
                Ok(reply) => {
                    self.current.store(index, Relaxed);
                    return Ok(reply);
                }
                Err(error) if can_fall_back(&error) && index + 1 < clients.len() => {
                    asking.retry(&error, Duration::ZERO, true);
                    index += 1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn with_retries(&self, client: &dyn Client, asking: &Asking<'_>) -> Result<Reply, Error> {
        asking.scope.meter.check_price(client)?;
        let mut retries = 0;
        loop {
            let error = match asking.attempt(client).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let is_too_long = error.retry_after().is_some_and(|wait| wait > LONGEST_WAIT);
            let is_final = !error.is_retryable() || error.kind() == ErrorKind::ContextOverflow;
            if is_final || is_too_long || retries >= self.settings.max_retries {
                return Err(error);
            }
            let delay = delay(error.retry_after(), retries);
            asking.retry(&error, delay, false);
            tokio::time::sleep(delay).await;
            retries += 1;
        }
    }
}

impl Asking<'_> {
    async fn attempt(&self, client: &dyn Client) -> Result<Reply, Error> {
        let listener = |delta: Delta<'_>| self.hear(delta, client);
        let request = match self.arrived {
            Some(_) => self.request.with_listener(&listener),
            None => self.request,
        };
        let content = self.scope.rules.trace_content;
        let span = trace::request_span(client, request, self.scope.conversation().id(), content);
        match client.complete(request).instrument(span.clone()).await {
            Ok(reply) => {
                trace::record_reply(&span, &reply, content);
                Ok(count(reply, client.model(), self.scope))
            }
            Err(error) => {
                trace::record_error(&span, &error);
                if let Some(arrived) = self.arrived {
                    std::mem::take(&mut *lock(arrived)).count(self.scope)?;
                }
                Err(error)
            }
        }
    }

    fn hear(&self, delta: Delta<'_>, client: &dyn Client) {
        let Some(arrived) = self.arrived else { return };
        let scope = self.scope;
        match delta {
            Delta::Usage(usage) => {
                let mut arrived = lock(arrived);
                arrived.usage = usage;
                client.model().clone_into(&mut arrived.model);
            }
            _ if !self.is_shown => {}
            Delta::Text("") | Delta::Reasoning("") => {}
            Delta::Text(text) => {
                lock(arrived).text.push_str(text);
                scope.emit(|| Event::Text { text: text.into() });
            }
            Delta::Reasoning(text) => scope.emit(|| Event::Reasoning { text: text.into() }),
            Delta::Arguments {
                index, name, text, ..
            } => scope.emit(|| Event::Arguments {
                index,
                name: name.into(),
                text: text.into(),
            }),
        }
    }

    fn retry(&self, error: &Error, delay: Duration, fallback: bool) {
        self.scope.emit(|| Event::Retry {
            kind: error.kind(),
            error: error.to_string(),
            delay,
            fallback,
        });
    }
}

impl Arrived {
    /// Counts what is known to have been used for a reply that never came whole.
    pub(super) fn count(&self, scope: &Scope) -> Result<(), Error> {
        if self.usage == Usage::default() {
            return Ok(());
        }
        let partial = Reply::new(Message::assistant("")).with_usage(self.usage);
        scope.add(usage_entry(&count(partial, &self.model, scope)))
    }
}

/// Counts a reply for the run, and gives it with its model's name and its cost.
fn count(mut reply: Reply, model: &str, scope: &Scope) -> Reply {
    if reply.model().is_none() {
        reply = reply.with_model(model);
    }
    if reply.cost().is_none()
        && let Some(cost) = scope
            .meter
            .cost_of(reply.model().unwrap_or(model), reply.usage())
    {
        reply = reply.with_cost(cost);
    }
    scope
        .meter
        .count(reply.usage(), reply.model(), reply.cost());
    reply
}

/// The entry for a reply that does not itself enter the conversation.
pub(super) fn usage_entry(reply: &Reply) -> Entry {
    Entry::Usage {
        usage: reply.usage(),
        model: reply.model().map(str::to_owned),
        cost: reply.cost(),
    }
}

/// An overflow is met by a compaction.
fn can_fall_back(error: &Error) -> bool {
    error.kind() != ErrorKind::ContextOverflow
}

/// Runs that failed together must not all come back together.
fn delay(asked_for: Option<Duration>, retries: u32) -> Duration {
    let jitter = fastrand::f64() / 4.0;
    if let Some(wait) = asked_for {
        return wait.mul_f64(1.0 + jitter);
    }
    let doubled = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(retries));
    doubled.min(LONGEST_BACKOFF).mul_f64(1.0 - jitter)
}

#[async_trait]
impl Host for Model {
    fn client(&self) -> Option<Arc<dyn Client>> {
        self.settings
            .clients
            .get(self.current.load(Relaxed))
            .cloned()
    }

    async fn ask(&self, question: Message, scope: &Scope) -> Result<String, Error> {
        self.aside(Request::new(&[question]), scope).await
    }
}
