//! The kinds of event.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::outcome::Outcome;
use crate::{
    client::Usage,
    error::{ErrorKind, RefusedInput},
    journal::{DecisionRecord, PendingCall, Time},
    message::Message,
    output::CommandOutput,
};

/// Something that happened in a run.
///
/// Most events follow from the journal, and come only once their entry is stored. The *live* ones
/// are never stored, so [`Conversation::watch`](crate::Conversation::watch) does not give them.
///
/// An event serializes as an object whose `type` is the variant's name in snake case, and whose `time`
/// is in microseconds since 1970. Text in it comes from a model or a command, so show it as text.
///
/// ```
/// use fellow::{Agent, Event, command, commands, testing::ScriptedClient};
///
/// /// Tells the time.
/// #[command(read_only)]
/// fn clock() -> &'static str {
///     "noon"
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let client = ScriptedClient::new().call("clock", "{}").text("It is noon.");
/// let agent = Agent::builder(client).commands(commands![clock]).build()?;
///
/// let mut shown = Vec::new();
/// let mut events = agent.run("What time is it?").stream();
/// while let Some(event) = events.next().await {
///     match event? {
///         Event::Call { name, .. } => shown.push(format!("calling {name}")),
///         Event::Result { output, .. } => shown.push(format!("got {output}")),
///         Event::Text { text, .. } => shown.push(text),
///         _ => {}
///     }
/// }
/// assert_eq!(shown, ["calling clock", "got noon", "It is noon."]);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The host has added a message. A run's events do not have the prompt that started it.
    #[non_exhaustive]
    Prompt {
        /// The message, which may be from the user, the system or a person in the model's place.
        message: Message,
        /// Whether it was sent to steer a run that was under way.
        steering: bool,
        #[doc(hidden)]
        time: EventTime,
    },
    /// The conversation was [rewound](crate::Conversation::rewind), and a `Prompt` follows.
    #[non_exhaustive]
    Rewound {
        /// How many of the user's messages stay, with those that steered a run. The model no longer
        /// reads the next one, or what followed from it.
        kept: usize,
        #[doc(hidden)]
        time: EventTime,
    },
    /// Live: more of the reply. A client that does not stream gives all of it at once.
    #[non_exhaustive]
    Text {
        /// The new piece.
        text: String,
        #[doc(hidden)]
        time: EventTime,
    },
    /// Live: more of the model's reasoning.
    #[non_exhaustive]
    Reasoning {
        /// The new piece.
        text: String,
        #[doc(hidden)]
        time: EventTime,
    },
    /// Live: more of the arguments of a call that the model is writing.
    #[non_exhaustive]
    Arguments {
        /// The call's place in the reply, counted from 0. Its id is not settled yet.
        index: usize,
        /// The command's name.
        name: String,
        /// The new piece of JSON.
        text: String,
        #[doc(hidden)]
        time: EventTime,
    },
    /// The reply is complete. Its calls follow.
    #[non_exhaustive]
    Replied {
        /// The whole text.
        text: String,
        /// What this request used.
        usage: Usage,
        #[doc(hidden)]
        time: EventTime,
    },
    /// A call is about to be checked and run. A run that takes up an open call reports it again.
    #[non_exhaustive]
    Call {
        /// The call's id.
        id: String,
        /// The command's name.
        name: String,
        /// The arguments as the model sent them; `{}` if they are not JSON.
        arguments: Value,
        #[doc(hidden)]
        time: EventTime,
    },
    /// A call has its result.
    #[non_exhaustive]
    Result {
        /// The call's id.
        id: String,
        /// The command's name.
        name: String,
        /// What its caller will get.
        output: CommandOutput,
        #[doc(hidden)]
        time: EventTime,
    },
    /// A call needs an approval, or a result from the host.
    #[non_exhaustive]
    Pending {
        /// The call.
        call: PendingCall,
        #[doc(hidden)]
        time: EventTime,
    },
    /// A pending call was approved or denied.
    #[non_exhaustive]
    Decided {
        /// Who decided what.
        decision: DecisionRecord,
        #[doc(hidden)]
        time: EventTime,
    },
    /// Live: a command used [`Context::log`](crate::Context::log).
    #[non_exhaustive]
    Log {
        /// The call's id.
        id: String,
        /// What it logged.
        text: String,
        #[doc(hidden)]
        time: EventTime,
    },
    /// Live: a command used [`Context::progress`](crate::Context::progress).
    #[non_exhaustive]
    Progress {
        /// The call's id.
        id: String,
        /// How far it has come.
        progress: Progress,
        #[doc(hidden)]
        time: EventTime,
    },
    /// Live: a request failed and will be made again. Text since the last `Replied` is void.
    #[non_exhaustive]
    Retry {
        /// What kind of failure it was.
        kind: ErrorKind,
        /// The failure, in words.
        error: String,
        /// How long until the next attempt. It serializes as `delay_ms`.
        #[serde(rename = "delay_ms", with = "milliseconds")]
        delay: Duration,
        /// Whether the next attempt goes to the next client.
        fallback: bool,
        #[doc(hidden)]
        time: EventTime,
    },
    /// Fellow told the model something, as about an unusable reply or a loop. Text since the last
    /// `Replied` is void.
    #[non_exhaustive]
    Notice {
        /// What the model was told.
        text: String,
        #[doc(hidden)]
        time: EventTime,
    },
    /// The oldest turns were replaced by a summary.
    #[non_exhaustive]
    Compacted {
        /// The summary.
        summary: String,
        #[doc(hidden)]
        time: EventTime,
    },
    /// Results and arguments that did not fit the model's window are sent as their head and tail from now on.
    #[non_exhaustive]
    Shortened {
        /// How much of each is sent.
        max_bytes: usize,
        #[doc(hidden)]
        time: EventTime,
    },
    /// Input that the provider refused is left out of later requests.
    #[non_exhaustive]
    LeftOut {
        /// What it refused.
        input: RefusedInput,
        #[doc(hidden)]
        time: EventTime,
    },
    /// Something happened in a sub-agent, or in a call that a command made.
    #[non_exhaustive]
    Nested {
        /// The id of the call in which it happened.
        id: String,
        /// What happened there.
        event: Box<Event>,
    },
    /// Live: this reader fell behind, and has missed live events. It misses no others.
    #[non_exhaustive]
    Lagged {
        /// How many.
        missed: u64,
        #[doc(hidden)]
        time: EventTime,
    },
    /// The run has stopped. This is a run's last event, unless it ends with an `Err`.
    #[non_exhaustive]
    End {
        /// How it stopped.
        outcome: Box<Outcome>,
        #[doc(hidden)]
        time: EventTime,
    },
    /// For a watcher: the run has ended with an `Err`.
    #[non_exhaustive]
    Failed {
        /// What kind of failure it was. The [timeline](crate::Conversation::timeline) has its words.
        kind: ErrorKind,
        #[doc(hidden)]
        time: EventTime,
    },
}

