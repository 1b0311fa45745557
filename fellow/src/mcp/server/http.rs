//! The server as a `tower` service.

use std::{
    convert::Infallible,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{
    HeaderMap, Method, Request, Response, StatusCode,
    header::{CONTENT_LENGTH, HOST, ORIGIN},
    uri::Authority,
};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use reqwest::Url;
use rmcp::transport::{
    StreamableHttpServerConfig, StreamableHttpService,
    streamable_http_server::session::local::LocalSessionManager,
};

use super::{
    handler::{Handler, Offer},
    incoming,
};
use crate::{error::Error, mcp::loopback::is_loopback};

const MAX_REQUEST_BYTES: usize = 4 << 20;
/// Putting the arguments into a string can double their length.
const MAX_GUARDED_BYTES: usize = 3 * MAX_REQUEST_BYTES;

/// A [`Server`](super::Server) as a `tower` service, for axum or any other host of one.
///
/// It checks `Host` and `Origin`, and leaves authentication to the host's middleware. If that puts
/// a [`ContextBuilder`](crate::ContextBuilder) among a request's extensions, the call gets that
/// context in place of the server's: this is how a command learns the current user.
#[derive(Clone)]
pub struct HttpService {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    offer: Arc<Offer>,
}

impl HttpService {
    pub(super) fn new(offer: Arc<Offer>, config: StreamableHttpServerConfig) -> Self {
        let shared = offer.clone();
        let handler = move || Ok(Handler::new(shared.clone()));
        let service = StreamableHttpService::new(handler, Arc::default(), config);
        Self { service, offer }
    }

    /// Ends the streams that clients hold open, for which a graceful shutdown would otherwise wait.
    /// Clones of this service are closed too.
    pub fn close(&self) {
        self.service.config.cancellation_token.cancel();
    }

    async fn respond<B>(&self, request: Request<B>) -> Result<Response<HttpBody>, Rejection>
    where
        B: Body<Data: Send, Error: fmt::Display>,
    {
        let (mut head, body) = request.into_parts();
        if is_from_own_page(&head.headers) {
            // rmcp knows only a fixed list of origins, and the port is not known in advance.
            head.headers.remove(ORIGIN);
        }
        let mut guarded = String::new();
        if head.method == Method::POST {
            let body = read(body).await?;
            let text = str::from_utf8(&body)
                .map_err(|_| (StatusCode::BAD_REQUEST, "the request is not UTF-8"))?;
            if incoming::may_be_answer(text) && self.offer.asked.waits_for_another(&head) {
                return Err((
                    StatusCode::FORBIDDEN,
                    "only the user who was asked can answer",
                ));
            }
            let too_many = (
                StatusCode::PAYLOAD_TOO_LARGE,
                "the request holds too many values",
            );
            guarded = incoming::guard(text).ok_or(too_many)?.into_owned();
            head.headers.remove(CONTENT_LENGTH);
        }
        let request = Request::from_parts(head, Full::new(Bytes::from(guarded)));
        let response = self.service.handle(request).await;
        Ok(response.map(|body| HttpBody(Box::pin(body))))
    }
}

/// Whether a request comes from a page that this same port on loopback has served. No other site can
/// have that origin, whatever its name resolves to.
fn is_from_own_page(headers: &HeaderMap) -> bool {
    let header = |name| headers.get(name)?.to_str().ok();
    let (Some(origin), Some(host)) = (header(ORIGIN), header(HOST)) else {
        return false;
    };
    origin.strip_prefix("http://") == Some(host)
        && Url::parse(origin).is_ok_and(|origin| is_loopback(&origin))
}

type Rejection = (StatusCode, &'static str);

async fn read(body: impl Body<Data: Send, Error: fmt::Display>) -> Result<Bytes, Rejection> {
    let body = body.map_err(|error| error.to_string());
    match Limited::new(body, MAX_REQUEST_BYTES).collect().await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err((
            StatusCode::PAYLOAD_TOO_LARGE,
            "the request is larger than 4 MiB",
        )),
        Err(_) => Err((StatusCode::BAD_REQUEST, "the request was cut off")),
    }
}

fn rejection((status, reason): Rejection) -> Response<HttpBody> {
    let mut response = Response::new(HttpBody(Box::pin(Full::from(reason))));
    *response.status_mut() = status;
    response
}

pub(super) fn config(
    hosts: &[String],
    origins: &[String],
) -> Result<StreamableHttpServerConfig, Error> {
    let mut config = StreamableHttpServerConfig::default()
        .enforce_origin_validation()
        .with_max_request_body_bytes(MAX_GUARDED_BYTES);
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
        let service = self.clone();
        Box::pin(async move { Ok(service.respond(request).await.unwrap_or_else(rejection)) })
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
