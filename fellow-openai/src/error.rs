//! Why a request failed, and how a provider's own report is read.

use std::time::Duration;

use serde_json::Value;

/// Any error, as the cause of another.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A failed request, or a client that cannot be built.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What kind of failure it is.
    pub kind: ErrorKind,
    /// What went wrong, in the provider's words if it gave any.
    pub message: String,
    /// The HTTP status; for an error inside a 200 reply, the status that the error names.
    pub status: Option<u16>,
    /// How long the provider asked to wait.
    pub retry_after: Option<Duration>,
    /// Whether another attempt may pass, if that does not follow from the kind.
    pub retryable: Option<bool>,
    /// The underlying cause.
    pub source: Option<BoxError>,
}

/// What kind of failure an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The key was refused, or could not be had.
    Authentication,
    /// The provider asks for fewer requests.
    RateLimit,
    /// The account's credit is used up.
    Quota,
    /// The request is larger than the model's window.
    ContextOverflow,
    /// The provider refused the request as it is.
    BadRequest,
    /// The provider failed.
    Server,
    /// The connection could not be made, or broke.
    Network,
    /// The provider took too long.
    Timeout,
    /// The reply could not be read, or was too large.
    BadReply,
    /// A setting is wrong.
    Setup,
}

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_hard_limit",
    "spend_limit_exceeded",
    "insufficient balance",
    "insufficient credits",
    "credit balance is too low",
];
const BAD_KEY: &[&str] = &[
    "authentication_error",
    "invalid_api_key",
    "incorrect api key",
    "invalid api key",
    "api key not valid",
    "pass a valid api key",
];
const RATE_LIMIT: &[&str] = &["rate_limit", "too_many_requests"];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "maximum prompt length",
    "exceeds the context window",
    "exceeds the available context",
    "context length exceeded",
    "context window exceeded",
    "prompt is too long",
    "input is too long",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
];
const INVALID: &[&str] = &["invalid_request", "invalid_prompt", "invalid_image"];
/// The model wrote something that the server could not parse, so another sample may pass.
const BAD_GENERATION: &[&str] = &["tool_use_failed", "output_parse_failed"];

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            kind,
            message,
            status: None,
            retry_after: None,
            retryable: None,
            source: None,
        }
    }

    pub(crate) fn setup(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setup, message)
    }

    pub(crate) fn bad_reply(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::BadReply, message)
    }

    pub(crate) fn ended_early() -> Self {
        Self::new(ErrorKind::Network, "the reply ended before it was complete")
    }

    pub(crate) fn caused_by(self, source: impl Into<BoxError>) -> Self {
        Self {
            source: Some(source.into()),
            ..self
        }
    }

    /// Reads a provider's report of a failure. `status` is absent inside a 200 reply.
    pub(crate) fn reported(status: Option<u16>, body: &str) -> Self {
        let json = serde_json::from_str(body).unwrap_or(Value::Null);
        let outer = json.get(0).unwrap_or(&json);
        let report = outer
            .get("error")
            .filter(|error| error.is_object())
            .unwrap_or(outer);

        let words = [
            report,
            &report["message"],
            &report["error"],
            &report["detail"],
        ];
        let words = words
            .into_iter()
            .filter_map(Value::as_str)
            .find(|words| !words.is_empty());
        let mut message = words.unwrap_or(body.trim()).to_owned();
        if let Some(cause) = report["metadata"]["raw"].as_str() {
            message = format!("{message}: {cause}");
        }

        let status = status.or_else(|| named_status(report));
        let label = |key| report[key].as_str().unwrap_or_default();
        let clues = format!("{} {} {message}", label("type"), label("code")).to_lowercase();
        let may_pass = status == Some(409) || mentions(&clues, BAD_GENERATION);
        if message.is_empty() {
            message = "the server gave no reason".to_owned();
        }
        let error = Self::new(classify(status, &clues), message);
        Self {
            status,
            retryable: may_pass.then_some(true),
            ..error
        }
    }
}

fn named_status(report: &Value) -> Option<u16> {
    let named = ["status_code", "status", "code"].map(|key| report[key].as_u64());
    named
        .into_iter()
        .flatten()
        .find(|status| (400..600).contains(status))?
        .try_into()
        .ok()
}

fn mentions(clues: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| clues.contains(phrase))
}

/// Providers disagree on statuses, so their words count too.
fn classify(status: Option<u16>, clues: &str) -> ErrorKind {
    match status {
        _ if mentions(clues, QUOTA) => ErrorKind::Quota,
        Some(402) => ErrorKind::Quota,
        Some(401 | 403) => ErrorKind::Authentication,
        Some(429) => ErrorKind::RateLimit,
        _ if mentions(clues, BAD_KEY) => ErrorKind::Authentication,
        _ if mentions(clues, OVERFLOW) => ErrorKind::ContextOverflow,
        Some(413) => ErrorKind::ContextOverflow,
        Some(408) => ErrorKind::Timeout,
        Some(500..) => ErrorKind::Server,
        _ if mentions(clues, RATE_LIMIT) => ErrorKind::RateLimit,
        Some(_) => ErrorKind::BadRequest,
        None if mentions(clues, INVALID) => ErrorKind::BadRequest,
        None => ErrorKind::Server,
    }
}
