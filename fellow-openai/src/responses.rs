//! The JSON of Responses.
#![allow(missing_docs, reason = "the fields are the protocol's own")]

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Content, Counts, Text, text};

/// The items of the server's own tools, which go back as they came and need no result.
pub const SERVER_ITEMS: [&str; 6] = [
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "mcp_list_tools",
];

#[derive(Deserialize)]
pub struct Event<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Option<Text<'a>>,
    pub delta: Option<Content<'a>>,
    pub output_index: Option<u64>,
    pub item: Option<&'a RawValue>,
    pub response: Option<Box<Response<'a>>>,
    pub error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
pub struct Response<'a> {
    #[serde(borrow)]
    pub status: Option<Text<'a>>,
    pub id: Option<&'a RawValue>,
    pub model: Option<&'a RawValue>,
    pub output: Option<Vec<&'a RawValue>>,
    pub incomplete_details: Option<Incomplete<'a>>,
    pub usage: Option<Counts>,
    pub error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Incomplete<'a> {
    #[serde(borrow)]
    pub reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
pub struct Item<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Option<Text<'a>>,
    pub id: Option<Text<'a>>,
    pub phase: Option<Text<'a>>,
    pub content: Option<Content<'a>>,
    pub summary: Option<Content<'a>>,
    pub call_id: Option<Text<'a>>,
    pub name: Option<Text<'a>>,
    pub arguments: Option<&'a RawValue>,
}

impl Response<'_> {
    /// The reason of an incomplete response, else any status but `completed`.
    pub fn finish_reason(&self) -> Option<&str> {
        let details = self.incomplete_details.as_ref();
        let reason = details.map_or("", |details| text(&details.reason));
        match (text(&self.status), reason) {
            ("" | "completed", "") => None,
            ("" | "completed" | "incomplete", reason) if !reason.is_empty() => Some(reason),
            (status, _) => Some(status),
        }
    }
}
