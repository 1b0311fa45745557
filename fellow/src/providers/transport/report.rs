//! Turns a provider's report of a failure into an error of the right kind.

use reqwest::header::HeaderValue;
use serde_json::Value;

use super::{
    decoder::Fault,
    hints,
    wordings::{
        A_LIMIT, A_TOOL, ANOTHER_LIMIT, BAD_GENERATION, BAD_KEY, FILTERED, INVALID,
        LARGER_THAN_THE_RATE, MAYBE_OVERFLOW, MEDIA, NEEDS_RESPONSES, NO_CONTAINER,
        NO_EAGER_ARGUMENTS, NO_ENCRYPTED_REASONING, NO_OUTPUT_SCHEMA, NO_STRICT_TOOLS,
        NO_SUCH_MODEL, OVERFLOW, POLICY_STOP, PROMPT_AGAINST_POLICY, QUOTA, REASONING, THROTTLE,
        THROTTLED_QUOTA, TOKENS,
    },
};
use crate::{
    client::Request,
    error::{Error, ErrorKind, RefusedInput},
    message::Message,
    message::arguments::is_sparse_enough,
    scrub::Scrubber,
};

const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_ID_BYTES: usize = 200;

/// A request that failed.
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// What the provider's words speak of. The request may pass without those that it had.
    pub(crate) blamed: Extras,
}

bitflags::bitflags! {
    /// What a request can do without, if the server refuses it.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Extras: u8 {
        /// The protocol Chat, where Responses may be spoken instead.
        const CHAT = 1;
        const ENCRYPTED_REASONING = 1 << 1;
        const EAGER_ARGUMENTS = 1 << 2;
        const STRICT_TOOLS = 1 << 3;
        const OUTPUT_SCHEMA = 1 << 4;
        /// The container of an earlier reply. Its refusal says nothing about other conversations.
        const CONTAINER = 1 << 5;
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            blamed: Extras::empty(),
        }
    }
}

/// Makes the errors of one request.
pub(super) struct Reporter<'a> {
    pub(super) scrubber: Scrubber,
    pub(super) request: Request<'a>,
    pub(super) no_such_model: &'a str,
    pub(super) request_id: Option<HeaderValue>,
}

impl Reporter<'_> {
    pub(super) fn fault(&self, fault: Fault) -> Failure {
        let error = match fault {
            Fault::Reported(body) => return self.report(None, &body),
            Fault::Unreadable(why) => Error::new(ErrorKind::BadReply, self.shown(&why)),
            Fault::Other(error) => error,
        };
        self.with_request_id(error, None).into()
    }

    fn with_request_id(&self, error: Error, in_body: Option<&str>) -> Error {
        let in_header = self.request_id.as_ref().and_then(|id| id.to_str().ok());
        let is_id = |id: &&str| {
            (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic())
        };
        match in_header.or(in_body).filter(is_id) {
            Some(id) => error.with_request_id(self.scrubber.scrub(id)),
            None => error,
        }
    }

    /// Reads a report. `status` is absent inside a successful response.
    pub(super) fn report(&self, status: Option<u16>, body: &str) -> Failure {
        let json = if is_sparse_enough(body) {
            serde_json::from_str(body).unwrap_or(Value::Null)
        } else {
            Value::Null
        };
        let outer = json.get(0).unwrap_or(&json);
        let report = if outer["error"].is_object() {
            &outer["error"]
        } else {
            outer
        };
        let status = status.or_else(|| named_status(report));
        let words = words_of(report, body);
        let clues = clues_of(report, &words);

        let refused = self.refused_input(status, &clues);
        let kind = match refused {
            _ if POLICY_STOP.are_in(&clues) => ErrorKind::SafetyPolicy,
            Some(_) => ErrorKind::BadRequest,
            None if is_daily_quota(report) => ErrorKind::Quota,
            None => classify(status, &clues),
        };
        let is_bad_request = kind == ErrorKind::BadRequest;
        let mut message = self.shown(&words);
        if is_bad_request && NO_SUCH_MODEL.are_in(&clues) {
            message = format!("{message} ({})", self.no_such_model);
        }

        let mut error =
            self.with_request_id(Error::new(kind, message), outer["request_id"].as_str());
        if let Some(status) = status {
            error = error.with_status(status);
        }
        if let Some(input) = refused {
            error = error.with_refused_input(input);
        }
        if let Some(wait) = hints::wait_in_report(report, &clues) {
            error = error.with_retry_after(wait);
        }
        if status == Some(409) || BAD_GENERATION.are_in(&clues) {
            error = error.with_retryable(true);
        }
        let blamed = if is_bad_request {
            blamed_extras(&clues)
        } else {
            Extras::empty()
        };
        Failure { error, blamed }
    }

    /// Only what the request holds can have been refused.
    fn refused_input(&self, status: Option<u16>, clues: &str) -> Option<RefusedInput> {
        if POLICY_STOP.are_in(clues) {
            // A stop for what the agent did has no input that could be left out.
            return Some(RefusedInput::Prompt).filter(|_| PROMPT_AGAINST_POLICY.are_in(clues));
        }
        let may_be_refusal = match status {
            Some(400 | 403 | 404 | 415 | 422 | 451) | None => !THROTTLE.are_in(clues),
            // llama.cpp refuses an image with a 500.
            Some(500) => clues.contains("not supported"),
            Some(_) => false,
        };
        if !may_be_refusal || OVERFLOW.are_in(clues) || NO_SUCH_MODEL.are_in(clues) {
            return None;
        }
        let holds = |what: fn(&Message) -> bool| self.request.messages().iter().any(what);
        let is_about_media = MEDIA.are_in(clues) && !A_TOOL.are_in(clues) && status != Some(403);
        if REASONING.are_in(clues) && holds(Message::has_opaque) {
            Some(RefusedInput::Reasoning)
        } else if is_about_media && holds(Message::has_media) {
            Some(RefusedInput::Media)
        } else if FILTERED.are_in(clues) {
            Some(RefusedInput::Prompt)
        } else {
            None
        }
    }

    /// Hides the secrets in a server's words and only then shortens them, so none is cut in two.
    fn shown(&self, words: &str) -> String {
        let words = self.scrubber.scrub(words);
        if words.len() <= MAX_MESSAGE_BYTES {
            return words.into_owned();
        }
        format!(
            "{}…",
            &words[..words.floor_char_boundary(MAX_MESSAGE_BYTES)]
        )
    }
}

