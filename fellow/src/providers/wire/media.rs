//! What all protocols do with images and documents.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    error::{Error, ErrorKind, RefusedInput},
    message::Document,
    text::excerpt,
};

pub(crate) const PDF: &str = "application/pdf";
const OTHER_TEXT_TYPES: [&str; 3] = ["application/json", "application/xml", "application/yaml"];
const MAX_QUOTED_BYTES: usize = 200;

/// A media type in lowercase, without parameters such as `charset`.
pub(crate) fn media_type_of(written: &str) -> String {
    let essence = written.split(';').next().unwrap_or(written);
    match essence.trim().to_ascii_lowercase() {
        misnamed if misnamed == "image/jpg" => "image/jpeg".to_owned(),
        media_type => media_type,
    }
}

/// The text of a document that is text in UTF-8. Every model can read that.
pub(crate) fn text_of(document: &Document) -> Option<String> {
    let media_type = media_type_of(document.media_type());
    if !media_type.starts_with("text/") && !OTHER_TEXT_TYPES.contains(&&*media_type) {
        return None;
    }
    String::from_utf8(BASE64_STANDARD.decode(document.base64()).ok()?).ok()
}

/// The error for media that is known to be refused, which is not sent at all.
pub(crate) fn cannot_take(provider: &str, what: &str, advice: &str) -> Error {
    let what = excerpt(what, MAX_QUOTED_BYTES);
    Error::new(
        ErrorKind::BadRequest,
        format!("{provider} cannot take {what}: {advice}"),
    )
    .with_refused_input(RefusedInput::Media)
}
