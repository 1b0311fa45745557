//! A run's access to its models: retries, fallback, and the count of tokens and dollars.

use std::{
    future::pending,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use tokio::time::Instant;
use tracing::Instrument;

use super::{refused, state::AgentState};
use crate::{
    call::Context,
    client::{Client, Delta, Finish, Reply, Request, Spent, ThoughtSplitter, Usage},
    error::{Error, ErrorKind, RefusedInput},
    event::Event,
    journal::{Entry, SideRequest, Stop},
    message::Message,
    metrics,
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
    /// The usage so far, and the client that reported it.
    usage: Option<(Usage, Arc<dyn Client>)>,
}

/// One question to the models, through all its attempts.
struct Asking<'a> {
    request: Request<'a>,
    agent: &'a AgentState,
    /// The context of the loop that asks, which does not wait for a retry once it is to stop. A
    /// handler's question has none, since a call that is under way is left to end.
    stoppable: Option<&'a Context>,
    /// Where the pieces of the reply go, unless it is asked apart from the conversation.
    arrived: Option<&'a Mutex<Arrived>>,
    is_shown: bool,
}

/// A request that a client could not answer.
struct Failed {
    error: Error,
    /// How long the last attempt took.
    took: Duration,
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        let took = Duration::ZERO;
        Self { error, took }
    }
}

/// Asks for the conversation's next reply. `is_shown` says whether readers get it as it arrives.
pub(super) async fn converse(
    request: Request<'_>,
    is_shown: bool,
    arrived: &Mutex<Arrived>,
    context: &Context,
) -> Result<Reply, Error> {
    let agent = context.agent();
    let asking = Asking {
        request: request.with_scratch(&agent.scratch),
        agent,
        stoppable: Some(context),
        arrived: Some(arrived),
        is_shown,
    };
    asking.complete().await
}

/// Asks a handler's question, apart from the conversation.
pub(super) async fn aside(request: Request<'_>, agent: &AgentState) -> Result<String, Error> {
    ask_apart(request, agent, None).await
}

