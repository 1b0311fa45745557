//! What a user is told when a request fails. An error's own words are for the operator.

use std::io;

use axum::{
    extract::rejection::JsonRejection,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use fellow::{Error, ErrorKind};

pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) &'static str);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        eprintln!("{}", fellow_examples::plain(&format!("{error:?}")));
        match error.kind() {
            ErrorKind::Busy => Self(StatusCode::CONFLICT, "The chat is busy. Try again."),
            ErrorKind::NotPending => Self(StatusCode::CONFLICT, "That was decided already."),
            _ => Self(StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong."),
        }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        eprintln!("{error}");
        Self(StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong.")
    }
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Self(status, "That message is too long."),
            status => Self(status, "That message is empty, or cannot be read."),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
