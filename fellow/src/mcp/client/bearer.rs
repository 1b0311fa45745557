//! Where the token for an HTTP request comes from.

use async_trait::async_trait;
use http::{StatusCode, header::WWW_AUTHENTICATE};
use reqwest::Response;

use crate::error::{Error, ErrorKind};

/// A source of bearer tokens. Its errors complete the sentence "cannot connect to the server:".
#[async_trait]
pub(super) trait Bearer: Send + Sync {
    /// The token for the next request, which goes without one if there is none.
    async fn token(&self) -> Result<Option<String>, Error>;

    /// A token to try in place of one that the server has answered with 401.
    async fn replace(&self, _rejected: &str, _: &Refusal) -> Result<Option<String>, Error> {
        Ok(None)
    }

    /// Takes note that a request was refused for good, and says what would help.
    async fn refused(&self, _: &Refusal) -> Error {
        unauthorized("it wants a valid `Authorization` header")
    }
}

/// A server's 401 or 403.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    /// The header `WWW-Authenticate`, which says where to sign in, and with what scopes.
    #[cfg_attr(not(feature = "mcp-oauth"), allow(dead_code))]
    pub(super) challenge: String,
}

impl Refusal {
    pub(super) fn of(response: &Response) -> Option<Self> {
        let status = response.status();
        if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return None;
        }
        let values = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let challenges: Vec<_> = values.filter_map(|value| value.to_str().ok()).collect();
        let challenge = challenges.join(", ");
        Some(Self { status, challenge })
    }
}

/// Requests have only the headers that the host has set.
pub(super) struct NoToken;

#[async_trait]
impl Bearer for NoToken {
    async fn token(&self) -> Result<Option<String>, Error> {
        Ok(None)
    }
}

/// The host's fn, from [`Remote::api_key_with`](super::Remote::api_key_with).
pub(super) struct KeySource<S>(pub(super) S);

#[async_trait]
impl<S, F, E> Bearer for KeySource<S>
where
    S: Fn() -> F + Send + Sync,
    F: Future<Output = Result<String, E>> + Send,
    E: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    async fn token(&self) -> Result<Option<String>, Error> {
        let token = self.0().await;
        let missing = |cause| unauthorized("there is no token for it").with_source(cause);
        token.map(Some).map_err(missing)
    }
}

pub(super) fn unauthorized(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Authentication, why)
}
