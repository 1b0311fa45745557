//! Turns a tool's result into a command's.

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::{
    message::{Image, Part, arguments::is_sparse_enough},
    output::{CommandOutput, IntoOutput},
};

const SHOWN_IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(super) fn output(result: CallToolResult) -> CommandOutput {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in result.content {
        match part(block) {
            Part::Text(text) => texts.push(text),
            Part::Image(image) => images.push(image),
            Part::Document(_) => {}
        }
    }
    let is_news = |value: &Value| !value.is_null() && !is_repeated(value, &texts);
    let structured = result.structured_content.filter(is_news);
    texts.extend(structured.map(|value| value.to_string()));
    let text = texts.join("\n");
    let output = match result.is_error {
        Some(true) if text.is_empty() => {
            CommandOutput::error("the tool failed, and gave no reason")
        }
        Some(true) => CommandOutput::error(text),
        _ if text.is_empty() => ().into_output(),
        _ => CommandOutput::success(text),
    };
    images.into_iter().fold(output, CommandOutput::with_image)
}

fn part(block: ContentBlock) -> Part {
    match block {
        ContentBlock::Text(text) => Part::Text(text.text),
        ContentBlock::Image(image) => binary(&image.mime_type, &image.data),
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
                mime_type, blob, ..
            } => binary(mime_type.as_deref().unwrap_or("binary"), &blob),
            _ => left_out("unknown"),
        },
        _ => left_out("unknown"),
    }
}

/// An image that providers refuse would stay in the conversation, and fail every later request.
fn binary(media_type: &str, data: &str) -> Part {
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
