//! The JSON of Chat Completions, with the fields that other servers add to it.
#![allow(missing_docs, reason = "the fields are the protocol's own")]

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

use crate::{Content, Counts, Text};

/// A whole response, or one event of a stream.
#[derive(Deserialize)]
pub struct Chunk<'a> {
    #[serde(borrow)]
    pub choices: Option<Vec<Choice<'a>>>,
    pub id: Option<&'a RawValue>,
    pub model: Option<&'a RawValue>,
    pub usage: Option<Box<Counts>>,
    pub cost: Option<Box<Value>>,
    pub x_groq: Option<Box<Groq>>,
    pub error: Option<&'a RawValue>,
    pub message: Option<&'a RawValue>,
    pub detail: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Groq {
    pub usage: Option<Counts>,
}

#[derive(Deserialize)]
pub struct Choice<'a> {
    pub index: Option<u64>,
    pub delta: Option<Box<Said<'a>>>,
    pub message: Option<Box<Said<'a>>>,
    pub finish_reason: Option<Text<'a>>,
    pub native_finish_reason: Option<Text<'a>>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Said<'a> {
    #[serde(borrow)]
    pub content: Option<Content<'a>>,
    pub refusal: Option<Text<'a>>,
    pub tool_calls: Option<Vec<ToolCall<'a>>>,
    pub function_call: Option<Function<'a>>,
    pub reasoning_content: Option<Text<'a>>,
    pub reasoning: Option<Text<'a>>,
    pub reasoning_details: Option<Vec<Map<String, Value>>>,
    pub extra_content: Option<Box<Value>>,
}

#[derive(Deserialize)]
pub struct ToolCall<'a> {
    pub index: Option<i64>,
    #[serde(borrow)]
    pub id: Option<Text<'a>>,
    pub function: Option<Function<'a>>,
    pub extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
pub struct Function<'a> {
    #[serde(borrow)]
    pub name: Option<Text<'a>>,
    pub arguments: Option<&'a RawValue>,
}

/// The model's own message, as it is sent back.
#[derive(Serialize)]
#[serde(tag = "role", rename = "assistant")]
pub struct Assistant<'a> {
    pub content: Option<SentContent<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_details: Option<&'a Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<SentCall<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub struct SentCall<'a> {
    pub id: Cow<'a, str>,
    pub function: SentFunction<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
pub struct SentFunction<'a> {
    pub name: Cow<'a, str>,
    pub arguments: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum SentContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
pub struct StreamOptions {
    pub include_usage: bool,
}
