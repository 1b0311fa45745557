//! Mends a server's message before rmcp parses it.
//!
//! rmcp reads a message whole or not at all, and waits for ever for an answer that it has skipped.
//! Here one bad part costs only that part, and an answer that is beyond mending becomes an error.

use std::{borrow::Cow, sync::LazyLock};

use indexmap::IndexMap;
use regex_lite::Regex;
use rmcp::model::{ContentBlock, ErrorCode, ListToolsResult, ServerJsonRpcMessage, Tool};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use crate::{
    message::arguments::is_sparse_enough,
    text::{excerpt, head_and_tail},
};

/// The code of the error that stands in for an answer which cannot be read.
pub(super) const UNREADABLE: ErrorCode = ErrorCode(i32::MIN);

const FLAWED: &str = "fellow/flawedTools";
const MAX_QUOTED: usize = 200;

type Members = IndexMap<String, Box<RawValue>>;

/// The message as rmcp can read it. It is empty if it is unreadable and answers no known request.
pub(super) fn mend(text: &str) -> Cow<'_, str> {
    let mended = mended(text).or_else(|| Some(unreadable(&answered_id(text)?).to_string()));
    mended.unwrap_or_default().into()
}

/// `None` if it is beyond mending.
pub(super) fn mended(text: &str) -> Option<String> {
    let text = without_lone_surrogates(text);
    let mut message: Members = serde_json::from_str(&text).ok()?;
    if let Some(result) = message.get_mut("result")
        && let Ok(mut members) = serde_json::from_str::<Members>(result.get())
    {
        keep_readable_tools(&mut members);
        keep_readable_content(&mut members);
        *result = to_raw_value(&members).ok()?;
    }
    let mended = serde_json::to_string(&message).ok()?;
    read::<ServerJsonRpcMessage>(&mended).ok()?;
    Some(mended)
}

pub(super) fn unreadable(id: &Value) -> Value {
    let error = json!({"code": UNREADABLE.0, "message": "its answer cannot be read"});
    json!({"jsonrpc": "2.0", "id": id, "error": error})
}

/// The id of an answer that need not be JSON, if it stands first or last. Ours are numbers.
fn answered_id(text: &str) -> Option<Value> {
    static ID: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let version = r#""jsonrpc"\s*:\s*"2\.0""#;
        let id = r#""id"\s*:\s*(\d+)"#;
        let outcome = r#""(?:result|error)""#;
        let open = format!(r"(?s)^\{{\s*(?:{version}\s*,\s*)?");
        let first = format!(r"{id}\s*,\s*(?:{version}\s*,\s*)?{outcome}");
        let last = format!(r"{outcome}.*{id}\s*(?:,\s*{version}\s*)?\}}$");
        Regex::new(&format!("{open}(?:{first}|{last})")).ok()
    });
    const END_LENGTH: usize = 200;
    let ends = head_and_tail(text, 2 * END_LENGTH);
    let found = ID.as_ref()?.captures(&ends)?;
    let id: u64 = found.get(1).or(found.get(2))?.as_str().parse().ok()?;
    Some(id.into())
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    if !is_sparse_enough(json) {
        return Err("it holds too many values".to_owned());
    }
    serde_json::from_str(json).map_err(|error| error.to_string())
}

/// The items of an array, unless there are more than could be kept.
fn items(array: &RawValue) -> Option<Vec<&RawValue>> {
    const MAX_ITEMS: usize = 100_000;
    let items: Vec<&RawValue> = serde_json::from_str(array.get()).ok()?;
    if items.len() > MAX_ITEMS {
        return None;
    }
    Some(items)
}

/// A tool that may be missing from the page that rmcp hands on, and why it would be.
#[derive(Serialize, Deserialize)]
pub(super) struct FlawedTool {
    pub(super) name: String,
    pub(super) flaw: String,
}

/// The flawed tools travel through rmcp in the page's `_meta`, of which nothing else is read.
pub(super) fn take_flawed_tools(page: &mut ListToolsResult) -> Vec<FlawedTool> {
    let flawed = page.meta.as_mut().and_then(|meta| meta.remove(FLAWED));
    serde_json::from_value(flawed.unwrap_or_default()).unwrap_or_default()
}

fn keep_readable_tools(result: &mut Members) -> Option<()> {
    #[derive(Default, Deserialize)]
    struct Remains {
        name: String,
    }
    let listed = result.get_mut("tools")?;
    let mut tools = items(listed)?;
    let mut flawed = Vec::new();
    tools.retain(|tool| {
        let fault = read::<Tool>(tool.get()).err();
        let flaw = match &fault {
            Some(fault) => format!("its entry is malformed: {}", excerpt(fault, MAX_QUOTED)),
            // rmcp drops a tool that would send a bad header, and does not say so to its caller.
            None if tool.get().contains("x-mcp-header") => {
                "an `x-mcp-header` in its schema is not valid".to_owned()
            }
            None => return true,
        };
        let Remains { name } = serde_json::from_str(tool.get()).unwrap_or_default();
        flawed.push(FlawedTool { name, flaw });
        fault.is_none()
    });
    *listed = to_raw_value(&tools).ok()?;
    let meta = to_raw_value(&json!({ FLAWED: flawed })).ok()?;
    result.insert("_meta".to_owned(), meta);
    Some(())
}

fn keep_readable_content(result: &mut Members) -> Option<()> {
    let mut blocks = match result.get("content") {
        Some(content) if content.get() != "null" => {
            let blocks = items(content)?.into_iter().map(readable_block);
            blocks.collect::<Option<Vec<_>>>()?
        }
        _ => Vec::new(),
    };
    // As text it takes little memory, and has no depth or number that a parser could refuse.
    if let Some(structured) = result.get("structuredContent")
        && read::<Value>(structured.get()).is_err()
    {
        blocks.push(text_block(structured.get())?);
        result.shift_remove("structuredContent");
    }
    if !blocks.is_empty() {
        result.insert("content".to_owned(), to_raw_value(&blocks).ok()?);
    }
    Some(())
}

fn readable_block(block: &RawValue) -> Option<Box<RawValue>> {
    #[derive(Default, Deserialize)]
    struct Remains {
        r#type: Option<String>,
        text: Option<String>,
    }
    if read::<ContentBlock>(block.get()).is_ok() {
        return Some(block.to_owned());
    }
    let remains: Remains = serde_json::from_str(block.get()).unwrap_or_default();
    let kind = excerpt(remains.r#type.as_deref().unwrap_or("unknown"), 40);
    let note = || format!("[{kind} content that cannot be shown]");
    text_block(&remains.text.unwrap_or_else(note))
}

fn text_block(text: &str) -> Option<Box<RawValue>> {
    to_raw_value(&ContentBlock::text(text)).ok()
}

/// JavaScript and Python write half of a surrogate pair when a text is cut between the two.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE_LENGTH: usize = r"\u0000".len();
    let unit_at = |at: usize| {
        let digits = json.get(at..at + ESCAPE_LENGTH)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut mended = Cow::Borrowed(json);
    let mut next = 0;
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit_at(at), unit_at(at + ESCAPE_LENGTH)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => next = at + 2 * ESCAPE_LENGTH,
            (Some(0xD800..=0xDFFF), _) => {
                let escape = at..at + ESCAPE_LENGTH;
                mended.to_mut().replace_range(escape, r"\ufffd");
            }
            _ => {}
        }
    }
    mended
}