/// How far a command has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// How much is done, in any unit.
    pub done: f64,
    /// How much there is to do in all, if that is known.
    pub total: Option<f64>,
    /// What it is doing. It may be empty.
    pub message: String,
}

/// What [`Event::time`] gives.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EventTime(pub(super) Option<Time>);

impl EventTime {
    pub(crate) fn now() -> Self {
        Self(Some(Time::now()))
    }
}

impl Event {
    /// When it happened, by the clock of the machine on which it did. An event from journal format 1
    /// has no time.
    pub fn time(&self) -> Option<SystemTime> {
        match self {
            Self::Nested { event, .. } => event.time(),
            Self::Prompt { time, .. }
            | Self::Rewound { time, .. }
            | Self::Text { time, .. }
            | Self::Reasoning { time, .. }
            | Self::Arguments { time, .. }
            | Self::Replied { time, .. }
            | Self::Call { time, .. }
            | Self::Result { time, .. }
            | Self::Pending { time, .. }
            | Self::Decided { time, .. }
            | Self::Log { time, .. }
            | Self::Progress { time, .. }
            | Self::Retry { time, .. }
            | Self::Notice { time, .. }
            | Self::Compacted { time, .. }
            | Self::Shortened { time, .. }
            | Self::LeftOut { time, .. }
            | Self::Lagged { time, .. }
            | Self::End { time, .. }
            | Self::Failed { time, .. } => time.0.map(SystemTime::from),
        }
    }

    /// Roughly the memory that a live event takes.
    pub(super) fn size(&self) -> usize {
        let held = match self {
            Self::Text { text, .. }
            | Self::Reasoning { text, .. }
            | Self::Retry { error: text, .. } => text.len(),
            Self::Arguments { name: id, text, .. } | Self::Log { id, text, .. } => {
                id.len() + text.len()
            }
            Self::Progress { id, progress, .. } => id.len() + progress.message.len(),
            Self::Nested { id, event } => id.len() + event.size(),
            _ => 0,
        };
        size_of::<Self>() + held
    }
}

mod milliseconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(delay: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u64(delay.as_millis().try_into().unwrap_or(u64::MAX))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        u64::deserialize(from).map(Duration::from_millis)
    }
}
