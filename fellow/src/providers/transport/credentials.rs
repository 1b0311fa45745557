//! Puts keys into headers, and knows what to keep out of errors.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use reqwest::header::{
    AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT,
};

use super::endpoint::Endpoint;
use crate::{
    error::{BoxError, Error, ErrorKind},
    scrub::Scrubber,
};

/// How the API keys of Anthropic and Google start. They are no bearer tokens.
const API_KEY_PREFIXES: [&str; 2] = ["sk-ant-api", "AIza"];

type KeyCallback = dyn Fn() -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync;

/// Where the key comes from.
#[derive(Clone)]
pub(crate) enum Key {
    /// It never changes.
    Fixed(String),
    /// It is asked for before each request.
    Callback(Arc<KeyCallback>),
}

impl Key {
    pub(crate) fn from_callback<F, E>(source: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        Self::Callback(Arc::new(move || {
            let key = source();
            Box::pin(async move { key.await.map_err(Into::into) })
        }))
    }
}

/// Where a server wants an API key.
#[derive(Clone, Copy)]
pub(crate) enum KeyStyle {
    Bearer,
    Header(&'static str),
}

pub(super) struct Credentials {
    headers: HeaderMap,
    style: KeyStyle,
    callback: Option<Arc<KeyCallback>>,
    secrets: Scrubber,
}

impl Credentials {
    pub(super) fn new(
        endpoint: &Endpoint,
        style: KeyStyle,
        protocol_headers: &[(&'static str, &'static str)],
    ) -> Result<Self, Error> {
        let mut headers = HeaderMap::new();
        let agent = concat!("fellow/", env!("CARGO_PKG_VERSION"));
        headers.insert(USER_AGENT, HeaderValue::from_static(agent));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for (name, value) in protocol_headers {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        if let Some(token) = endpoint.basic_token() {
            headers.insert(
                AUTHORIZATION,
                sensitive(&format!("Basic {token}"), "the base URL")?,
            );
        }
        Ok(Self {
            headers,
            style,
            callback: None,
            secrets: Scrubber::new(endpoint.secrets()),
        })
    }

    pub(super) fn with_key(mut self, key: Option<Key>) -> Result<Self, Error> {
        match key {
            Some(Key::Fixed(key)) => {
                insert_key(&mut self.headers, self.style, key.trim())?;
                self.secrets = self.secrets.with([key]);
            }
            Some(Key::Callback(source)) => self.callback = Some(source),
            None => {}
        }
        Ok(self)
    }

    pub(super) fn with_headers(mut self, headers: &[(String, String)]) -> Result<Self, Error> {
        for (name, value) in headers {
            // A name that is not valid may be a whole header line, so it is not quoted.
            let name = HeaderName::try_from(name)
                .map_err(|_| Error::setup("the name of an extra header is not valid"))?;
            self.headers
                .insert(&name, sensitive(value, &format!("the header `{name}`"))?);
            let after_scheme = value.split_once(' ').map_or("", |(_, token)| token);
            self.secrets = self.secrets.with([value, after_scheme]);
        }
        Ok(self)
    }

    /// Whether a secret goes in a header other than `Authorization`.
    pub(super) fn has_secret_headers(&self) -> bool {
        let has_own_header = self.callback.is_some() && matches!(self.style, KeyStyle::Header(_));
        let mut headers = self.headers.iter();
        has_own_header || headers.any(|(name, value)| value.is_sensitive() && name != AUTHORIZATION)
    }

    /// The key for one request, if it comes from a callback.
    pub(super) async fn fresh_key(&self) -> Result<Option<String>, Error> {
        let Some(callback) = &self.callback else {
            return Ok(None);
        };
        let key = callback().await.map_err(|cause| {
            Error::new(ErrorKind::Authentication, "the key callback failed").with_source(cause)
        })?;
        Ok(Some(key.trim().to_owned()))
    }

    pub(super) fn headers(&self, fresh_key: Option<&str>) -> Result<HeaderMap, Error> {
        let mut headers = self.headers.clone();
        if let Some(key) = fresh_key {
            let is_api_key = API_KEY_PREFIXES
                .iter()
                .any(|prefix| key.starts_with(prefix));
            let style = if is_api_key {
                self.style
            } else {
                KeyStyle::Bearer
            };
            insert_key(&mut headers, style, key)?;
        }
        Ok(headers)
    }

    pub(super) fn scrubber(&self, fresh_key: Option<&str>) -> Scrubber {
        self.secrets.with(fresh_key)
    }
}

fn insert_key(headers: &mut HeaderMap, style: KeyStyle, key: &str) -> Result<(), Error> {
    match style {
        KeyStyle::Bearer => headers.insert(
            AUTHORIZATION,
            sensitive(&format!("Bearer {key}"), "the key")?,
        ),
        KeyStyle::Header(name) => headers.insert(name, sensitive(key, "the key")?),
    };
    Ok(())
}

fn sensitive(value: &str, owner: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::from_str(value)
        .map_err(|_| Error::setup(format!("{owner} has a character that HTTP does not allow")))?;
    value.set_sensitive(true);
    Ok(value)
}
