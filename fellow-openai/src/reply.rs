//! What a server answered, in the same form for both protocols.

use serde_json::Value;

/// A piece of a reply that is still arriving.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delta<'a> {
    /// More of the answer.
    Text(&'a str),
    /// More of the model's reasoning.
    Reasoning(&'a str),
}

/// A whole reply.
#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    /// The answer or the refusal, without reasoning.
    pub text: String,
    /// The calls, in the model's order.
    pub calls: Vec<ReplyCall>,
    /// What the server wants back, as [`Message::opaque`](crate::Message::opaque).
    pub opaque: Option<Value>,
    /// Why the model stopped.
    pub finish: Finish,
    /// The last token counts that were reported.
    pub usage: Usage,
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

/// Why the model stopped. When a server gives several reasons, the greatest counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finish {
    /// It had said all it wanted to.
    #[default]
    Complete,
    /// It declined to answer.
    Refusal,
    /// It reached the token limit.
    Length,
    /// The provider's filter stopped it.
    ContentFilter,
}

/// Token counts. What was not reported is zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// Tokens read.
    pub input: u64,
    /// Tokens written.
    pub output: u64,
    /// Tokens read from the prompt cache.
    pub cached: u64,
    /// Tokens spent on reasoning.
    pub reasoning: u64,
}
