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
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_summaries: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_mode: Option<OutputMode>,
}

/// How hard a reasoning model thinks. A model that lacks a level gets the nearest that it has.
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

/// How a model gives a run's [typed output](crate::Run::output). The value is checked in the same
/// way in both.
///
/// Where none is set, the client chooses: see
/// [`Client::takes_output_schema`](crate::Client::takes_output_schema).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OutputMode {
    /// As the text of its reply, which the provider holds to the schema. Most local servers then
    /// let the model call no command.
    Schema,
    /// By calling one more command, `final_answer`. This works with every model that takes tools.
    Call,
}

impl ToolChoice {
    #[cfg_attr(not(feature = "transport"), allow(dead_code))]
    pub(crate) fn forces_a_call(&self) -> bool {
        matches!(self, Self::Required | Self::Command(_))
    }
}

impl ModelSettings {
    /// Settings with nothing set.
    pub const fn new() -> Self {
        Self {
            temperature: None,
            max_reply_tokens: None,
            reasoning_effort: None,
            tool_choice: None,
            reasoning_summaries: None,
            output_mode: None,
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

    /// Sets whether a model that hides its reasoning is asked to stream a summary of it.
    #[must_use]
    pub fn with_reasoning_summaries(mut self, are_wanted: bool) -> Self {
        self.reasoning_summaries = Some(are_wanted);
        self
    }

    /// Sets how the model gives a run's typed output.
    #[must_use]
    pub fn with_output_mode(mut self, mode: OutputMode) -> Self {
        self.output_mode = Some(mode);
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
            reasoning_summaries: self.reasoning_summaries.or(defaults.reasoning_summaries),
            output_mode: self.output_mode.or(defaults.output_mode),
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

    /// Whether the model is asked for a summary of its reasoning.
    pub fn reasoning_summaries(&self) -> Option<bool> {
        self.reasoning_summaries
    }

    /// How the model gives a run's typed output.
    pub fn output_mode(&self) -> Option<OutputMode> {
        self.output_mode
    }
}
