//! The host's say in each request, reply and result.

use std::{
    fmt,
    future::ready,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use crate::{
    call::Context,
    client::{Client, ModelSettings, Reply},
    message::Message,
    output::{CommandError, CommandOutput},
};

/// The host's say in each request, reply and result of a run. Implement the methods that you need.
///
/// Hooks run in the order in which they were added. They also apply in sub-agents, after those of
/// the sub-agent itself. An `Err` or a panic in `before_request` or `after_reply` ends the run with
/// an error.
///
/// If a hook panics on a result, or has not returned it 200 ms after a cancellation, the model does
/// not get that result, but is told whether the call took effect. A hook that stops a sub-agent
/// ends only that sub-agent, whose call then fails with the reason.
///
/// ```
/// use fellow::{Agent, CommandError, Context, Draft, Hook, Verdict, testing::ScriptedClient};
///
/// struct NoPromises;
///
/// #[fellow::async_trait]
/// impl Hook for NoPromises {
///     async fn after_reply(&self, draft: &Draft, _: &Context) -> Result<Verdict, CommandError> {
///         if draft.text().contains("guarantee") {
///             return Ok(Verdict::send_back("Do not promise anything."));
///         }
///         Ok(Verdict::Accept)
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let client = ScriptedClient::new().text("I guarantee it.").text("It is likely.");
/// let agent = Agent::builder(client).hook(NoPromises).build()?;
/// assert_eq!(agent.run("Will it come today?").await?.finished()?, "It is likely.");
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// Chooses the client and the settings of the next request, adds messages to it, or stops the
    /// run. It can run more than once for one request: before a summary that makes room for it,
    /// for example.
    async fn before_request(
        &self,
        request: &mut NextRequest,
        context: &Context,
    ) -> Result<(), CommandError> {
        let _ = (request, context);
        Ok(())
    }

    /// Judges a reply before it enters the conversation, and before any of its calls runs. Implement
    /// it as an `async fn`, like the others.
    ///
    /// If a hook implements this, no live event shows a reply until it has been accepted.
    /// Summaries and side questions are not judged.
    // This is what `async fn` expands to, but for the first line, which must run without a poll.
    fn after_reply<'life0, 'life1, 'life2, 'async_trait>(
        &'life0 self,
        draft: &'life1 Draft,
        context: &'life2 Context,
    ) -> Pin<Box<dyn Future<Output = Result<Verdict, CommandError>> + Send + 'async_trait>>
    where
        'life0: 'async_trait,
        'life1: 'async_trait,
        'life2: 'async_trait,
        Self: 'async_trait,
    {
        draft.is_unjudged.store(true, Relaxed);
        let _ = context;
        Box::pin(ready(Ok(Verdict::Accept)))
    }

    /// Whether replies are held back for this hook's `after_reply`, so that their text comes as one
    /// piece. Return `false` if it only looks on, or if readers may see what it then rejects.
    fn holds_back_replies(&self) -> bool {
        true
    }

    /// Changes a result, given its command's name, before it is cut, stored, sent or shown.
    async fn after_call(
        &self,
        name: &str,
        output: CommandOutput,
        context: &Context,
    ) -> CommandOutput {
        let _ = (name, context);
        output
    }

    /// Like `after_call`, and right after it, but also for what a command logs or reports as its
    /// progress, which cannot wait. Hide secrets here.
    fn map_output(&self, name: &str, output: CommandOutput) -> CommandOutput {
        let _ = name;
        output
    }
}

/// The hook that `map_output` on a builder adds.
pub(crate) struct MapOutput<F>(pub(crate) F);

impl<F> Hook for MapOutput<F>
where
    F: Fn(&str, CommandOutput) -> CommandOutput + Send + Sync + 'static,
{
    fn map_output(&self, name: &str, output: CommandOutput) -> CommandOutput {
        self.0(name, output)
    }
}

/// The request that is about to be made, as [`Hook::before_request`] can change it.
///
/// ```
/// use fellow::{Agent, CommandError, Context, Hook, NextRequest, testing::ScriptedClient};
///
/// struct OpeningHours;
///
/// #[fellow::async_trait]
/// impl Hook for OpeningHours {
///     async fn before_request(&self, request: &mut NextRequest, _: &Context) -> Result<(), CommandError> {
///         if request.messages().len() == 1 {
///             request.add_message("The shop opens at nine.");
///         }
///         Ok(())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let client = ScriptedClient::new().text("At nine.");
/// let agent = Agent::builder(client.clone()).hook(OpeningHours).build()?;
/// agent.run("When do you open?").await?;
/// assert_eq!(client.requests()[0].last_text(), "The shop opens at nine.");
/// # Ok(()) }
/// ```
pub struct NextRequest {
    pub(crate) agent_name: Option<Arc<str>>,
    pub(crate) messages: Arc<Vec<Message>>,
    pub(crate) client: Option<Arc<dyn Client>>,
    pub(crate) settings: ModelSettings,
    pub(crate) added: Vec<Message>,
    pub(crate) stop: Option<String>,
}

