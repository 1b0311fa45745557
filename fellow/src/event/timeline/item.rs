//! One thing that happened.

use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use super::Purpose;
use crate::{
    client::Spent,
    error::ErrorKind,
    journal::{DecisionRecord, PendingCall, Stop, Time},
    message::Message,
    output::CommandOutput,
};

/// One thing that happened, with what happened within it.
///
/// It serializes as its [`Kind`], with `time` in microseconds since 1970 and `duration_ms`.
#[derive(Debug, Clone, Serialize)]
pub struct Item {
    #[serde(flatten)]
    pub(super) kind: Kind,
    pub(super) time: Option<Time>,
    #[serde(rename = "duration_ms", serialize_with = "milliseconds")]
    pub(super) duration: Option<Duration>,
    /// For how long runs had been under way when its duration began.
    #[serde(skip)]
    pub(super) began: Duration,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) children: Vec<Item>,
}

/// What an [`Item`] is. It serializes with the variant's name, in snake case, as its `type`.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// The agent's requests have other instructions from here on.
    #[non_exhaustive]
    Instructions {
        /// It is empty if there are none.
        text: String,
    },
    /// The agent's requests offer other commands from here on.
    #[non_exhaustive]
    Commands {
        /// Their names.
        names: Vec<String>,
    },
    /// The host has added a message.
    #[non_exhaustive]
    Prompt {
        /// It may be from the user, the system or a person in the model's place.
        message: Message,
        /// Whether it was sent to steer a run that was under way.
        steering: bool,
    },
    /// The model has replied. The calls follow as items of their own.
    #[non_exhaustive]
    Reply {
        /// The reply.
        message: Message,
        /// What its request used.
        spent: Spent,
    },
    /// A request whose reply is no part of the conversation.
    #[non_exhaustive]
    SideRequest {
        /// What it was for. Journal formats 1 and 2 do not say.
        purpose: Option<Purpose>,
        /// What it used.
        spent: Spent,
    },
    /// A request has failed, and is made again.
    #[non_exhaustive]
    Retry {
        /// The error's words and causes.
        error: String,
        /// Whether the next attempt goes to the next client.
        fallback: bool,
    },
    /// A call by a model, a handler, a script, a policy or a hook.
    #[non_exhaustive]
    Call {
        /// The call's id.
        id: String,
        /// The command's name.
        name: String,
        /// The arguments as its caller wrote them. An edit is in the [decision](Kind::Decision).
        arguments: String,
        /// `None` while the call is open.
        result: Option<CommandOutput>,
        /// The words of the error behind a failure, if the result does not have them.
        cause: Option<String>,
        /// Whether it has started, and is not read-only.
        is_effect: bool,
        /// Whether it is among the [unknown outcomes](crate::Conversation::unknown_outcomes).
        is_outcome_unknown: bool,
        /// Whether a policy or a hook made it.
        is_aside: bool,
    },
    /// The call above waits for a decision, a result, a signal or a time.
    #[non_exhaustive]
    Wait {
        /// The call, as the host was shown it.
        call: PendingCall,
    },
    /// The call above was approved or denied.
    #[non_exhaustive]
    Decision {
        /// Who decided what.
        decision: DecisionRecord,
    },
    /// The host or `reconcile` has found out what became of a call in doubt.
    #[non_exhaustive]
    Settled {
        /// The call's id.
        id: String,
        /// Whether it took effect.
        happened: bool,
    },
    /// A signal has come.
    #[non_exhaustive]
    Signal {
        /// Its name.
        name: String,
    },
    /// Fellow or a hook told the model something, or a command set the plan.
    #[non_exhaustive]
    Notice {
        /// What the model was told.
        text: String,
    },
    /// The oldest turns were replaced by a summary.
    #[non_exhaustive]
    Summary {
        /// The summary.
        text: String,
    },
    /// The conversation was rewound, copied, moved or halted, or a part of it is no longer sent whole.
    #[non_exhaustive]
    Remark {
        /// What happened, in a sentence.
        text: String,
    },
    /// A run ended without recording that, as when its process died. The time is that of its last entry.
    Crashed,
    /// A run went on with the work that was left.
    #[non_exhaustive]
    Resumed {
        /// Whether a worker made it.
        by_worker: bool,
    },
    /// A run has stopped.
    #[non_exhaustive]
    Ended {
        /// Why.
        stop: Stop,
    },
    /// A run has ended with an `Err`.
    #[non_exhaustive]
    Failed {
        /// What kind of failure it was.
        kind: ErrorKind,
        /// Its words and causes. Journal formats 1 and 2 have none.
        error: String,
    },
}

impl Item {
    /// What it is.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// When it was recorded, which for a request is when it ended. Journal format 1 has no times.
    pub fn time(&self) -> Option<SystemTime> {
        self.time.map(SystemTime::from)
    }

    /// How long a request, a call or a wait took, if it has ended and that is known.
    ///
    /// A call's time counts from its approval, if it needed one, and only while a run was under way.
    pub fn duration(&self) -> Option<Duration> {
        self.duration
    }

    /// What happened within a call: its waits and decisions, its own calls, and a sub-agent's work.
    pub fn children(&self) -> &[Item] {
        &self.children
    }

    /// These items and all within them, each before its children.
    pub(super) fn all_in(items: &[Self]) -> impl Iterator<Item = &Self> {
        let mut rest: Vec<_> = items.iter().rev().collect();
        std::iter::from_fn(move || {
            let item = rest.pop()?;
            rest.extend(item.children.iter().rev());
            Some(item)
        })
    }
}

fn milliseconds<S: Serializer>(duration: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
    duration.map(|it| it.as_micros() as f64 / 1e3).serialize(to)
}
