//! The entries of a journal. Their serialized form is the stored format: see `docs/storage.md`.

mod call;
mod run;

use std::{ops::Not, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use call::json_text;
pub(crate) use call::{NamedCall, Promise, Question, Remarks, Start, Succession};
pub use run::SideRequest;
pub(crate) use run::{DueWork, Ending, HaltCause, NoticeCause, Overrides, Refusal};

use super::{effect::LeftOutEffect, fold::Rewind, record::Time};
use crate::{
    client::{Reply, Usage},
    error::{ErrorKind, RefusedInput},
    message::Message,
    output::{Cause, CommandOutput, Failure},
};

/// One fact about a conversation. Every prefix of a journal is a valid journal, since a crash can
/// fall between any two entries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Entry {
    Conversation {
        version: u64,
        uid: String,
    },
    /// What follows is in a newer format than the header's.
    Format {
        version: u64,
    },
    /// What follows belongs to a copy or a fork alone.
    Branched {
        uid: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        effects: Vec<LeftOutEffect>,
        /// Set for a fork: what the part that it leaves out is known to have cost.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        left_out_cost: Option<f64>,
    },
    /// The model no longer reads one of the user's messages, or what followed from it.
    Rewound(Box<Rewind>),
    /// The conversation goes on elsewhere. The token tells one attempt to move it from another.
    Moved {
        token: String,
    },
    /// This is where it goes on.
    Arrived,
    Metadata {
        key: String,
        value: Option<String>,
    },
    /// It is kept until a wait takes it.
    Signal {
        name: String,
        /// JSON.
        value: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
        sent: Time,
    },
    /// It changes nothing. It stands for an item of the inbox that was refused or had been seen before,
    /// or else is there so that a store gets a new label.
    Dismissed {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        refusal: Option<Refusal>,
    },
    /// No worker is to go on with the work that is left.
    Halted {
        cause: HaltCause,
    },
    /// A worker takes the conversation up.
    Attempt {
        /// How long after this the next may, if this one records no end.
        retry_after: Duration,
    },
    /// This stands in place of a start that the store refused, since a cancellation waited.
    StartRefused,

    Prompt {
        message: Message,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
        /// Set if the prompt starts a run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<Box<Overrides>>,
    },
    Steering {
        message: Message,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
    },
    /// The steering messages so far count as prompts, since their run could not read them.
    SteeringPrompted,
    /// The steering messages so far are in the next request.
    SteeringRead,
    /// The agent's requests have these instructions from now on.
    Instructions {
        message: Option<Message>,
    },
    /// The agent's requests offer these commands from now on.
    Commands {
        names: Arc<[String]>,
    },
    /// What the hooks added to the next request.
    Added {
        messages: Vec<Message>,
    },
    Reply(Reply),
    Notice {
        cause: NoticeCause,
        text: String,
    },
    Plan {
        text: String,
    },
    Summary {
        text: String,
        first_kept: usize,
    },
    /// From now on these messages of the history are sent without what the provider refused.
    LeftOut {
        input: RefusedInput,
        messages: Vec<usize>,
    },
    /// From now on these messages of the history are sent as their head and tail.
    Shortened {
        max_bytes: usize,
        messages: Vec<usize>,
    },
    /// What a request used that left no reply in the journal.
    Usage {
        usage: Usage,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cost: Option<f64>,
        /// Before format 3, nothing says what it was for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request: Option<SideRequest>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        took_ms: Option<u32>,
    },
    /// A request has failed, and is made again after the delay.
    Retry {
        error: String,
        took_ms: u32,
        delay: Duration,
        /// Whether the next attempt goes to the next client.
        #[serde(default, skip_serializing_if = "Not::not")]
        fallback: bool,
    },
    /// A run that has no prompt and no worker takes up the work that is left.
    RunBegan,
    /// A run gave up on the model; the next one counts its faults afresh.
    GaveUp,
    RunResumed {
        run: Box<Overrides>,
    },
    RunEnded(Box<Ending>),
    RunFailed {
        kind: ErrorKind,
        /// Its words and its causes, scrubbed. Before format 3, they were not stored.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        error: String,
        /// Whether the error may pass by itself. Before format 3, that follows from its kind.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        may_pass: Option<bool>,
        /// How long a worker is to wait, if it may pass.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        retry_after: Option<Duration>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        due: Option<DueWork>,
    },

    /// A call's turn has come.
    CallMade {
        id: String,
        /// The call whose handler made it or, if it is made aside, the sub-agent in whose run.
        /// A model's call has its place from its reply.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        parent: Option<String>,
        /// Set unless a reply has the very call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<Box<NamedCall>>,
        /// Whether the host's own code made it, outside any handler.
        #[serde(default, skip_serializing_if = "Not::not")]
        aside: bool,
    },
    CallStarted {
        id: String,
        #[serde(flatten)]
        start: Start,
    },
    /// The handler did not begin after all, or was found to have had no effect.
    CallNotStarted {
        id: String,
    },
    CallFinished {
        message: Message,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failure: Option<Failure>,
        #[serde(skip)]
        cause: Cause,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        remarks: Option<Box<Remarks>>,
    },
    /// A nested call has taken effect, but its handler had stopped waiting for the result.
    ResultUnread {
        id: String,
    },
    ApprovalAsked(Box<Question>),
    ApprovalGiven {
        id: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
        /// What the approver put in place of the arguments that were shown.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<String>,
    },
    ApprovalDenied {
        id: String,
        reason: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    ResultAsked {
        id: String,
        #[serde(deserialize_with = "json_text")]
        arguments: String,
    },
    /// The call waits for this signal, if it names one, until this time.
    WaitBegan {
        id: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signal: Option<String>,
        until: Time,
    },
    ResultSupplied {
        message: Message,
    },
    /// Before format 3: a later call has taken the place of one whose outcome was unknown.
    OutcomeSettled {
        id: String,
    },
    /// The host has found out an unknown outcome: the result, or that there was no effect.
    OutcomeSupplied {
        id: String,
        message: Option<Message>,
    },
    /// Its command's `reconcile` has found out the same of an earlier call, for a later one.
    OutcomeFound {
        id: String,
        message: Option<Message>,
    },

    Note {
        key: String,
        value: Value,
        /// The call that set it, if that call can run again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<String>,
    },
    /// A call that can run again has read this note, or else the list of keys.
    NoteRead {
        call: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
    },
    /// The model has answered a side question of a call that can run again.
    SideAnswer {
        call: String,
        /// A hash of the question, which may be large.
        question: String,
        text: String,
        /// Set if there was no answer. The text is then the error's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<ErrorKind>,
    },
}

impl Entry {
    /// The denial of a call whose question has expired.
    pub(crate) fn expired(id: &str) -> Self {
        Self::ApprovalDenied {
            id: id.to_owned(),
            reason: "the time for its approval has run out".to_owned(),
            by: None,
        }
    }

    pub(crate) fn finished(id: &str, output: CommandOutput) -> Self {
        Self::finished_with(id, output, Remarks::default())
    }

    pub(crate) fn finished_with(id: &str, output: CommandOutput, remarks: Remarks) -> Self {
        let remarks = Some(remarks).filter(|remarks| *remarks != Remarks::default());
        Self::CallFinished {
            failure: output.failure,
            cause: output.cause.clone(),
            message: output.into_message(id),
            remarks: remarks.map(Box::new),
        }
    }
}