impl NextRequest {
    /// The [name](crate::AgentBuilder::name) of the agent that asks. A sub-agent always has one.
    pub fn agent_name(&self) -> Option<&str> {
        self.agent_name.as_deref()
    }

    /// The conversation as the model will see it, without what hooks are adding now.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Sends this request to another client, and so the summary before it and the side questions
    /// after it. If that client fails, the run fails: the agent's own clients are not asked.
    pub fn set_client(&mut self, client: impl Client) {
        self.client = Some(Arc::new(client));
    }

    /// The settings so far: the run's, and those of earlier hooks.
    pub fn settings(&self) -> &ModelSettings {
        &self.settings
    }

    /// Changes the settings that are set in `settings`, for this one request.
    pub fn set_settings(&mut self, settings: ModelSettings) {
        self.settings = settings.or(&self.settings);
    }

    /// Adds a user or system message at the end. It is recorded, and stays in the conversation.
    ///
    /// If this request has been prepared before, as before a crash, it keeps the messages that were
    /// added then, and gets no more.
    pub fn add_message(&mut self, message: impl Into<Message>) {
        self.added.push(message.into().written_by_fellow());
    }

    /// Ends the run as [stopped](crate::Stop::Stopped), with this reason as the outcome's text.
    pub fn stop(&mut self, reason: impl Into<String>) {
        self.stop = Some(reason.into());
    }
}

impl fmt::Debug for NextRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NextRequest")
            .field("settings", &self.settings)
            .field("added", &self.added)
            .finish_non_exhaustive()
    }
}

/// A reply that has not entered the conversation yet, as [`Hook::after_reply`] sees it.
#[derive(Debug)]
pub struct Draft {
    pub(crate) agent_name: Option<Arc<str>>,
    pub(crate) reply: Reply,
    pub(crate) text: String,
    pub(crate) answer: Option<String>,
    /// Set by the default of [`Hook::after_reply`].
    is_unjudged: AtomicBool,
}

impl Draft {
    pub(crate) fn new(agent_name: Option<Arc<str>>, reply: Reply, answer: Option<String>) -> Self {
        Self {
            agent_name,
            text: reply.message().text().into_owned(),
            reply,
            answer,
            is_unjudged: AtomicBool::new(false),
        }
    }

    /// Whether the hook has an `after_reply` of its own. The future is never polled, so none of the
    /// host's code runs.
    pub(crate) fn is_judged_by(hook: &dyn Hook, context: &Context) -> bool {
        let blank = Self::new(None, Reply::new(Message::assistant("")), None);
        drop(hook.after_reply(&blank, context));
        !blank.is_unjudged.load(Relaxed)
    }

    /// The [name](crate::AgentBuilder::name) of the agent that got it. A sub-agent always has one.
    pub fn agent_name(&self) -> Option<&str> {
        self.agent_name.as_deref()
    }

    /// The reply, with its calls.
    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The answer with which it would finish the run, if it has one. For a run with a typed output,
    /// that is the value's JSON.
    pub fn answer(&self) -> Option<&str> {
        self.answer.as_deref()
    }

    /// The typed output with which it would finish the run, if it has one of this type.
    pub fn output<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.answer()?).ok()
    }
}

/// What a [`Hook`] says about a reply.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// This hook has no objection.
    Accept,
    /// Nothing in the reply counts. The model is told this reason and asked again, at most three
    /// times in a row.
    ///
    /// It is told with a quote of its reply, in an [`Event::Notice`](crate::Event::Notice). If a
    /// fourth reply in a row is sent back, the run ends as [rejected](crate::Stop::Rejected).
    SendBack(String),
    /// Nothing in the reply counts, and the run ends as [stopped](crate::Stop::Stopped), with this
    /// reason as the outcome's text.
    Stop(String),
}

impl Verdict {
    /// [`Verdict::SendBack`], from any text.
    pub fn send_back(reason: impl Into<String>) -> Self {
        Self::SendBack(reason.into())
    }

    /// [`Verdict::Stop`], from any text.
    pub fn stop(reason: impl Into<String>) -> Self {
        Self::Stop(reason.into())
    }
}
