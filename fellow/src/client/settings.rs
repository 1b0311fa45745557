//! How a model is asked to answer.

use serde::{Deserialize, Serialize};

/// Settings for a model's replies. What is not set here is left to the client's builder, and then
/// to the provider.
///
/// ```
/// use fellow::{ModelSettings, ReasoningEffort};
///
/// let usual = ModelSettings::new().with_temperature(0.7).with_max_reply_tokens(1000);
/// let careful = ModelSettings::new().with_temperature(0.0).with_reasoning_effort(ReasoningEffort::High);
///
/// let both = careful.or(&usual);
/// assert_eq!(both.temperature(), Some(0.0));
/// assert_eq!(both.max_reply_tokens(), Some(1000));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_reply_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<ReasoningEffort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<ToolChoice>,
}

/// How hard a reasoning model thinks. Each model takes only some of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReasoningEffort {
    /// No reasoning.
    None,
    /// Hardly any.
    Minimal,
    /// A little.
    Low,
    /// A moderate amount.
    Medium,
    /// Much.
    High,
    /// More than `High`.
    XHigh,
    /// As much as the model can.
    Max,
}

/// Whether the model must call a command.
///
/// A call is forced only in answer to a prompt. After a result the model is free, so that the run
/// can end.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    Auto,
    /// It must not call any.
    None,
    /// It must call at least one.
    Required,
    /// It must call the command of this name. A request that offers only other commands fails.
    Command(String),
}

impl ModelSettings {
    /// Settings with nothing set.
    pub const fn new() -> Self {
        Self {
            temperature: None,
            max_reply_tokens: None,
            reasoning_effort: None,
            tool_choice: None,
        }
    }

    /// Sets the sampling temperature.
    #[must_use]
    pub fn with_temperature(mut self, temperature: f64) -> Self {
        self.temperature = Some(temperature);
        self
    }

    /// Limits the tokens of one reply, reasoning included.
    #[must_use]
    pub fn with_max_reply_tokens(mut self, tokens: u32) -> Self {
        self.max_reply_tokens = Some(tokens);
        self
    }

    /// Sets how hard a reasoning model thinks.
    #[must_use]
    pub fn with_reasoning_effort(mut self, effort: ReasoningEffort) -> Self {
        self.reasoning_effort = Some(effort);
        self
    }

    /// Sets whether the model must call a command.
    #[must_use]
    pub fn with_tool_choice(mut self, choice: ToolChoice) -> Self {
        self.tool_choice = Some(choice);
        self
    }

    /// These settings, with those of `defaults` wherever these have none.
    #[must_use]
    pub fn or(&self, defaults: &Self) -> Self {
        Self {
            temperature: self.temperature.or(defaults.temperature),
            max_reply_tokens: self.max_reply_tokens.or(defaults.max_reply_tokens),
            reasoning_effort: self.reasoning_effort.or(defaults.reasoning_effort),
            tool_choice: self.tool_choice().or(defaults.tool_choice()).cloned(),
        }
    }

    /// Whether nothing is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::new()
    }

    /// The sampling temperature.
    pub fn temperature(&self) -> Option<f64> {
        self.temperature
    }

    /// The most tokens that one reply may have, reasoning included.
    pub fn max_reply_tokens(&self) -> Option<u32> {
        self.max_reply_tokens
    }

    /// How hard a reasoning model thinks.
    pub fn reasoning_effort(&self) -> Option<ReasoningEffort> {
        self.reasoning_effort
    }

    /// Whether the model must call a command.
    pub fn tool_choice(&self) -> Option<&ToolChoice> {
        self.tool_choice.as_ref()
    }
}
