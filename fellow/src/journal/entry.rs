//! The entries of a journal. Their serialized form is the stored format: see `docs/storage.md`.

use std::{collections::BTreeMap, ops::Not, sync::Arc, time::Duration};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{effect::LeftOutEffect, fold::Rewind, kept::Kept, record::Time, stop::Stop};
use crate::{
    client::{ModelSettings, Reply, Usage},
    error::{ErrorKind, RefusedInput},
    message::{Call, Message},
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

/// What the fold must know of a result, and cannot tell from it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Remarks {
    /// Set if a hook has made a success of a failure, or the other way round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) took_effect: Option<bool>,
    /// Whether it ends the run.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) fatal: bool,
    /// The earlier call whose result this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) takes: Option<String>,
    /// The earlier calls that it tells of, for which the call did not run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tells: Vec<String>,
    /// Set if the result was cut for its model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) whole: Option<Kept>,
    /// Set if a wait has ended by the next signal of this name, and not by its deadline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) takes_signal: Option<String>,
    /// The words of the error behind a failure, scrubbed, unless the result has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
}

/// What a request was for whose reply is no part of the conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SideRequest {
    /// It was for a summary of the oldest turns.
    Summary,
    /// It was a command's [question](crate::Context::ask).
    Question,
    /// It was for the next reply, which was sent back or never came whole.
    Discarded,
}

/// The error that the sender of an item of the inbox gets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HaltCause {
    Stopped,
    Cancelled,
    OutOfAttempts,
}

/// The work that a run leaves due, although it has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DueWork {
    /// Only calls in the background.
    Background,
    All,
}

/// Why the model was told something that is no prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NoticeCause {
    UnusableReply,
    RepeatedCalls,
    RejectedReply,
    SettledOutcome,
    Reminder,
}

/// What a run set in place of its agent's settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Overrides {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) only: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) instructions: Option<String>,
    /// The name of the output's type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<String>,
    /// The names of the types of the run's own state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) states: Vec<String>,
    /// Those of them that stood in place of an agent's state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) replaced_states: Vec<String>,
    /// The model of the run's own client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) client: Option<String>,
    #[serde(skip_serializing_if = "ModelSettings::is_empty")]
    pub(crate) settings: ModelSettings,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_steps: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_time: Option<Duration>,
}

/// How a run ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub(crate) stop: Stop,
    /// The outcome's text, unless it is that of the last reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) text: Option<String>,
    pub(crate) steps: usize,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) by_hook: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) usage: BTreeMap<String, Usage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cost: Option<f64>,
    /// Whether the conversation was halted, so that the run took only the calls in the background.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) background_only: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) due: Option<DueWork>,
}

impl Ending {
    /// Whether the run may have left a call in the background that could go on.
    pub(crate) fn was_cut_short(&self) -> bool {
        use Stop::{Cancelled, Drained, Stopped, TimeLimit};
        let chose_to_end = self.by_hook || self.background_only;
        !chose_to_end && matches!(self.stop, Stopped | Cancelled | Drained | TimeLimit)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct NamedCall {
    pub(crate) name: String,
    pub(crate) arguments: String,
}

impl NamedCall {
    pub(crate) fn of(call: &Call) -> Self {
        Self {
            name: call.intended_name().to_owned(),
            arguments: call.raw_arguments().to_owned(),
        }
    }
}

/// How a handler with side effects began.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Start {
    /// What the handler got, unless that is what the caller wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) arguments: Option<String>,
    /// Its command's promise, if it makes one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) promise: Option<Promise>,
    /// Its idempotency key, if that is an earlier call's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) repeatable: bool,
    /// Whether it runs a model's script.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) script: bool,
    /// Whether its command is not the one that its agent has under that name.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) private: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) earlier: Option<Box<Succession>>,
}

/// What a start does to the doubts about earlier calls, which are named by their ids.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Succession {
    /// It goes on with this one, over its recorded calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) continues: Option<String>,
    /// It is equal to these, and takes their place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) replaces: Vec<String>,
    /// It was approved in spite of these, which have other arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) narrows: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Promise {
    Idempotent,
    Resumable,
}

/// What a person is asked about a call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Question {
    pub(crate) id: String,
    /// The arguments as they are shown, with their constant defaults.
    #[serde(deserialize_with = "json_text")]
    pub(crate) arguments: String,
    pub(crate) reason: String,
    /// What the handler will get, if an earlier approval changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) edited: Option<String>,
    /// Why an earlier approval did not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) problem: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) repeats_unknown_outcome: bool,
    /// The ids of the earlier calls that it may repeat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) doubts: Vec<String>,
    /// Whether those are its only reason, so that it ends with them.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) for_doubts_alone: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) in_background: bool,
    /// How long after this entry the call is denied, unless it has started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expires_in: Option<Duration>,
}

/// Arguments are stored as text, which keeps every digit. Format 1 has an object.
fn json_text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(from)? {
        Value::String(text) => text,
        object => object.to_string(),
    })
}
