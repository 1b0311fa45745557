//! The fields of a request besides its model, messages and tools.

use serde_json::{Value, json};

use crate::protocol::Protocol;

/// What a request says besides its model, messages and tools.
#[derive(Debug)]
pub struct Settings<'a> {
    /// Whether to ask for a stream.
    pub stream: bool,
    /// Whether a Chat stream must be asked to report usage.
    pub ask_for_usage: bool,
    /// Whether Responses is asked for its reasoning in a form that can be sent back.
    pub ask_for_encrypted_reasoning: bool,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The token limit.
    pub max_tokens: Option<u32>,
    /// Whether Chat names the token limit `max_completion_tokens`, and not `max_tokens`.
    pub max_completion_tokens: bool,
    /// The reasoning effort.
    pub reasoning_effort: Option<&'a str>,
    /// The tool choice.
    pub tool_choice: Option<ToolChoice<'a>>,
}

/// Whether the model must call a tool.
#[derive(Debug, Clone, Copy)]
pub enum ToolChoice<'a> {
    /// It decides.
    Auto,
    /// It must not.
    None,
    /// It must call one.
    Required,
    /// It must call this one.
    Named(&'a str),
}

impl Settings<'_> {
    /// The fields that are sent, as an object.
    pub fn fields(&self, protocol: Protocol) -> Value {
        let mut fields = json!({"stream": self.stream});
        if let Some(temperature) = self.temperature {
            fields["temperature"] = temperature.into();
        }
        if let Some(tokens) = self.max_tokens {
            let name = match protocol {
                Protocol::Chat if self.max_completion_tokens => "max_completion_tokens",
                Protocol::Chat => "max_tokens",
                Protocol::Responses => "max_output_tokens",
            };
            fields[name] = tokens.into();
        }
        match protocol {
            Protocol::Chat => {
                if let Some(effort) = self.reasoning_effort {
                    fields["reasoning_effort"] = effort.into();
                }
                if self.stream && self.ask_for_usage {
                    fields["stream_options"] = json!({"include_usage": true});
                }
            }
            Protocol::Responses => {
                fields["store"] = false.into();
                if let Some(effort) = self.reasoning_effort {
                    fields["reasoning"] = json!({"effort": effort});
                }
                if self.ask_for_encrypted_reasoning {
                    fields["include"] = json!(["reasoning.encrypted_content"]);
                }
            }
        }
        if let Some(choice) = self.tool_choice {
            fields["tool_choice"] = choice.encode(protocol);
        }
        fields
    }
}

impl ToolChoice<'_> {
    fn encode(self, protocol: Protocol) -> Value {
        match (self, protocol) {
            (Self::Auto, _) => "auto".into(),
            (Self::None, _) => "none".into(),
            (Self::Required, _) => "required".into(),
            (Self::Named(name), Protocol::Chat) => {
                json!({"type": "function", "function": {"name": name}})
            }
            (Self::Named(name), Protocol::Responses) => json!({"type": "function", "name": name}),
        }
    }
}
