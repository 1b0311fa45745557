//! How a run ended.

use std::{fmt, marker::PhantomData};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    client::Usage,
    conversation::{Conversation, PendingCall},
    error::{Error, ErrorKind},
};

/// How a run ended. `T` is its [typed output](crate::Run::output), if it has one.
#[derive(Serialize)]
#[serde(bound = "")]
pub struct Outcome<T = ()> {
    stop: Stop,
    text: String,
    usage: Usage,
    steps: usize,
    pending: Vec<PendingCall>,
    #[serde(skip)]
    conversation: Conversation,
    #[serde(skip)]
    output: PhantomData<fn() -> T>,
}

/// Why a run stopped. Whatever the reason, nothing is lost, and
/// [`Agent::resume`](crate::Agent::resume) goes on from there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// The model answered without a call, or gave the typed output.
    Finished,
    /// A [pending](Outcome::pending) call needs a decision or a result.
    Waiting,
    /// [`Agent::step`](crate::Agent::step) took its step, and there is more to do.
    Stepped,
    /// The run got as many replies as it may.
    StepLimit,
    /// The run used as many tokens as it may.
    TokenLimit,
    /// The run took as long as it may.
    TimeLimit,
    /// The model kept making the same calls, with the same results.
    Loop,
    /// The provider's limit on output cut the answer off.
    CutOff,
    /// The model declined, or the provider's filter stopped it.
    Refused,
    /// The model kept replying with nothing.
    EmptyReply,
    /// The model kept writing calls as text.
    LeakedCall,
    /// The model kept failing to give a valid typed output.
    InvalidOutput,
    /// The host cancelled the run.
    Cancelled,
}

impl Outcome {
    pub(super) fn new(
        stop: Stop,
        text: String,
        usage: Usage,
        steps: usize,
        conversation: Conversation,
    ) -> Self {
        Self {
            stop,
            text,
            usage,
            steps,
            pending: conversation.pending(),
            conversation,
            output: PhantomData,
        }
    }
}

impl<T> Outcome<T> {
    /// Names the type of the output. A streamed run needs this, since an event has no type parameter.
    pub fn typed<U>(self) -> Outcome<U> {
        let Self {
            stop,
            text,
            usage,
            steps,
            pending,
            conversation,
            ..
        } = self;
        Outcome {
            stop,
            text,
            usage,
            steps,
            pending,
            conversation,
            output: PhantomData,
        }
    }

    /// The text of the model's last reply: the answer, if the run finished. For a finished run with
    /// a typed output, it is that value's JSON.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Why the run stopped.
    pub fn stop(&self) -> Stop {
        self.stop
    }

    /// The tokens that this run used, with side questions, summaries and sub-agents.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// How many replies this run got.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// The calls that wait for a decision or a result.
    pub fn pending(&self) -> &[PendingCall] {
        &self.pending
    }

    /// The conversation, for the next prompt or a resume.
    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// The typed output. It fails with [`NoOutput`](ErrorKind::NoOutput) unless the run finished.
    pub fn into_output(self) -> Result<T, Error>
    where
        T: DeserializeOwned,
    {
        let output = match self.stop {
            Stop::Finished => serde_json::from_str(&self.text).map_err(|error| error.to_string()),
            stop => Err(stop.to_string()),
        };
        output.map_err(|why| {
            Error::new(
                ErrorKind::NoOutput,
                format!("the run gave no output: {why}"),
            )
            .left_by(self.conversation, self.usage)
        })
    }
}

impl<T> Clone for Outcome<T> {
    fn clone(&self) -> Self {
        let (text, pending) = (self.text.clone(), self.pending.clone());
        Self {
            text,
            pending,
            conversation: self.conversation.clone(),
            ..*self
        }
    }
}

impl<T> fmt::Debug for Outcome<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome")
            .field("stop", &self.stop)
            .field("text", &self.text)
            .field("usage", &self.usage)
            .field("pending", &self.pending)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Finished => "finished",
            Self::Waiting => "waiting for a decision or a result",
            Self::Stepped => "took one step",
            Self::StepLimit => "reached the step limit",
            Self::TokenLimit => "reached the token limit",
            Self::TimeLimit => "reached the time limit",
            Self::Loop => "the model kept repeating the same calls",
            Self::CutOff => "the answer was cut off",
            Self::Refused => "the model refused",
            Self::EmptyReply => "the model kept replying with nothing",
            Self::LeakedCall => "the model kept writing calls as text",
            Self::InvalidOutput => "the model gave no valid output",
            Self::Cancelled => "cancelled",
        })
    }
}

struct Remains {
    conversation: Conversation,
    usage: Usage,
}

impl Error {
    pub(super) fn left_by(self, conversation: Conversation, usage: Usage) -> Self {
        self.with_remains(Remains {
            conversation,
            usage,
        })
    }

    /// The conversation of the run that failed, for [`Agent::resume`](crate::Agent::resume).
    pub fn conversation(&self) -> Option<&Conversation> {
        self.remains::<Remains>()
            .map(|remains| &remains.conversation)
    }

    /// The tokens that the run had used when it failed.
    pub fn usage(&self) -> Usage {
        self.remains::<Remains>()
            .map(|remains| remains.usage)
            .unwrap_or_default()
    }
}
