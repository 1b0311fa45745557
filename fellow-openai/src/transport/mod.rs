//! Sends one request and reads its reply.

mod credentials;
mod endpoint;
mod hints;
mod watchdog;

use std::{fmt, pin::pin, sync::atomic::AtomicBool, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use reqwest::{Client, Method, Request, Response, Url, redirect};

use crate::{
    Body, Delta, Error, ErrorKind, Protocol, Reply,
    decode::{self, Listener},
};
use credentials::Credentials;
use watchdog::Watchdog;

pub use credentials::{Key, KeyCallback};
pub use endpoint::Endpoint;

const MAX_REDIRECTS: usize = 5;
const MAX_ERROR_BYTES: usize = 1 << 20;
/// How long to wait, after the last event, for the end of the body that frees the connection.
const DRAIN_TIME: Duration = Duration::from_millis(100);

/// How long a request may take, and how large its reply may be.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The time to make a connection.
    pub connect: Duration,
    /// The time to the first token, or to the end of a reply that is not streamed.
    pub first_token: Duration,
    /// The time from one token to the next.
    pub between_tokens: Duration,
    /// The size of the response body.
    pub reply_bytes: usize,
}

/// The way to one server.
pub struct Transport {
    http: Client,
    url: Url,
    protocol: Protocol,
    credentials: Credentials,
    limits: Limits,
}

impl Transport {
    /// Prepares for requests to `endpoint`, through `http` or else a client of its own.
    pub fn new(
        endpoint: &Endpoint,
        protocol: Protocol,
        key: Option<Key>,
        extra_headers: &[(String, String)],
        limits: Limits,
        http: Option<Client>,
    ) -> Result<Self, Error> {
        let credentials = Credentials::new(endpoint, key, extra_headers)?;
        let http = http.map_or_else(|| own_client(endpoint, limits.connect), Ok)?;
        Ok(Self {
            http,
            url: endpoint.url(protocol),
            protocol,
            credentials,
            limits,
        })
    }

    /// Makes one attempt.
    pub async fn send(
        &self,
        body: Body,
        on_delta: &(dyn Fn(Delta<'_>) + Sync),
    ) -> Result<Reply, Error> {
        let progress = &AtomicBool::new(false);
        let mut watchdog = Watchdog::start(&self.limits, progress);
        let key = watchdog.guard(self.credentials.fresh_key()).await?;
        let listener = Listener { on_delta, progress };
        let result = self
            .exchange(body, key.as_deref(), &mut watchdog, &listener)
            .await;
        result.map_err(|error| self.credentials.scrub(error, key.as_deref()))
    }

    async fn exchange(
        &self,
        body: Body,
        fresh_key: Option<&str>,
        watchdog: &mut Watchdog<'_>,
        listener: &Listener<'_>,
    ) -> Result<Reply, Error> {
        let mut request = Request::new(Method::POST, self.url.clone());
        *request.headers_mut() = self.credentials.headers(fresh_key)?;
        *request.body_mut() = Some(body.bytes.into());
        let sent = self.http.execute(request);
        let response = watchdog
            .guard(async { sent.await.map_err(|e| self.broken(e)) })
            .await?;
        if !response.status().is_success() {
            return Err(self.refusal(response, watchdog).await);
        }

        let mut body = pin!(self.pieces(response, self.limits.reply_bytes).fuse());
        let reply = watchdog
            .guard(decode::assemble(self.protocol, &mut body, listener))
            .await?;
        // The reply is whole, so trouble from here on costs only the connection.
        let drain = async { while let Some(Ok(_)) = body.next().await {} };
        let _ = tokio::time::timeout(DRAIN_TIME, drain).await;
        Ok(reply)
    }

    /// The pieces of a body, ending in an error if they are more than `limit` bytes.
    fn pieces(&self, response: Response, limit: usize) -> impl Stream<Item = Result<Bytes, Error>> {
        stream::try_unfold(
            (Box::new(response), limit),
            move |(mut response, room)| async move {
                let too_large =
                    || Error::bad_reply(format!("the reply is larger than {limit} bytes"));
                if response
                    .content_length()
                    .is_some_and(|rest| rest > room as u64)
                {
                    return Err(too_large());
                }
                let Some(piece) = response.chunk().await.map_err(|error| self.broken(error))?
                else {
                    return Ok(None);
                };
                let room = room.checked_sub(piece.len()).ok_or_else(too_large)?;
                Ok(Some((piece, (response, room))))
            },
        )
    }

    /// The error that a response with a failing status reports.
    async fn refusal(&self, response: Response, watchdog: &mut Watchdog<'_>) -> Error {
        let (status, headers) = (response.status(), response.headers());
        let (retry_after, retryable) = (hints::retry_after(headers), hints::should_retry(headers));
        let mut pieces = pin!(self.pieces(response, MAX_ERROR_BYTES));
        let body = watchdog.guard(async {
            let mut body = Vec::new();
            while let Some(piece) = pieces.next().await {
                body.extend_from_slice(&piece?);
            }
            Ok(String::from_utf8_lossy(&body).into_owned())
        });
        // The status is worth reporting even when the body cannot be had.
        let body = body
            .await
            .unwrap_or_else(|why| format!("the reason cannot be read: {why}"));
        let mut error = Error::reported(Some(status.as_u16()), &body);
        if status.is_redirection() {
            error.message =
                "the server redirects elsewhere, where no key is sent: correct the base URL".into();
        }
        Error {
            retry_after,
            retryable: retryable.or(error.retryable),
            ..error
        }
    }

    fn broken(&self, error: reqwest::Error) -> Error {
        let kind = if error.is_timeout() {
            ErrorKind::Timeout
        } else {
            ErrorKind::Network
        };
        let what = if error.is_connect() {
            "cannot connect to"
        } else {
            "lost the connection to"
        };
        let server = self.url.origin().ascii_serialization();
        Error::new(kind, format!("{what} {server}")).caused_by(error.without_url())
    }
}

fn own_client(endpoint: &Endpoint, connect_timeout: Duration) -> Result<Client, Error> {
    // Reqwest would drop `Authorization` on the way to another server, but not other headers.
    let same_server = redirect::Policy::custom(|attempt| {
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
    });
    let mut builder = Client::builder()
        .connect_timeout(connect_timeout)
        .redirect(same_server);
    if endpoint.is_plain_http() {
        // Loading the system's root certificates is most of the cost of a client.
        builder = builder.tls_certs_only([]);
    }
    if endpoint.is_loopback() {
        builder = builder.no_proxy();
    }
    builder
        .build()
        .map_err(|cause| Error::setup("cannot set up HTTP").caused_by(cause))
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport")
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
