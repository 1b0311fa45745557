//! Makes the HTTP client, which must take no key to another server.

use std::{sync::Arc, time::Duration};

use reqwest::{Client, ClientBuilder, redirect};

use super::endpoint::Endpoint;
use crate::error::Error;

const MAX_REDIRECTS: usize = 5;

/// Where the HTTP client comes from.
#[derive(Clone)]
#[cfg_attr(not(feature = "reqwest-0_13"), allow(dead_code))]
pub(crate) enum Http {
    Own,
    /// It is Fellow's own, as the host changes it.
    Adjusted(Arc<dyn Fn(ClientBuilder) -> ClientBuilder + Send + Sync>),
    Given(Client),
}

impl Http {
    /// `has_secret_headers` says whether a secret goes in a header other than `Authorization`,
    /// which is the one that reqwest drops on the way to another server.
    pub(super) fn client(
        &self,
        endpoint: &Endpoint,
        connect_timeout: Duration,
        has_secret_headers: bool,
    ) -> Result<Client, Error> {
        let mut builder = Client::builder().connect_timeout(connect_timeout);
        if endpoint.is_loopback() {
            builder = builder.no_proxy();
        }
        let builder = match self {
            Self::Given(client) if has_secret_headers && may_redirect(client) => {
                return Err(Error::setup(
                    "the `http_client` may follow a redirect, and take a key to another server: \
                     use `http_settings` in its place, or build it with `redirect::Policy::none()`",
                ));
            }
            Self::Given(client) => return Ok(client.clone()),
            Self::Adjusted(adjust) => adjust(builder),
            // Loading the system's root certificates is most of the cost of a client.
            Self::Own if endpoint.is_plain_http() => builder.tls_certs_only([]),
            Self::Own => builder,
        };
        let client = builder.redirect(within_the_server()).build();
        client.map_err(|cause| Error::setup("cannot set up HTTP").with_source(cause))
    }
}

/// Reqwest shows a client's policy only in its `Debug` output. Should that change, this errs
/// towards a refusal.
fn may_redirect(client: &Client) -> bool {
    !format!("{client:?}").contains(r#"redirect_policy: "Policy(None)""#)
}

fn within_the_server() -> redirect::Policy {
    redirect::Policy::custom(|attempt| {
        let stays = attempt
            .previous()
            .iter()
            .all(|url| url.origin() == attempt.url().origin());
        let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
        if stays && keeps_body && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}
