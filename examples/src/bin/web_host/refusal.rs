//! What a user is told when a request fails. An error's own words are for the operator.

use axum::{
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

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
