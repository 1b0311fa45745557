//! A server that is reached over streamable HTTP.

use std::sync::Arc;

use http::{HeaderName, HeaderValue, StatusCode};
use reqwest::{Client, Url, redirect};
use rmcp::transport::{
    StreamableHttpClientTransport, common::client_side_sse::ExponentialBackoff,
    streamable_http_client::StreamableHttpClientTransportConfig,
};

use super::{bearer::Bearer, http::HttpClient};
use crate::{error::Error, mcp::loopback::is_loopback};

/// rmcp would go on for ever, and a call to a server that has died would wait for its timeout.
const MAX_RECONNECTS: usize = 2;
const MAX_REDIRECTS: usize = 5;

#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) url: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) bearer: Arc<dyn Bearer>,
}

impl Endpoint {
    fn parse(&self) -> Option<Url> {
        Url::parse(&self.url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
    }

    pub(super) fn origin(&self) -> Option<String> {
        Some(self.parse()?.origin().ascii_serialization())
    }

    pub(super) fn checked_url(&self, label: &str) -> Result<Url, Error> {
        self.parse().ok_or_else(|| {
            Error::setup(format!(
                "{label} needs a URL that starts with http:// or https://"
            ))
        })
    }

    pub(super) fn transport(
        &self,
        label: &str,
    ) -> Result<StreamableHttpClientTransport<HttpClient>, Error> {
        let url = self.checked_url(label)?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        for (name, value) in &self.headers {
            let legal_name = HeaderName::try_from(name.trim());
            let legal_value = HeaderValue::try_from(value.trim());
            let (Ok(name), Ok(mut value)) = (legal_name, legal_value) else {
                return Err(Error::setup(format!(
                    "the header {name:?} for {label} has a character that HTTP does not allow"
                )));
            };
            value.set_sensitive(true);
            config.custom_headers.insert(name, value);
        }
        let mut backoff = ExponentialBackoff::default();
        backoff.max_times = Some(MAX_RECONNECTS);
        config.retry_config = Arc::new(backoff);
        let client =
            client(&url).map_err(|cause| Error::setup("cannot set up HTTP").with_source(cause))?;
        let bearer = self.bearer.clone();
        let client = HttpClient { client, bearer };
        Ok(StreamableHttpClientTransport::with_client(client, config))
    }
}

fn client(url: &Url) -> reqwest::Result<Client> {
    let origin = url.origin();
    // Another origin must not get the headers, and any other status would turn a POST into a GET.
    let redirects = redirect::Policy::custom(move |hop| {
        let keeps_body = matches!(
            hop.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        );
        if keeps_body && hop.url().origin() == origin && hop.previous().len() <= MAX_REDIRECTS {
            hop.follow()
        } else {
            hop.stop()
        }
    });
    let mut builder = Client::builder().redirect(redirects);
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder.build()
}
