//! Turns a command's result into a tool's.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::model::{CallToolResult, ContentBlock, Resource, ResourceContents};
use serde_json::{Map, Value, json};

use crate::{
    mcp::outcome,
    message::{Document, Image},
    output::{CommandError, CommandOutput, IntoOutput},
    schema::walk::subschemas,
};

const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// `schema` is the output schema of the command.
pub(super) fn result(output: &CommandOutput, schema: Option<&Value>) -> CallToolResult {
    let mut content = vec![ContentBlock::text(output.text())];
    content.extend(output.images().iter().map(image));
    content.extend(output.documents().iter().zip(1..).map(embedded));
    if output.is_error() {
        let mut result = CallToolResult::error(content);
        if output.is_outcome_unknown() {
            outcome::mark_unknown(&mut result);
        }
        return result;
    }
    let mut result = CallToolResult::success(content);
    result.structured_content = match schema {
        Some(schema) => announced_value(output, schema),
        None => structured(output),
    };
    result
}

/// The result of a call that was cut off.
pub(super) fn lost(why: &str) -> CommandOutput {
    let lost = CommandError::outcome_unknown(format!("{why}: the call's outcome is unknown"));
    Err::<(), _>(lost).into_output()
}

fn image(image: &Image) -> ContentBlock {
    match image.base64() {
        Some((media_type, data)) => ContentBlock::image(data, media_type),
        None => ContentBlock::resource_link(Resource::new(image.url(), "image")),
    }
}

/// A resource needs a URI. This one only carries the document's name, and cannot be fetched.
fn embedded((document, number): (&Document, usize)) -> ContentBlock {
    let name = utf8_percent_encode(document.name().unwrap_or_default(), ESCAPED_IN_URI);
    let uri = format!("attachment:///{number}/{name}");
    let contents = match document.text() {
        Some(text) => ResourceContents::text(text, uri),
        None => ResourceContents::blob(document.base64(), uri),
    };
    ContentBlock::resource(contents.with_mime_type(document.media_type()))
}

/// It is read from the text, so that it is as redacted and as cut as that. Older revisions take
/// only an object, so another value is put under `result`, as the Python SDK does.
fn structured(output: &CommandOutput) -> Option<Value> {
    if !output.is_json() {
        return None;
    }
    Some(match serde_json::from_str(output.text()).ok()? {
        object @ Value::Object(_) => object,
        other => json!({ "result": other }),
    })
}

/// A client takes it for an error if this is missing, so it is never cut. A note for the model may
/// follow it in the text.
fn announced_value(output: &CommandOutput, schema: &Value) -> Option<Value> {
    let text = output
        .uncut
        .as_deref()
        .map_or(output.text(), String::as_str);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let value = values.next()?.ok()?;
    if schema["type"] == "object" {
        return Some(value);
    }
    Some(json!({ "result": value }))
}

/// The schema of what [`result`] gives as structured content.
pub(super) fn announced_schema(schema: &Value) -> Map<String, Value> {
    let mut schema = schema.clone();
    if schema["type"] != "object" {
        move_references(&mut schema);
        schema =
            json!({"type": "object", "properties": {"result": schema}, "required": ["result"]});
    }
    schema.as_object().cloned().unwrap_or_default()
}

fn move_references(schema: &mut Value) {
    for pointer in subschemas(schema) {
        if let Some(Value::String(reference)) = schema.pointer_mut(&format!("{pointer}/$ref"))
            && let Some(path) = reference.strip_prefix('#')
            && (path.is_empty() || path.starts_with('/'))
        {
            *reference = format!("#/properties/result{path}");
        }
    }
}
