//! Turns a tool's result into a command's.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::{
    mcp::outcome,
    message::{Document, Image, Part, arguments::is_sparse_enough},
    output::{CommandError, CommandOutput, IntoOutput},
};

const SHOWN_IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const PDF: &str = "application/pdf";
/// Readers of PDF look this far for the header.
const PDF_HEADER_WITHIN: usize = 1024;
const MAX_NAME: usize = 200;

/// For a script, which reads the structured result, if there is one, as the tool's schema declares it.
pub(super) fn value(result: CallToolResult) -> CommandOutput {
    match &result.structured_content {
        Some(value) if !value.is_null() && result.is_error != Some(true) => {
            CommandOutput::success(value.to_string())
        }
        _ => output(result),
    }
}

pub(super) fn output(result: CallToolResult) -> CommandOutput {
    let is_outcome_unknown = outcome::is_unknown(&result);
    let mut texts = Vec::new();
    let mut documents = Vec::new();
    let mut images = Vec::new();
    for block in result.content {
        match part(block) {
            Part::Text(text) => texts.push(text),
            Part::Image(image) => images.push(image),
            Part::Document(document) => documents.push(document),
        }
    }
    let is_news = |value: &Value| !value.is_null() && !is_repeated(value, &texts);
    let structured = result.structured_content.filter(is_news);
    texts.extend(structured.map(|value| value.to_string()));
    let text = texts.join("\n");
    let output = match result.is_error {
        Some(true) if is_outcome_unknown => {
            Err::<(), _>(CommandError::outcome_unknown(text)).into_output()
        }
        Some(true) if text.is_empty() => {
            CommandOutput::error("the tool failed, and gave no reason")
        }
        Some(true) => CommandOutput::error(text),
        _ if text.is_empty() => ().into_output(),
        _ => CommandOutput::success(text),
    };
    let output = images.into_iter().fold(output, CommandOutput::with_image);
    documents
        .into_iter()
        .fold(output, CommandOutput::with_document)
}

fn part(block: ContentBlock) -> Part {
    match block {
        ContentBlock::Text(text) => Part::Text(text.text),
        ContentBlock::Image(image) => image_or_note(&image.mime_type, &image.data),
        ContentBlock::Audio(audio) => left_out(&audio.mime_type),
        ContentBlock::ResourceLink(link) => {
            let description = link
                .description
                .map(|text| format!(": {text}"))
                .unwrap_or_default();
            Part::Text(format!("[{}]({}){description}", link.name, link.uri))
        }
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                Part::Text(format!("[{uri}]\n{text}"))
            }
            ResourceContents::BlobResourceContents {
                uri,
                mime_type,
                blob,
                ..
            } => blob_part(&uri, mime_type.as_deref().unwrap_or("binary"), &blob),
            _ => left_out("unknown"),
        },
        _ => left_out("unknown"),
    }
}

/// A PDF is known by its bytes, since servers often give a media type loosely or not at all.
fn blob_part(uri: &str, media_type: &str, data: &str) -> Part {
    let Ok(bytes) = BASE64_STANDARD.decode(data) else {
        return left_out(media_type);
    };
    if let Some(text) = Document::from_base64(media_type, data).text() {
        return Part::Text(format!("[{uri}]\n{text}"));
    }
    let start = &bytes[..bytes.len().min(PDF_HEADER_WITHIN)];
    let is_pdf = start.starts_with(b"%PDF-")
        || media_type.eq_ignore_ascii_case(PDF) && start.windows(5).any(|word| word == b"%PDF-");
    if !is_pdf {
        return image_or_note(media_type, data);
    }
    let document = Document::from_base64(PDF, data);
    Part::Document(match file_name(uri) {
        Some(name) => document.with_name(&name),
        None => document,
    })
}

fn file_name(uri: &str) -> Option<String> {
    let path = uri.split(['?', '#']).next()?;
    let name = percent_decode_str(path.rsplit('/').next()?).decode_utf8_lossy();
    Some(name.into_owned()).filter(|name| (1..=MAX_NAME).contains(&name.len()))
}

/// An image that providers refuse would stay in the conversation, and fail every later request.
fn image_or_note(media_type: &str, data: &str) -> Part {
    let is_base64 = || !data.is_empty() && BASE64_STANDARD.decode(data).is_ok();
    match SHOWN_IMAGES
        .iter()
        .find(|shown| shown.eq_ignore_ascii_case(media_type))
    {
        Some(media_type) if is_base64() => Part::Image(Image::from_base64(media_type, data)),
        _ => left_out(media_type),
    }
}

fn left_out(media_type: &str) -> Part {
    Part::Text(format!("[{media_type} content that cannot be shown]"))
}

/// Whether the text says all that the structured result does, as the protocol recommends. The Python
/// SDK wraps what is not an object in `result`, and gives each item of a list a text of its own.
fn is_repeated(structured: &Value, texts: &[String]) -> bool {
    let says = |text: &String, value: &Value| {
        let parses_to_it = || serde_json::from_str::<Value>(text).is_ok_and(|read| read == *value);
        value == text || is_sparse_enough(text) && parses_to_it()
    };
    let wrapped = match structured {
        Value::Object(fields) if fields.len() == 1 => fields.get("result"),
        _ => None,
    };
    let is_listed = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, item)| says(text, item))
    };
    texts
        .iter()
        .any(|text| says(text, structured) || wrapped.is_some_and(|v| says(text, v)))
        || wrapped.and_then(Value::as_array).is_some_and(is_listed)
}