/// Asks something apart from the conversation: see [`Asking::stoppable`].
pub(super) async fn ask_apart(
    request: Request<'_>,
    agent: &AgentState,
    stoppable: Option<&Context>,
) -> Result<String, Error> {
    if let Some(limit) = agent.meter().reached_limit()? {
        let message = match limit {
            Stop::CostLimit => "the conversation has reached its `max_cost`",
            _ => "the run has reached its `max_tokens`",
        };
        return Err(Error::new(ErrorKind::Unfinished, message));
    }
    if !agent.may_make_a_request().await? {
        return Err(Error::new(
            ErrorKind::Unfinished,
            "the budget allows no further request",
        ));
    }
    let asking = Asking {
        request: request.one_off(),
        agent,
        stoppable,
        arrived: None,
        is_shown: false,
    };
    let reply = asking.complete().await?;
    let purpose = stoppable.map_or(SideRequest::Question, |_| SideRequest::Summary);
    // A clone of a context can ask after its run has ended, when nothing can be recorded.
    let _ = agent.add(usage_entry(&reply, purpose));
    agent.await_charges().await?;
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
    async fn complete(&self) -> Result<Reply, Error> {
        // A hook may have chosen it to keep the conversation from the agent's own clients.
        let chosen = self.agent.live().chosen_client.clone();
        if let Some(chosen) = chosen {
            let mut reply = self
                .with_retries(&chosen)
                .await
                .map_err(|failed| failed.error)?;
            reply.is_from_chosen_client = true;
            return Ok(reply);
        }
        let clients = &self.agent.settings.clients;
        let mut index = self.agent.live().client;
        loop {
            match self.with_retries(&clients[index]).await {
                Ok(reply) => {
                    self.agent.live().client = index;
                    return Ok(reply);
                }
                Err(failed) if index + 1 < clients.len() && self.can_fall_back(&failed.error) => {
                    self.wait_to_retry(&failed, Duration::ZERO, true).await?;
                    index += 1;
                }
                Err(failed) => return Err(failed.error),
            }
        }
    }

    /// An overflow is met by a compaction, and refused input by leaving it out. What a provider's
    /// policy has stopped is handed to no other model.
    fn can_fall_back(&self, error: &Error) -> bool {
        let has_remedy = |input| {
            let remedy = self
                .agent
                .thread(|thread| refused::remedy(input, &thread.view));
            self.arrived.is_some() && remedy.is_some_and(|remedy| !remedy.changes_the_prompt)
        };
        match (error.kind(), error.refused_input()) {
            (ErrorKind::ContextOverflow | ErrorKind::SafetyPolicy, _) => false,
            (ErrorKind::Cancelled, _) => !self.stoppable.is_some_and(Context::is_stopping),
            (_, Some(RefusedInput::Prompt)) => false,
            (_, input) => !input.is_some_and(has_remedy),
        }
    }

    async fn with_retries(&self, client: &Arc<dyn Client>) -> Result<Reply, Failed> {
        self.agent.meter().check_price(&**client)?;
        let mut retries = 0;
        loop {
            let failed = match self.attempt(client).await {
                Ok(reply) => return Ok(reply),
                Err(failed) => failed,
            };
            let error = &failed.error;
            let is_too_long = error.retry_after().is_some_and(|wait| wait > LONGEST_WAIT);
            let is_final = !error.is_retryable() || error.kind() == ErrorKind::ContextOverflow;
            if is_final || is_too_long || retries >= self.agent.settings.max_retries {
                return Err(failed);
            }
            let delay = delay(error.retry_after(), retries);
            self.wait_to_retry(&failed, delay, false).await?;
            retries += 1;
        }
    }

    /// Fails as cancelled if the run is to stop.
    async fn wait_to_retry(
        &self,
        Failed { error, took }: &Failed,
        delay: Duration,
        fallback: bool,
    ) -> Result<(), Error> {
        // A clone of a context can ask after its run has ended, when nothing can be recorded.
        let _ = self.agent.add(Entry::Retry {
            error: self.agent.settings.rules.words_of("", error),
            took_ms: milliseconds(*took),
            delay,
            fallback,
        });
        self.agent.emit(|time| Event::Retry {
            time,
            kind: error.kind(),
            error: error.to_string(),
            delay,
            fallback,
        });
        let stopped = async {
            self.agent.run.reception.stop.cancelled().await;
            if !self.stoppable.is_some_and(Context::is_stopping) {
                pending().await
            }
        };
        let waited = async {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
        };
        let waiting = async {
            tokio::select! {
                biased;
                () = stopped => Err(Error::new(ErrorKind::Cancelled, "the run was stopped")),
                () = waited => Ok(()),
            }
        };
        // Boxed, so that the usual request does not carry the room for a wait.
        Box::pin(waiting).await
    }

    async fn attempt(&self, client: &Arc<dyn Client>) -> Result<Reply, Failed> {
        let began = Instant::now();
        let first_chunk_after = OnceLock::new();
        let splitter = Mutex::new(ThoughtSplitter::default());
        let hear = |delta: Delta<'_>| self.hear(delta, client);
        let listener = |delta: Delta<'_>| {
            first_chunk_after.get_or_init(|| began.elapsed());
            match delta {
                Delta::Text(piece) => lock(&splitter).push(piece, &hear),
                other => hear(other),
            }
        };
        let other_commands;
        let mut request = self.request;
        if self.arrived.is_some() {
            request = request.with_listener(&listener);
            if let Some(output) = &self.agent.settings.output {
                other_commands = output.other_commands(request.commands());
                request = output.request_for(&**client, request, &other_commands);
            }
        }
        let content = self.agent.settings.rules.trace_content;
        let span = trace::request_span(
            &**client,
            request,
            self.agent.run.conversation.id(),
            content,
        );
        // An `Arc` of a client is a client too, which would box the future once more.
        let answer = (**client).complete(request).instrument(span.clone()).await;
        let took = began.elapsed();
        metrics::record_request(
            &**client,
            answer.as_ref(),
            took,
            first_chunk_after.get().copied(),
        );
        match answer {
            Ok(reply) => {
                lock(&splitter).flush(&hear);
                let mut reply = reply.without_thought();
                reply.is_under_schema = request.output().is_some();
                reply.took_ms = Some(milliseconds(took));
                trace::record_reply(&span, &reply, content);
                Ok(count(reply, &**client, self.agent))
            }
            Err(error) => {
                trace::record_error(&span, &error);
                if let Some(arrived) = self.arrived {
                    std::mem::take(&mut *lock(arrived)).count(self.agent)?;
                }
                Err(Failed { error, took })
            }
        }
    }

    fn hear(&self, delta: Delta<'_>, client: &Arc<dyn Client>) {
        let Some(arrived) = self.arrived else { return };
        let agent = self.agent;
        match delta {
            Delta::Usage(usage) => lock(arrived).usage = Some((usage, client.clone())),
            _ if !self.is_shown => {}
            Delta::Text("") | Delta::Reasoning("") => {}
            Delta::Text(text) => {
                lock(arrived).text.push_str(text);
                agent.emit(|time| Event::Text {
                    text: text.into(),
                    time,
                });
            }
            Delta::Reasoning(text) => agent.emit(|time| Event::Reasoning {
                text: text.into(),
                time,
            }),
            Delta::Arguments {
                index, name, text, ..
            } => agent.emit(|time| Event::Arguments {
                time,
                index,
                name: name.into(),
                text: text.into(),
            }),
        }
    }
}

impl Arrived {
    /// Counts what is known to have been used for a reply that never came whole.
    pub(super) fn count(&self, agent: &AgentState) -> Result<(), Error> {
        match &self.usage {
            Some((usage, client)) if *usage != Usage::default() => {
                let partial = Reply::new(Message::assistant("")).with_usage(*usage);
                let counted = count(partial, &**client, agent);
                agent.add(usage_entry(&counted, SideRequest::Discarded))
            }
            _ => Ok(()),
        }
    }
}

/// Counts a reply for the run, and gives it with its model's name and its cost.
fn count(mut reply: Reply, client: &dyn Client, agent: &AgentState) -> Reply {
    let meter = agent.meter();
    if reply.model().is_none() {
        reply = reply.with_model(client.model());
    }
    let model = reply.model().unwrap_or_default();
    if reply.cost().is_none()
        && let Some(cost) = meter.cost_of(Some(client.provider()), model, reply.usage())
    {
        reply = reply.with_cost(cost);
    }
    meter.count(reply.usage(), reply.model(), reply.cost());
    metrics::record_tokens(client, &reply);
    agent.charge(|| Spent::on(&reply));
    reply
}

/// The entry for a reply that does not itself enter the conversation.
pub(super) fn usage_entry(reply: &Reply, request: SideRequest) -> Entry {
    Entry::Usage {
        usage: reply.usage(),
        model: reply.model().map(str::to_owned),
        cost: reply.cost(),
        request: Some(request),
        took_ms: reply.took_ms,
    }
}

fn milliseconds(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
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
