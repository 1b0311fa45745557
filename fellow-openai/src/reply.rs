//! What a server answered, in the same form for both protocols.

use serde_json::Value;

/// Who hears of a reply while it arrives.
pub type Listener<'a> = dyn Fn(Delta<'_>) + 'a;

/// A piece of a reply that is still arriving. Its text may be empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delta<'a> {
    /// More of the answer.
    Text(&'a str),
    /// More of the model's reasoning.
    Reasoning(&'a str),
    /// More of a call's arguments.
    Arguments {
        /// Which call of the reply this is.
        index: usize,
        /// The call's id.
        id: &'a str,
        /// The tool's name so far.
        name: &'a str,
        /// The next piece.
        text: &'a str,
    },
    /// The token counts so far.
    Usage(Usage),
    /// The model wrote something that is not shown.
    Progress,
}

/// A whole reply.
#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    /// The answer or the refusal, without reasoning.
    pub text: String,
    /// Whether the text came as a refusal.
    pub is_refusal: bool,
    /// The calls, in the model's order.
    pub calls: Vec<ReplyCall>,
    /// What the server wants back, as [`Message::opaque`](crate::Message::opaque).
    pub opaque: Option<Value>,
    /// Each reason that the server gave for the end of the reply.
    pub finish_reasons: Vec<String>,
    /// The reason that a router passed on from the provider behind it.
    pub upstream_finish_reason: String,
    /// The last token counts that were reported.
    pub usage: Usage,
    /// The cost in dollars, if one was reported.
    pub cost: Option<f64>,
}

/// A call exactly as it came. Any field may be empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ReplyCall {
    /// The id that its result must carry.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments, which need not be JSON.
    pub arguments: String,
}

/// Token counts. What was not reported is zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input: u64,
    /// Tokens written, reasoning included.
    pub output: u64,
    /// Tokens read from the prompt cache.
    pub cached: u64,
    /// Tokens written to the prompt cache.
    pub cache_writes: u64,
    /// Tokens spent on reasoning.
    pub reasoning: u64,
}

/// Why a successful response gave no reply.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// It holds this report of an error.
    Reported(String),
    /// It could not be read, for this reason.
    Unreadable(String),
    /// It ended before it was complete.
    EndedEarly,
}

impl ReplyCall {
    pub(crate) fn delta<'a>(&'a self, index: usize, text: &'a str) -> Delta<'a> {
        Delta::Arguments {
            index,
            id: &self.id,
            name: &self.name,
            text,
        }
    }
}
