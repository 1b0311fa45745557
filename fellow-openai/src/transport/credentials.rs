//! Puts keys into headers, and keeps them out of errors.

use std::{cmp::Reverse, fmt, sync::Arc};

use futures_util::future::BoxFuture;
use reqwest::header::{
    AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT,
};

use super::Endpoint;
use crate::{BoxError, Error, ErrorKind};

/// Anything shorter is a placeholder or a flag, and hiding it would only mangle words.
const MIN_SECRET_BYTES: usize = 6;
const MAX_MESSAGE_BYTES: usize = 4096;

/// Gives the key for one request.
pub type KeyCallback = dyn Fn() -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync;

/// Where the key comes from.
#[derive(Clone)]
pub enum Key {
    /// It never changes.
    Fixed(String),
    /// It is asked for before each request.
    Callback(Arc<KeyCallback>),
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

pub(super) struct Credentials {
    headers: HeaderMap,
    callback: Option<Arc<KeyCallback>>,
    secrets: Vec<String>,
}

impl Credentials {
    pub(super) fn new(
        endpoint: &Endpoint,
        key: Option<Key>,
        extra_headers: &[(String, String)],
    ) -> Result<Self, Error> {
        let mut headers = HeaderMap::new();
        let (mut secrets, mut callback) = (endpoint.secrets(), None);
        let agent = concat!("fellow/", env!("CARGO_PKG_VERSION"));
        headers.insert(USER_AGENT, HeaderValue::from_static(agent));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(token) = endpoint.basic_token() {
            headers.insert(
                AUTHORIZATION,
                sensitive(&format!("Basic {token}"), "the base URL")?,
            );
        }
        match key {
            Some(Key::Fixed(key)) => {
                let key = key.trim();
                if endpoint.is_azure_deployment() {
                    headers.insert("api-key", sensitive(key, "the key")?);
                } else {
                    headers.insert(AUTHORIZATION, bearer(key)?);
                }
                secrets.push(key.to_owned());
            }
            Some(Key::Callback(source)) => callback = Some(source),
            None => {}
        }
        for (name, value) in extra_headers {
            // A name that is not valid may be a whole header line, so it is not quoted.
            let name = HeaderName::try_from(name)
                .map_err(|_| Error::setup("the name of an extra header is not valid"))?;
            headers.insert(&name, sensitive(value, &format!("the header `{name}`"))?);
            let after_scheme = value.split_once(' ').map(|(_, token)| token);
            secrets.extend(
                after_scheme
                    .into_iter()
                    .chain([&**value])
                    .map(str::to_owned),
            );
        }
        Ok(Self {
            headers,
            callback,
            secrets,
        })
    }

    /// The key for one request, if it comes from a callback.
    pub(super) async fn fresh_key(&self) -> Result<Option<String>, Error> {
        let Some(callback) = &self.callback else {
            return Ok(None);
        };
        let failed = Error::new(ErrorKind::Authentication, "the key callback failed");
        let key = callback().await.map_err(|cause| failed.caused_by(cause))?;
        Ok(Some(key.trim().to_owned()))
    }

    pub(super) fn headers(&self, fresh_key: Option<&str>) -> Result<HeaderMap, Error> {
        let mut headers = self.headers.clone();
        if let Some(key) = fresh_key {
            headers.insert(AUTHORIZATION, bearer(key)?);
        }
        Ok(headers)
    }

    /// Hides the secrets in an error's message and only then shortens it, so none is cut in two.
    pub(super) fn scrub(&self, mut error: Error, fresh_key: Option<&str>) -> Error {
        let mut secrets: Vec<_> = self
            .secrets
            .iter()
            .map(|s| s.trim())
            .chain(fresh_key)
            .collect();
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        for secret in secrets {
            let as_some_write_json = secret.replace('/', "\\/");
            for spelling in [secret, &as_some_write_json] {
                error.message = error.message.replace(spelling, "[hidden]");
            }
        }
        if error.message.len() > MAX_MESSAGE_BYTES {
            let end = error.message.floor_char_boundary(MAX_MESSAGE_BYTES);
            error.message = format!("{}…", &error.message[..end]);
        }
        error
    }
}

fn bearer(key: &str) -> Result<HeaderValue, Error> {
    sensitive(&format!("Bearer {key}"), "the key")
}

fn sensitive(value: &str, owner: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::from_str(value)
        .map_err(|_| Error::setup(format!("{owner} has a character that HTTP does not allow")))?;
    value.set_sensitive(true);
    Ok(value)
}
