//! What a run reports as it goes.

use std::{sync::Arc, time::Duration};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Outcome;
use crate::{client::Usage, command::CommandOutput, conversation::PendingCall, error::ErrorKind};

/// Something that happened in a [streamed](crate::Run::stream) run.
///
/// It serializes as an object whose `type` is the variant's name in snake case. Text in it comes
/// from a model or a command, so show it as text.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// More of the reply. A client that does not stream gives all of it at once.
    #[non_exhaustive]
    Text {
        /// The new piece.
        text: String,
    },
    /// More of the model's reasoning.
    #[non_exhaustive]
    Reasoning {
        /// The new piece.
        text: String,
    },
    /// The reply is complete. Its calls follow.
    #[non_exhaustive]
    Replied {
        /// The whole text.
        text: String,
        /// What this request used.
        usage: Usage,
    },
    /// A call is about to be checked and run. One that was left waiting is reported again on resume.
    #[non_exhaustive]
    Call {
        /// The call's id.
        id: String,
        /// The command's name.
        name: String,
        /// The arguments as the model sent them; `{}` if they are not JSON.
        arguments: Value,
    },
    /// A call has its result.
    #[non_exhaustive]
    Result {
        /// The call's id.
        id: String,
        /// The command's name.
        name: String,
        /// What the model will get.
        output: CommandOutput,
    },
    /// A call needs an approval, or a result from the host.
    #[non_exhaustive]
    Pending {
        /// The call.
        call: PendingCall,
    },
    /// A command used [`Context::log`](crate::Context::log).
    #[non_exhaustive]
    Log {
        /// The call's id.
        id: String,
        /// What it logged.
        text: String,
    },
    /// A request failed and will be made again. Text since the last `Replied` is void.
    #[non_exhaustive]
    Retry {
        /// What kind of failure it was.
        kind: ErrorKind,
        /// The failure, in words.
        error: String,
        /// How long until the next attempt. It serializes as `delay_ms`.
        #[serde(rename = "delay_ms", serialize_with = "milliseconds")]
        delay: Duration,
        /// Whether the next attempt goes to the next client.
        fallback: bool,
    },
    /// Fellow told the model about an unusable reply, or about a loop.
    #[non_exhaustive]
    Notice {
        /// What the model was told.
        text: String,
    },
    /// The oldest turns were replaced by a summary.
    #[non_exhaustive]
    Compacted {
        /// The summary.
        summary: String,
    },
    /// Something happened in a sub-agent's run.
    #[non_exhaustive]
    Nested {
        /// The id of the call to the sub-agent.
        id: String,
        /// What happened there.
        event: Box<Event>,
    },
    /// The run has stopped. This is the last event, unless the stream ends with an `Err`.
    #[non_exhaustive]
    End {
        /// How it stopped.
        outcome: Box<Outcome>,
    },
}

fn milliseconds<S: Serializer>(delay: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_u64(delay.as_millis().try_into().unwrap_or(u64::MAX))
}

/// Where a run's events go. If nobody listens, they are not even made.
#[derive(Clone, Default)]
pub(super) struct Emitter(Option<Arc<dyn Fn(Event) + Send + Sync>>);

impl Emitter {
    pub(super) fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub(super) fn is_heard(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(listener) = &self.0 {
            listener(event());
        }
    }

    /// For the events of a sub-agent that serves this call.
    pub(super) fn nested(&self, id: &str) -> Self {
        let (Some(outer), id) = (self.0.clone(), id.to_owned()) else {
            return Self(None);
        };
        Self::new(move |event| {
            outer(Event::Nested {
                id: id.clone(),
                event: Box::new(event),
            })
        })
    }
}
