//! How a run ended.

use std::{collections::BTreeMap, fmt, marker::PhantomData};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    client::Usage,
    conversation::Conversation,
    error::{Error, ErrorKind},
    journal::{Ending, PendingCall, Stop},
    message::Message,
};

/// How a run ended. `T` is its [typed output](crate::Run::output), if it has one.
///
/// ```
/// # use fellow::{Agent, Stop, testing::ScriptedClient};
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let agent = Agent::builder(ScriptedClient::new().text("An orca.")).build()?;
/// let outcome = agent.run("Name a whale.").await?;
/// assert_eq!(outcome.stop(), Stop::Finished);
/// assert_eq!(outcome.finished()?, "An orca.");
/// # Ok(()) }
/// ```
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Outcome<T = ()> {
    #[serde(flatten)]
    report: Report,
    #[serde(skip)]
    conversation: Conversation,
    #[serde(skip)]
    output: PhantomData<fn() -> T>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Report {
    stop: Stop,
    text: String,
    usage: Usage,
    steps: usize,
    pending: Vec<PendingCall>,
    #[serde(default)]
    usage_by_model: BTreeMap<String, Usage>,
    cost: Option<f64>,
}

impl Outcome {
    pub(crate) fn new(
        ending: Ending,
        last_reply: Option<&Message>,
        pending: Vec<PendingCall>,
        conversation: Conversation,
    ) -> Self {
        let last_text = || last_reply.map(|reply| reply.text().into_owned());
        let usages = ending.usage.values();
        let report = Report {
            stop: ending.stop,
            text: ending.text.or_else(last_text).unwrap_or_default(),
            usage: usages.fold(Usage::default(), |sum, usage| sum + *usage),
            steps: ending.steps,
            pending,
            usage_by_model: ending.usage,
            cost: ending.cost,
        };
        Self {
            report,
            conversation,
            output: PhantomData,
        }
    }
}

impl<T> Outcome<T> {
    /// Names the type of the output. A streamed run needs this, since an event has no type parameter.
    pub fn typed<U>(self) -> Outcome<U> {
        Outcome {
            report: self.report,
            conversation: self.conversation,
            output: PhantomData,
        }
    }

    /// The answer, if the model finished.
    ///
    /// For every other stop it is an [`Unfinished`](ErrorKind::Unfinished) error, which names the
    /// [stop](Error::stop) and keeps the [conversation](Error::conversation).
    pub fn finished(&self) -> Result<&str, Error> {
        match self.stop() {
            Stop::Finished => Ok(self.text()),
            stop => Err(self.error(
                ErrorKind::Unfinished,
                format!("the run did not finish: {stop}"),
            )),
        }
    }

    /// What the model said last, whether or not it finished. For a finished run with a typed
    /// output it is that value's JSON, and for a run that a hook stopped it is the hook's reason.
    pub fn text(&self) -> &str {
        &self.report.text
    }

    /// Why the run stopped.
    pub fn stop(&self) -> Stop {
        self.report.stop
    }

    /// The tokens that this run used, with side questions, summaries and sub-agents.
    pub fn usage(&self) -> Usage {
        self.report.usage
    }

    /// The same tokens, by the name of the model that used them.
    pub fn usage_by_model(&self) -> &BTreeMap<String, Usage> {
        &self.report.usage_by_model
    }

    /// What those tokens cost, in dollars. It is `None` if a request had neither a cost that the
    /// provider reported nor a [price](crate::AgentBuilder::price) with all the rates that it needed.
    pub fn cost(&self) -> Option<f64> {
        self.report.cost
    }

    /// How many replies this run got.
    pub fn steps(&self) -> usize {
        self.report.steps
    }

    /// The calls that wait for a decision or a result.
    pub fn pending(&self) -> &[PendingCall] {
        &self.report.pending
    }

    /// The conversation, for the next prompt or a resume. That of a deserialized outcome is empty.
    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// The typed output. It fails with [`NoOutput`](ErrorKind::NoOutput) unless the run finished.
    pub fn into_output(self) -> Result<T, Error>
    where
        T: DeserializeOwned,
    {
        let output = match self.stop() {
            Stop::Finished => serde_json::from_str(self.text()).map_err(|error| error.to_string()),
            stop => Err(stop.to_string()),
        };
        output.map_err(|why| {
            self.error(
                ErrorKind::NoOutput,
                format!("the run gave no output: {why}"),
            )
        })
    }

    fn error(&self, kind: ErrorKind, message: String) -> Error {
        Error::new(kind, message).with_remains(Remains {
            conversation: self.conversation.clone(),
            usage: self.usage(),
            stop: Some(self.stop()),
            unread_steering: Vec::new(),
        })
    }
}

impl<T> Clone for Outcome<T> {
    fn clone(&self) -> Self {
        Self {
            report: self.report.clone(),
            conversation: self.conversation.clone(),
            output: PhantomData,
        }
    }
}

impl<T> fmt::Debug for Outcome<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome")
            .field("stop", &self.stop())
            .field("text", &self.text())
            .field("usage", &self.usage())
            .field("pending", &self.pending())
            .finish_non_exhaustive()
    }
}

struct Remains {
    conversation: Conversation,
    usage: Usage,
    stop: Option<Stop>,
    unread_steering: Vec<Message>,
}

impl Error {
    pub(crate) fn left_by(
        self,
        conversation: Conversation,
        usage: Usage,
        unread_steering: Vec<Message>,
    ) -> Self {
        self.with_remains(Remains {
            conversation,
            usage,
            stop: None,
            unread_steering,
        })
    }

    /// The conversation of the run that failed, for [`Agent::resume`](crate::Agent::resume).
    pub fn conversation(&self) -> Option<&Conversation> {
        Some(&self.remains::<Remains>()?.conversation)
    }

    /// The tokens that the run had used when it failed.
    pub fn usage(&self) -> Usage {
        let remains = self.remains::<Remains>();
        remains.map(|remains| remains.usage).unwrap_or_default()
    }

    /// Why the run stopped, if this is from [`Outcome::finished`] or [`Outcome::into_output`].
    pub fn stop(&self) -> Option<Stop> {
        self.remains::<Remains>()?.stop
    }

    /// The steering messages of a run that failed before it could record them.
    pub fn unrecorded_steering(&self) -> &[Message] {
        let remains = self.remains::<Remains>();
        remains.map_or(&[], |remains| &remains.unread_steering)
    }
}
