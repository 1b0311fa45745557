//! The one error type, for what the host must fix or retry.

use std::{any::Any, fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A failure that the host must fix or retry: of a provider, of a store, or of the set-up.
///
/// A command's failure is not one of these: it goes back to the model. When a run fails, its work
/// is kept: see [`conversation`](Error::conversation) and [`usage`](Error::usage).
///
/// ```
/// use fellow::{Agent, Error, ErrorKind, testing::ScriptedClient};
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let no_credit = Error::new(ErrorKind::Quota, "the credit is used up");
/// let agent = Agent::builder(ScriptedClient::new().fail(no_credit).text("An orca.")).build()?;
/// let error = agent.run("Name a whale.").await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Quota);
///
/// // Once the cause is mended, the run goes on.
/// let chat = error.conversation().unwrap();
/// assert_eq!(agent.resume(chat).await?.finished()?, "An orca.");
/// # Ok(()) }
/// ```
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    status: Option<u16>,
    request_id: Option<String>,
    retry_after: Option<Duration>,
    retryable: bool,
    refused_input: Option<RefusedInput>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// What a failed run leaves behind. Untyped, since its type belongs to a higher layer.
    remains: Option<Arc<dyn Any + Send + Sync>>,
}

/// What kind of failure an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The provider refused the key, with 401, 403 or in words, or the callback for the key failed.
    Authentication,
    /// The provider asks for fewer requests, with 429 or in words.
    RateLimit,
    /// The credit, a cap on spending or the day's quota is used up, so waiting does not help. The
    /// provider says so with 402, by a code or in words.
    Quota,
    /// The request is larger than the model's window, as 413 or the provider's words say, or larger
    /// than a minute's limit of tokens.
    ContextOverflow,
    /// The provider refused the request as it is, with a 4xx status that no other kind covers.
    /// Refused input and a redirect that is not followed are of this kind too. Only a 409, and the
    /// model's own bad call (`tool_use_failed`), are retried.
    BadRequest,
    /// The provider's safety policy stopped the task or the reply, as with
    /// `misalignment_policy_violation`. The agent does not try again, and asks no other model.
    SafetyPolicy,
    /// The provider failed, with a 5xx status or inside a stream.
    Server,
    /// The connection could not be made or broke, or a stream ended early.
    Network,
    /// The provider answered 408, or one of the client's timeouts was reached. That of
    /// `thinking_timeout` is not retried.
    Timeout,
    /// The reply could not be read, or was past the size limit.
    ///
    /// A stream's unknown fields and events are ignored, as the SSE standard says. So a line is
    /// lost without this error if the word `data` itself arrives damaged, which TLS rules out on
    /// the way.
    BadReply,
    /// Something in the host's own set-up or call is wrong; the message names the fix.
    Setup,
    /// Another run holds the conversation, or has taken it over.
    Busy,
    /// The store could not be read or written.
    Store,
    /// The stored conversation is damaged, or from a newer format version.
    Unreadable,
    /// The call is not waiting for this decision or result.
    NotPending,
    /// A command ended the run with a fatal error.
    Command,
    /// The run or the call gave no value of the type that was asked for.
    NoOutput,
    /// The work was cancelled. A cancelled run is an outcome, and not this error.
    Cancelled,
    /// The run stopped before the model had finished. See [`Error::stop`].
    Unfinished,
}

/// The part of a request that a provider refused, and will refuse each time that it is sent.
///
/// The agent leaves such input out of later requests, so that the conversation can go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RefusedInput {
    /// An image or a document.
    Media,
    /// Text that the provider's filter does not let through.
    Prompt,
    /// The reasoning or the signatures of earlier replies.
    Reasoning,
}

impl Error {
    /// An error of this kind, for a [`Client`](crate::Client) or [`Store`](crate::Store) to return.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        use ErrorKind::{BadReply, Network, RateLimit, Server, Timeout};
        Self(Box::new(Details {
            kind,
            message: message.into(),
            status: None,
            request_id: None,
            retry_after: None,
            retryable: matches!(kind, RateLimit | Server | Network | Timeout | BadReply),
            refused_input: None,
            source: None,
            remains: None,
        }))
    }

    pub(crate) fn setup(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setup, message)
    }

    /// Adds the HTTP status.
    #[must_use]
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Adds the id that the provider gave the request.
    #[must_use]
    pub fn with_request_id(mut self, id: impl Into<String>) -> Self {
        self.0.request_id = Some(id.into());
        self
    }

    /// Adds how long the provider asked to wait before the next attempt.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Overrides whether the agent tries again, which otherwise follows from the kind.
    #[must_use]
    pub fn with_retryable(mut self, retryable: bool) -> Self {
        self.0.retryable = retryable;
        self
    }

    /// Says which part of the request the provider refused. Such an error is never retried as it is.
    #[must_use]
    pub fn with_refused_input(mut self, input: RefusedInput) -> Self {
        self.0.refused_input = Some(input);
        self
    }

    /// Adds the underlying cause.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong; for a provider's error, in its own words.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The HTTP status, if a server answered. For an error inside a 200 reply, it is the status
    /// that the error names, if it names one.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The id that the provider gave the request, which its support will ask for.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// How long the provider asked to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The part of the request that the provider refused, if it named one.
    pub fn refused_input(&self) -> Option<RefusedInput> {
        self.0.refused_input
    }

    /// Whether the same request may pass later. A provider's `x-should-retry` header decides that,
    /// but it is never true of an exhausted quota, a blocked task or refused input.
    pub fn is_retryable(&self) -> bool {
        let is_final = matches!(self.0.kind, ErrorKind::Quota | ErrorKind::SafetyPolicy);
        self.0.retryable && !is_final && self.0.refused_input.is_none()
    }

    /// The same error once more, for another who waits for it.
    pub(crate) fn duplicate(&self) -> Self {
        Self(self.0.clone())
    }

    pub(crate) fn explained(mut self, explanation: impl fmt::Display) -> Self {
        self.0.message = format!("{} ({explanation})", self.0.message);
        self
    }

    pub(crate) fn with_remains(mut self, remains: impl Any + Send + Sync) -> Self {
        self.0.remains = Some(Arc::new(remains));
        self
    }

    pub(crate) fn remains<T: Any>(&self) -> Option<&T> {
        self.0.remains.as_ref()?.downcast_ref()
    }
}

impl ErrorKind {
    /// What to put before a provider's words, which often lack their subject.
    fn heading(self) -> Option<&'static str> {
        Some(match self {
            Self::Authentication => "authentication failed",
            Self::RateLimit => "rate limit",
            Self::Quota => "quota exhausted",
            Self::ContextOverflow => "context overflow",
            Self::BadRequest => "bad request",
            Self::SafetyPolicy => "blocked by the provider",
            Self::Server => "server error",
            Self::Network => "network error",
            Self::Timeout => "timeout",
            Self::BadReply => "unreadable reply",
            _ => return None,
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.kind.heading(), self.0.status) {
            (Some(heading), Some(status)) => write!(f, "{heading} (HTTP {status}): ")?,
            (Some(heading), None) => write!(f, "{heading}: ")?,
            (None, _) => {}
        }
        f.write_str(&self.0.message)?;
        match &self.0.request_id {
            Some(id) => write!(f, " (request {id})"),
            None => Ok(()),
        }
    }
}

// This is what `fn main() -> Result<_, Error>` prints, so it is written for people.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{:?}] {}", self.0.kind, cause_chain(self))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// An error and its causes on one line, without the causes that a message already quotes.
pub(crate) fn cause_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.ends_with(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