fn words_of(report: &Value, body: &str) -> String {
    let places = [
        report,
        &report["message"],
        &report["error"],
        &report["detail"],
    ];
    let words = places
        .into_iter()
        .filter_map(Value::as_str)
        .chain([body.trim()])
        .find(|words| !words.is_empty())
        .unwrap_or("the server gave no reason");
    match report["metadata"]["raw"].as_str() {
        Some(cause) => format!("{words}: {cause}"),
        None => words.to_owned(),
    }
}

/// What the tables of wordings are matched against.
fn clues_of(report: &Value, words: &str) -> String {
    let labels = ["type", "code", "status"].map(|key| report[key].as_str().unwrap_or_default());
    let detail = report["details"]["error_code"].as_str().unwrap_or_default();
    let clues = format!("{detail} {} {words}", labels.join(" "));
    clues[..clues.floor_char_boundary(MAX_MESSAGE_BYTES)].to_lowercase()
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

/// Gemini words all its limits alike, and names the one that was passed only in the details.
fn is_daily_quota(report: &Value) -> bool {
    let details = report["details"].as_array().into_iter().flatten();
    details
        .filter_map(|detail| detail["violations"].as_array())
        .flatten()
        .filter_map(|violation| violation["quotaId"].as_str())
        .any(|quota| quota.contains("PerDay"))
}

/// Providers disagree on statuses, so their words count too.
fn classify(status: Option<u16>, clues: &str) -> ErrorKind {
    let is_throttled_quota = THROTTLED_QUOTA.are_in(clues) && !clues.contains("free allocated");
    let is_another_limit = ANOTHER_LIMIT.are_in(clues);
    let is_maybe_overflow =
        MAYBE_OVERFLOW.are_in(clues) || (TOKENS.are_in(clues) && A_LIMIT.are_in(clues));
    match status {
        _ if is_throttled_quota => ErrorKind::RateLimit,
        _ if QUOTA.are_in(clues) => ErrorKind::Quota,
        Some(402) => ErrorKind::Quota,
        Some(401 | 403) => ErrorKind::Authentication,
        _ if LARGER_THAN_THE_RATE.are_in(clues) && is_another_limit => ErrorKind::BadRequest,
        _ if LARGER_THAN_THE_RATE.are_in(clues) => ErrorKind::ContextOverflow,
        Some(429) => ErrorKind::RateLimit,
        _ if BAD_KEY.are_in(clues) => ErrorKind::Authentication,
        Some(413) => ErrorKind::ContextOverflow,
        Some(..500) | None if THROTTLE.are_in(clues) => ErrorKind::RateLimit,
        _ if OVERFLOW.are_in(clues) => ErrorKind::ContextOverflow,
        Some(408) => ErrorKind::Timeout,
        Some(500..) => ErrorKind::Server,
        _ if is_maybe_overflow && !is_another_limit => ErrorKind::ContextOverflow,
        Some(_) => ErrorKind::BadRequest,
        None if INVALID.are_in(clues) => ErrorKind::BadRequest,
        None => ErrorKind::Server,
    }
}

fn blamed_extras(clues: &str) -> Extras {
    let extras = [
        (&NEEDS_RESPONSES, Extras::CHAT),
        (&NO_ENCRYPTED_REASONING, Extras::ENCRYPTED_REASONING),
        (&NO_EAGER_ARGUMENTS, Extras::EAGER_ARGUMENTS),
        (&NO_STRICT_TOOLS, Extras::STRICT_TOOLS),
        (&NO_OUTPUT_SCHEMA, Extras::OUTPUT_SCHEMA),
        (&NO_CONTAINER, Extras::CONTAINER),
    ];
    let blamed = extras.iter().filter(|(wordings, _)| wordings.are_in(clues));
    blamed.map(|(_, extra)| *extra).collect()
}
