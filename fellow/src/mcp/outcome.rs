//! Lets a Fellow server tell a Fellow client that a failed call may have taken effect. MCP itself
//! has only `isError`, which reads as though nothing had happened.

use rmcp::model::CallToolResult;
use serde_json::Value;

const UNKNOWN: &str = "fellow/outcomeUnknown";

pub(super) fn mark_unknown(result: &mut CallToolResult) {
    let meta = result.meta.get_or_insert_default();
    meta.insert(UNKNOWN.to_owned(), Value::Bool(true));
}

pub(super) fn is_unknown(result: &CallToolResult) -> bool {
    let mark = result.meta.as_ref().and_then(|meta| meta.get(UNKNOWN));
    mark == Some(&Value::Bool(true))
}
