//! The part of a request that is the same every time, and the joining of the rest to it.

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::Dialect;
use crate::{Error, Protocol};

const OWN_FIELDS: [&str; 5] = ["model", "messages", "input", "tools", "stream"];
/// Servers refuse these in a request without tools.
const TOOL_FIELDS: [&str; 2] = ["tool_choice", "parallel_tool_calls"];
/// These have no reasoning to include, and are not known to take being asked for it.
const PLAIN_MODELS: [&str; 3] = ["gpt-3", "gpt-4", "chatgpt-4"];

/// What every request says besides its messages and tools.
#[derive(Debug)]
pub struct Settings<'a> {
    /// The model's name.
    pub model: &'a str,
    /// Whether to ask for a stream.
    pub stream: bool,
    /// Whether a Chat stream must be asked to report usage.
    pub ask_for_usage: bool,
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
    /// Further fields. They replace others, except that null removes and objects are merged.
    pub extra: Map<String, Value>,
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

/// The encoded [`Settings`].
#[derive(Debug)]
pub struct Envelope {
    /// Everything up to the first message.
    head: String,
    tool_choice: String,
    parallel_tool_calls: String,
}

/// A request's bytes, which a later request with more messages can take over.
#[derive(Debug, Clone, Default)]
pub struct Body {
    pub(crate) bytes: Bytes,
    messages_end: usize,
}

impl Envelope {
    /// Encodes the settings, or says which one is wrong.
    pub fn new(dialect: Dialect, settings: Settings<'_>) -> Result<Self, Error> {
        if settings
            .temperature
            .is_some_and(|temperature| !temperature.is_finite())
        {
            return Err(Error::setup("the temperature must be a finite number"));
        }
        let mut fields = standard_fields(dialect, &settings);
        for (name, value) in settings.extra {
            if OWN_FIELDS.contains(&&*name) {
                return Err(Error::setup(format!(
                    "`{name}` cannot be set as an extra body field"
                )));
            }
            match (&mut fields[&name], value) {
                (Value::Object(standard), Value::Object(more)) => standard.extend(more),
                (field, value) => *field = value,
            }
        }

        let [tool_choice, parallel_tool_calls] =
            TOOL_FIELDS.map(|name| member(name, &fields[name].take()));
        let members = fields.as_object().into_iter().flatten();
        let members: String = members.map(|(name, value)| member(name, value)).collect();
        let list = if dialect.protocol == Protocol::Chat {
            "messages"
        } else {
            "input"
        };
        let head = format!(
            "{{\"model\":{}{members},\"{list}\":[",
            Value::from(settings.model)
        );
        Ok(Self {
            head,
            tool_choice,
            parallel_tool_calls,
        })
    }

    /// A body with the messages of `earlier` and then these, from what a [`Dialect`] encoded. Unless
    /// `earlier` is still shared, its messages are not even copied.
    pub fn body(
        &self,
        earlier: Body,
        messages: &[&[u8]],
        tools: &[&[u8]],
        with_tool_choice: bool,
    ) -> Body {
        let fixed = self.head.len() + self.tool_choice.len() + self.parallel_tool_calls.len();
        let listed: usize = messages
            .iter()
            .chain(tools)
            .map(|bytes| bytes.len() + 1)
            .sum();
        let mut body = Vec::from(earlier.bytes);
        body.truncate(earlier.messages_end);
        body.reserve(fixed + listed + br#"],"tools":[]}"#.len());
        if body.is_empty() {
            body.extend_from_slice(self.head.as_bytes());
        }
        extend_list(&mut body, messages);
        let messages_end = body.len();
        body.push(b']');
        if !tools.is_empty() {
            body.extend_from_slice(br#","tools":["#);
            extend_list(&mut body, tools);
            body.push(b']');
            body.extend_from_slice(self.parallel_tool_calls.as_bytes());
            if with_tool_choice {
                body.extend_from_slice(self.tool_choice.as_bytes());
            }
        }
        body.push(b'}');
        Body {
            bytes: body.into(),
            messages_end,
        }
    }
}

/// An object in which null stands for a field that is not sent.
fn standard_fields(dialect: Dialect, settings: &Settings<'_>) -> Value {
    let mut fields = json!({"stream": settings.stream, "temperature": settings.temperature});
    match dialect.protocol {
        Protocol::Chat => {
            let limit = if settings.max_completion_tokens {
                "max_completion_tokens"
            } else {
                "max_tokens"
            };
            fields[limit] = settings.max_tokens.into();
            fields["reasoning_effort"] = settings.reasoning_effort.into();
            if settings.stream && settings.ask_for_usage {
                fields["stream_options"] = json!({"include_usage": true});
            }
        }
        Protocol::Responses => {
            fields["store"] = false.into();
            fields["max_output_tokens"] = settings.max_tokens.into();
            fields["reasoning"] = settings
                .reasoning_effort
                .map(|e| json!({"effort": e}))
                .into();
            let cannot_reason = PLAIN_MODELS
                .iter()
                .any(|name| settings.model.starts_with(name));
            if dialect.send_reasoning && !cannot_reason {
                fields["include"] = json!(["reasoning.encrypted_content"]);
            }
        }
    }
    fields["tool_choice"] = match (settings.tool_choice, dialect.protocol) {
        (None, _) => Value::Null,
        (Some(ToolChoice::Auto), _) => "auto".into(),
        (Some(ToolChoice::None), _) => "none".into(),
        (Some(ToolChoice::Required), _) => "required".into(),
        (Some(ToolChoice::Named(name)), Protocol::Chat) => {
            json!({"type": "function", "function": {"name": name}})
        }
        (Some(ToolChoice::Named(name)), Protocol::Responses) => {
            json!({"type": "function", "name": name})
        }
    };
    fields
}

fn member(name: &str, value: &Value) -> String {
    if value.is_null() {
        String::new()
    } else {
        format!(",{}:{value}", Value::from(name))
    }
}

fn extend_list(body: &mut Vec<u8>, values: &[&[u8]]) {
    for value in values {
        if !body.ends_with(b"[") {
            body.push(b',');
        }
        body.extend_from_slice(value);
    }
}
