//! What all protocols do with images and documents.

use crate::{
    error::{Error, ErrorKind, RefusedInput},
    text::excerpt,
};

pub(crate) const PDF: &str = "application/pdf";
const MAX_QUOTED_BYTES: usize = 200;

/// A media type in lowercase, without parameters such as `charset`.
pub(crate) fn media_type_of(written: &str) -> String {
    let essence = written.split(';').next().unwrap_or(written);
    match essence.trim().to_ascii_lowercase() {
        misnamed if misnamed == "image/jpg" => "image/jpeg".to_owned(),
        media_type => media_type,
    }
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
