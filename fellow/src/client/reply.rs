//! What a client answers.

use serde::{Deserialize, Serialize};

use super::{Usage, price::is_amount, split_thought};
use crate::{
    error::RefusedInput,
    message::{Call, Message},
};

/// A model's whole answer to one request.
///
/// ```
/// use fellow::{Call, Message, Reply, Usage};
///
/// let call = Call::new("call_1", "look_up", r#"{"order": 7}"#);
/// let reply = Reply::new(Message::assistant("Let me look.").with_call(call))
///     .with_usage(Usage::new(120, 15));
/// assert_eq!(reply.message().calls()[0].name(), "look_up");
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    message: Message,
    #[serde(default)]
    finish: Finish,
    #[serde(default)]
    usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    finish_reason: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    model: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refused_input: Option<RefusedInput>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    last_call_is_cut: bool,
    /// Whether it was asked to give a typed output as its text, and not as a call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_under_schema: bool,
    /// Whether a hook chose the client that gave it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_from_chosen_client: bool,
    /// How many milliseconds its request took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) took_ms: Option<u32>,
    #[serde(skip)]
    response_id: Option<Box<str>>,
    #[serde(skip)]
    response_model: Option<Box<str>>,
}

/// Why the model stopped writing.
///
/// Gateways pass on the reasons of the provider behind them, so a reason means the same in every
/// protocol. A run finishes only on one that is known to mean success.
///
/// | The provider's reason is, for example | The agent |
/// | --- | --- |
/// | `stop`, `end_turn` or `eos` | runs the calls, or finishes |
/// | `length`, `max_tokens`, `model_context_window_exceeded`, or an unknown one | takes the reply as cut off, and runs none of its calls |
/// | `content_filter`, `refusal`, `SAFETY`, `RECITATION` or `ESCALATION` | stops as `Refused` |
/// | `MALFORMED_FUNCTION_CALL`, or `tool_calls` with no call | asks the model again |
/// | `pause_turn`, or `CONTINUATION` with a token | sends the conversation again, so that the provider goes on |
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had said all it wanted to, with or without calls.
    #[default]
    Complete,
    /// It reached the token limit.
    Length,
    /// The provider's filter stopped it.
    ContentFilter,
    /// It declined to answer. The text says why.
    Refusal,
    /// It set out to call a command, but the call was malformed or is missing. The agent runs none
    /// of the reply's calls, and asks again.
    BadCall,
    /// The provider paused a long turn of its own tools. The agent sends the conversation again,
    /// with this reply as its last message.
    Paused,
    /// The conversation and the reply together filled the model's window.
    WindowFull,
    /// The provider gave a reason that is not known to mean success: see [`Reply::finish_reason`].
    Unknown,
}

impl Reply {
    /// A complete reply. `message` comes from [`Message::assistant`].
    pub fn new(message: Message) -> Self {
        Self {
            message,
            finish: Finish::Complete,
            usage: Usage::default(),
            finish_reason: None,
            model: None,
            cost: None,
            refused_input: None,
            last_call_is_cut: false,
            is_under_schema: false,
            is_from_chosen_client: false,
            took_ms: None,
            response_id: None,
            response_model: None,
        }
    }

    /// Sets why the model stopped.
    #[must_use]
    pub fn with_finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// Sets the tokens that this request used.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Sets the provider's own word for why the model stopped.
    #[must_use]
    pub fn with_finish_reason(mut self, reason: impl Into<String>) -> Self {
        self.finish_reason = Some(reason.into().into());
        self
    }

    /// Names the model that answered, as its [`Price`](crate::Price) is looked up. Without this,
    /// the agent takes [`Client::model`](crate::Client::model).
    #[must_use]
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into().into());
        self
    }

    /// Sets the id that the provider gave its response.
    #[must_use]
    pub fn with_response_id(mut self, id: impl Into<String>) -> Self {
        self.response_id = Some(id.into().into());
        self
    }

    /// Sets the provider's own name for the model that answered.
    #[must_use]
    pub fn with_response_model(mut self, model: impl Into<String>) -> Self {
        self.response_model = Some(model.into().into());
        self
    }

    /// Sets the cost in dollars that the provider reported, which wins over any
    /// [`Price`](crate::Price). One that is negative or not a finite number is ignored.
    #[must_use]
    pub fn with_cost(mut self, dollars: f64) -> Self {
        if is_amount(dollars) {
            self.cost = Some(dollars);
        }
        self
    }

    /// Says that the provider refused a part of the request in its reply, and not with an error.
    #[must_use]
    pub fn with_refused_input(mut self, input: RefusedInput) -> Self {
        self.refused_input = Some(input);
        self
    }

    /// Says that the token limit cut the last call, even if its arguments look whole.
    #[cfg_attr(not(feature = "anthropic"), allow(dead_code))]
    pub(crate) fn with_last_call_cut(mut self) -> Self {
        self.last_call_is_cut = true;
        self
    }

    /// The model's text and calls.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Why the model stopped.
    pub fn finish(&self) -> Finish {
        self.finish
    }

    /// The tokens that this request used.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The provider's own word for why the model stopped. Fellow's clients leave it out when the
    /// reply is complete.
    pub fn finish_reason(&self) -> Option<&str> {
        self.finish_reason.as_deref()
    }

    /// The model that answered, by the name that its client was given.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The id that the provider gave its response. It is for traces, and is not stored.
    pub fn response_id(&self) -> Option<&str> {
        self.response_id.as_deref()
    }

    /// The provider's own name for the model that answered, which may have a date that
    /// [`model`](Self::model) lacks. It is for traces, and is not stored.
    pub fn response_model(&self) -> Option<&str> {
        self.response_model.as_deref()
    }

    /// The cost in dollars, if the provider reported one.
    pub fn cost(&self) -> Option<f64> {
        self.cost
    }

    /// The part of the request that the provider refused, which the agent leaves out from now on.
    pub fn refused_input(&self) -> Option<RefusedInput> {
        self.refused_input
    }

    /// Whether the token limit took arguments of this call, in a way that their JSON does not show.
    pub(crate) fn lost_arguments_of(&self, index: usize) -> bool {
        let is_blank = |call: &Call| call.raw_arguments().trim().is_empty();
        let calls = self.message.calls();
        let is_cut_short = matches!(self.finish, Finish::Length | Finish::WindowFull);
        let is_last = index + 1 == calls.len();
        is_cut_short && is_last && (self.last_call_is_cut || is_blank(&calls[index]))
    }

    /// The reply without a `<think>` block at the start of its text.
    pub(crate) fn without_thought(self) -> Self {
        let Some(answer) = split_thought(&self.message.text()).map(|(_, answer)| answer.to_owned())
        else {
            return self;
        };
        self.map_message(|message| message.with_text(answer))
    }

    /// The reply without what is not stored, so that it equals the one that is read back.
    pub(crate) fn for_the_journal(self) -> Self {
        Self {
            response_id: None,
            response_model: None,
            ..self
        }
    }

    pub(crate) fn map_message(self, change: impl FnOnce(Message) -> Message) -> Self {
        Self {
            message: change(self.message),
            ..self
        }
    }
}
