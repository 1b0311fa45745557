//! A run's access to its models: retries, fallback, and the count of tokens and dollars.

use std::{sync::Mutex, time::Duration};

use tracing::Instrument;

use super::state::AgentState;
use crate::{
    client::{Client, Delta, Finish, Reply, Request, Usage},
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
    agent: &'a AgentState,
    /// Where the pieces of the reply go, unless it is asked apart from the conversation.
    arrived: Option<&'a Mutex<Arrived>>,
    is_shown: bool,
}

/// Asks for the conversation's next reply, first of the client that a hook has chosen.
pub(super) async fn converse(
    request: Request<'_>,
    chosen: Option<&dyn Client>,
    arrived: &Mutex<Arrived>,
    agent: &AgentState,
) -> Result<Reply, Error> {
    let mut hooks = agent.settings.rules.hooks.iter();
    let asking = Asking {
        request: request.with_scratch(&agent.scratch),
        arrived: Some(arrived),
        is_shown: !hooks.any(|hook| hook.holds_back_replies()),
        agent,
    };
    asking.complete(chosen).await
}

/// Asks something apart from the conversation.
pub(super) async fn aside(request: Request<'_>, agent: &AgentState) -> Result<String, Error> {
    if agent.meter().is_out_of_money()? {
        let message = "the conversation has reached its `max_cost`";
        return Err(Error::new(ErrorKind::Unfinished, message));
    }
    let asking = Asking {
        request: request.one_off(),
        arrived: None,
        is_shown: false,
        agent,
    };
    let reply = asking.complete(None).await?;
    // A clone of a context can ask after its run has ended, when nothing can be recorded.
    let _ = agent.add(usage_entry(&reply));
    whole_answer(&reply)
}

/// The text of the reply to a side question, if the model finished it.
fn whole_answer(reply: &Reply) -> Result<String, Error> {
    let problem = match reply.finish() {
        Finish::Complete => return Ok(reply.message().text().into_owned()),
        Finish::Refusal | Finish::ContentFilter => "the model refused to answer",
        _ => "the model's answer was cut off",
    };
    Err(Error::new(ErrorKind::Unfinished, problem))
}

impl Asking<'_> {
    async fn complete(&self, chosen: Option<&dyn Client>) -> Result<Reply, Error> {
        if let Some(chosen) = chosen {
            match self.with_retries(chosen).await {
                Err(error) if can_fall_back(&error) => self.retry(&error, Duration::ZERO, true),
                ended => return ended,
            }
        }
        let clients = &self.agent.settings.clients;
        let mut index = self.agent.live().client;
        loop {
            match self.with_retries(&*clients[index]).await {
                Ok(reply) => {
                    self.agent.live().client = index;
                    return Ok(reply);
                }
                Err(error) if can_fall_back(&error) && index + 1 < clients.len() => {
                    self.retry(&error, Duration::ZERO, true);
                    index += 1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn with_retries(&self, client: &dyn Client) -> Result<Reply, Error> {
        self.agent.meter().check_price(client)?;
        let mut retries = 0;
        loop {
            let error = match self.attempt(client).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let is_too_long = error.retry_after().is_some_and(|wait| wait > LONGEST_WAIT);
            let is_final = !error.is_retryable() || error.kind() == ErrorKind::ContextOverflow;
            if is_final || is_too_long || retries >= self.agent.settings.max_retries {
                return Err(error);
            }
            let delay = delay(error.retry_after(), retries);
            self.retry(&error, delay, false);
            tokio::time::sleep(delay).await;
            retries += 1;
        }
    }

    async fn attempt(&self, client: &dyn Client) -> Result<Reply, Error> {
        let listener = |delta: Delta<'_>| self.hear(delta, client);
        let request = match self.arrived {
            Some(_) => self.request.with_listener(&listener),
            None => self.request,
        };
        let content = self.agent.settings.rules.trace_content;
        let span = trace::request_span(client, request, self.agent.run.conversation.id(), content);
        match client.complete(request).instrument(span.clone()).await {
            Ok(reply) => {
                trace::record_reply(&span, &reply, content);
                Ok(count(reply, client.model(), self.agent))
            }
            Err(error) => {
                trace::record_error(&span, &error);
                if let Some(arrived) = self.arrived {
                    std::mem::take(&mut *lock(arrived)).count(self.agent)?;
                }
                Err(error)
            }
        }
    }

    fn hear(&self, delta: Delta<'_>, client: &dyn Client) {
        let Some(arrived) = self.arrived else { return };
        let agent = self.agent;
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
                agent.emit(|| Event::Text { text: text.into() });
            }
            Delta::Reasoning(text) => agent.emit(|| Event::Reasoning { text: text.into() }),
            Delta::Arguments {
                index, name, text, ..
            } => agent.emit(|| Event::Arguments {
                index,
                name: name.into(),
                text: text.into(),
            }),
        }
    }

    fn retry(&self, error: &Error, delay: Duration, fallback: bool) {
        self.agent.emit(|| Event::Retry {
            kind: error.kind(),
            error: error.to_string(),
            delay,
            fallback,
        });
    }
}

impl Arrived {
    /// Counts what is known to have been used for a reply that never came whole.
    pub(super) fn count(&self, agent: &AgentState) -> Result<(), Error> {
        if self.usage == Usage::default() {
            return Ok(());
        }
        let partial = Reply::new(Message::assistant("")).with_usage(self.usage);
        agent.add(usage_entry(&count(partial, &self.model, agent)))
    }
}

/// Counts a reply for the run, and gives it with its model's name and its cost.
fn count(mut reply: Reply, model: &str, agent: &AgentState) -> Reply {
    if reply.model().is_none() {
        reply = reply.with_model(model);
    }
    if reply.cost().is_none()
        && let Some(cost) = agent
            .meter()
            .cost_of(reply.model().unwrap_or(model), reply.usage())
    {
        reply = reply.with_cost(cost);
    }
    agent
        .meter()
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
