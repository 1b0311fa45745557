//! The server as a `tower` service.

use std::{
    convert::Infallible,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response, uri::Authority};
use http_body::{Body, Frame, SizeHint};
use reqwest::Url;
use rmcp::transport::{
    StreamableHttpServerConfig, StreamableHttpService,
    streamable_http_server::session::local::LocalSessionManager,
};

use super::handler::{Handler, Offer};
use crate::error::Error;

/// A [`Server`](super::Server) as a `tower` service, for axum or any other host of one.
///
/// It checks `Host` and `Origin`, and leaves authentication to the host's middleware. If that puts
/// a [`ContextBuilder`](crate::ContextBuilder) among a request's extensions, the call gets that
/// context in place of the server's: this is how a command learns the current user.
#[derive(Clone)]
pub struct HttpService(StreamableHttpService<Handler, LocalSessionManager>);

impl HttpService {
    pub(super) fn new(offer: Arc<Offer>, config: StreamableHttpServerConfig) -> Self {
        let handler = move || Ok(Handler::new(offer.clone()));
        Self(StreamableHttpService::new(handler, Arc::default(), config))
    }

    /// Ends the streams that clients hold open, for which a graceful shutdown would otherwise wait.
    /// Clones of this service are closed too.
    pub fn close(&self) {
        self.0.config.cancellation_token.cancel();
    }
}

pub(super) fn config(
    hosts: &[String],
    origins: &[String],
) -> Result<StreamableHttpServerConfig, Error> {
    let mut config = StreamableHttpServerConfig::default().enforce_origin_validation();
    for host in hosts {
        host.parse::<Authority>().map_err(|_| {
            Error::setup(format!(
                "{host:?} is not a host: write example.com or example.com:8443"
            ))
        })?;
        config.allowed_hosts.push(host.clone());
    }
    for origin in origins {
        config
            .allowed_origins
            .push(with_port(origin).ok_or_else(|| {
                Error::setup(format!(
                    "{origin:?} is not an origin: write https://app.example.com"
                ))
            })?);
    }
    Ok(config)
}

/// rmcp takes an origin without a port to mean every port.
fn with_port(origin: &str) -> Option<String> {
    let url = Url::parse(origin).ok()?;
    Some(format!(
        "{}://{}:{}",
        url.scheme(),
        url.host_str()?,
        url.port_or_known_default()?
    ))
}

impl<B> tower_service::Service<Request<B>> for HttpService
where
    B: Body<Data: Send + 'static, Error: fmt::Display> + Send + 'static,
{
    type Response = Response<HttpBody>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let responding = self.0.call(request);
        Box::pin(async { Ok(responding.await?.map(|body| HttpBody(Box::pin(body)))) })
    }
}

/// The body of an [`HttpService`]'s response.
pub struct HttpBody(Pin<Box<dyn Body<Data = Bytes, Error = Infallible> + Send + Sync>>);

impl Body for HttpBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.as_mut().poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpService").finish_non_exhaustive()
    }
}

impl fmt::Debug for HttpBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpBody").finish_non_exhaustive()
    }
}
