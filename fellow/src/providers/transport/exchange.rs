//! One request, and its response.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use reqwest::{Client, Method, Response, Url};

use super::{
    credentials::{Credentials, Key, KeyStyle},
    decoder::{Decoder, Fault, Listener},
    endpoint::Endpoint,
    hints,
    http::Http,
    reading::read_body,
    report::{Failure, Reporter},
    throttle::Throttle,
    watchdog::{Limits, Progress, Watchdog},
};
use crate::{
    client::{Reply, Request},
    error::{Error, ErrorKind},
};

const MAX_ERROR_BYTES: usize = 1 << 20;
/// How long to wait, after the last event, for the end of the body that frees the connection.
const DRAIN_TIME: Duration = Duration::from_millis(100);

/// What a [`Transport`] is made from.
pub(crate) struct TransportSetup<'a> {
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) key: Option<Key>,
    pub(crate) key_style: KeyStyle,
    pub(crate) protocol_headers: &'static [(&'static str, &'static str)],
    pub(crate) extra_headers: &'a [(String, String)],
    pub(crate) limits: Limits,
    pub(crate) http: &'a Http,
    /// What is added to the provider's words when it has no such model.
    pub(crate) no_such_model: String,
}

/// The way to one server.
pub(crate) struct Transport {
    http: Client,
    /// The server's scheme, host and port.
    server: String,
    credentials: Credentials,
    limits: Limits,
    throttle: Throttle,
    no_such_model: String,
}

impl Transport {
    pub(crate) fn new(setup: TransportSetup<'_>) -> Result<Self, Error> {
        let credentials =
            Credentials::new(setup.endpoint, setup.key_style, setup.protocol_headers)?
                .with_key(setup.key)?
                .with_headers(setup.extra_headers)?;
        let has_secret_headers = credentials.has_secret_headers();
        let http = setup
            .http
            .client(setup.endpoint, setup.limits.connect, has_secret_headers)?;
        Ok(Self {
            http,
            server: setup.endpoint.server(),
            credentials,
            limits: setup.limits,
            throttle: Throttle::new(setup.limits.concurrent_requests),
            no_such_model: setup.no_such_model,
        })
    }

    /// Makes one attempt, once it is the request's turn. `body` is the encoded `request`.
    pub(crate) async fn send(
        &self,
        url: &Url,
        body: Bytes,
        decoder: Box<dyn Decoder + '_>,
        request: Request<'_>,
    ) -> Result<Reply, Failure> {
        let place = self.throttle.enter().await;
        let result = self.exchange(url, body, decoder, request).await;
        match &result {
            Ok(_) => place.was_answered(),
            Err(failure) => place.has_failed(&failure.error),
        }
        result
    }

    async fn exchange(
        &self,
        url: &Url,
        body: Bytes,
        decoder: Box<dyn Decoder + '_>,
        request: Request<'_>,
    ) -> Result<Reply, Failure> {
        let progress = Progress::default();
        let mut watchdog = Watchdog::start(&self.limits, &progress);
        let key = watchdog.guard(pin!(self.credentials.fresh_key())).await?;
        let reporter = |request_id| Reporter {
            request_id,
            scrubber: self.credentials.scrubber(key.as_deref()),
            request,
            no_such_model: &self.no_such_model,
        };

        let mut post = reqwest::Request::new(Method::POST, url.clone());
        *post.headers_mut() = self.credentials.headers(key.as_deref())?;
        *post.body_mut() = Some(body.into());
        let sent = self.http.execute(post);
        let sent = async { sent.await.map_err(|error| self.broken(error)) };
        let response = watchdog.guard(pin!(sent)).await?;
        let request_id = hints::request_id(response.headers());
        if !response.status().is_success() {
            return Err(
                Box::pin(self.refusal(response, &mut watchdog, reporter(request_id))).await,
            );
        }

        let fault = |fault| reporter(request_id.clone()).fault(fault);
        let body = self
            .pieces(response, self.limits.reply_bytes)
            .map_err(fault)?;
        let mut body = pin!(body.fuse());
        let listener = Listener::new(request, &progress);
        let reply = watchdog
            .guard(pin!(read_body(decoder, &mut body, listener)))
            .await
            .map_err(fault)?;
        // The reply is whole, so trouble from here on costs only the connection.
        let drain = async { while let Some(Ok(_)) = body.next().await {} };
        let _ = tokio::time::timeout(DRAIN_TIME, drain).await;
        Ok(reply)
    }

    /// The pieces of a body. More than `limit` bytes are an error, at once if they are announced.
    fn pieces(
        &self,
        response: Response,
        limit: usize,
    ) -> Result<impl Stream<Item = Result<Bytes, Fault>>, Fault> {
        let too_large =
            move || Fault::Unreadable(format!("the reply is larger than {limit} bytes"));
        if response
            .content_length()
            .is_some_and(|length| length > limit as u64)
        {
            return Err(too_large());
        }
        let mut room = limit;
        Ok(response.bytes_stream().map(move |piece| {
            let piece = piece.map_err(|error| self.broken(error))?;
            room = room.checked_sub(piece.len()).ok_or_else(too_large)?;
            Ok(piece)
        }))
    }

    /// What a response with a failing status reports.
    async fn refusal(
        &self,
        response: Response,
        watchdog: &mut Watchdog<'_>,
        reporter: Reporter<'_>,
    ) -> Failure {
        let status = response.status();
        if status.is_redirection() {
            let why = "the server redirects elsewhere, where no key is sent: correct the base URL";
            return Error::new(ErrorKind::BadRequest, why)
                .with_status(status.as_u16())
                .into();
        }
        let wait = hints::wait_in_headers(response.headers());
        let should_retry = hints::should_retry(response.headers());
        let body = pin!(async {
            let mut pieces = pin!(self.pieces(response, MAX_ERROR_BYTES)?);
            let mut body = Vec::new();
            while let Some(piece) = pieces.next().await {
                body.extend_from_slice(&piece?);
            }
            Ok::<_, Fault>(String::from_utf8_lossy(&body).into_owned())
        });
        // The status is worth reporting even when the body cannot be had.
        let body = watchdog.guard(body).await.unwrap_or_else(|fault| {
            format!(
                "the reason cannot be read: {}",
                reporter.fault(fault).error.message()
            )
        });

        let mut failure = reporter.report(Some(status.as_u16()), &body);
        if let Some(wait) = wait {
            failure.error = failure.error.with_retry_after(wait);
        }
        if let Some(should_retry) = should_retry {
            failure.error = failure.error.with_retryable(should_retry);
        }
        failure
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
        Error::new(kind, format!("{what} {}", self.server)).with_source(error.without_url())
    }
}
