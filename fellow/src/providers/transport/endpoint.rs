//! A server's base URL.

use std::{fmt, net::IpAddr};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::error::Error;

/// A base URL. It displays without its user, password and query, which may be secret.
pub(crate) struct Endpoint(Url);

impl Endpoint {
    /// Reads an `http` or `https` URL. The error does not quote it.
    pub(crate) fn parse(base_url: &str) -> Result<Self, Error> {
        let advice = "write it as `https://host/v1` or `http://localhost:8080/v1`";
        match Url::parse(base_url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            Ok(_) => Err(Error::setup(format!(
                "the base URL is not http or https: {advice}"
            ))),
            Err(why) => Err(Error::setup(format!(
                "the base URL is not valid ({why}): {advice}"
            ))),
        }
    }

    /// The host's name or address.
    pub(crate) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    /// Whether the URL has a user or a password.
    pub(crate) fn has_credentials(&self) -> bool {
        !self.0.username().is_empty() || self.0.password().is_some()
    }

    pub(super) fn is_plain_http(&self) -> bool {
        self.0.scheme() == "http"
    }

    pub(super) fn is_loopback(&self) -> bool {
        let address = self.host().trim_matches(['[', ']']).parse::<IpAddr>();
        self.host() == "localhost" || address.is_ok_and(|address| address.is_loopback())
    }

    pub(crate) fn port(&self) -> Option<u16> {
        self.0.port()
    }

    /// The scheme, host and port.
    pub(super) fn server(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    /// The same URL, with `version` added unless its path ends in one, such as `/v1`.
    pub(crate) fn with_version(mut self, version: &str) -> Self {
        let last_segment = self.base_path().rsplit('/').next().unwrap_or_default();
        if !matches!(last_segment.as_bytes(), [b'v', b'0'..=b'9', ..]) {
            self.0.set_path(&format!("{}/{version}", self.base_path()));
        }
        self
    }

    /// Where requests go: the query is kept, and the user and password are not.
    pub(crate) fn url(&self, route: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{route}", self.base_path()));
        // These fail only for a URL without a host, and http URLs have one.
        let _ = url.set_username("");
        let _ = url.set_password(None);
        url
    }

    /// The user and password as the token of Basic authentication.
    pub(super) fn basic_token(&self) -> Option<String> {
        if !self.has_credentials() {
            return None;
        }
        Some(BASE64_STANDARD.encode(self.credentials().join(":")))
    }

    /// Whatever in the URL may be a secret, in each spelling that a server could echo.
    pub(super) fn secrets(&self) -> Vec<String> {
        let pairs = self.0.query().unwrap_or_default().split('&');
        let pairs = pairs.filter(|pair| !pair.starts_with("api-version="));
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let values = values.flat_map(|value| [value.to_owned(), decoded(value)]);
        values
            .chain(self.credentials())
            .chain(self.basic_token())
            .collect()
    }

    fn credentials(&self) -> [String; 2] {
        [self.0.username(), self.0.password().unwrap_or_default()].map(decoded)
    }

    pub(crate) fn base_path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.server(), self.base_path())
    }
}
