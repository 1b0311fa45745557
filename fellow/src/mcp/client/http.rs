//! The HTTP requests of rmcp's transport, with a fresh token for each and every answer mended.

use std::{collections::HashMap, io, sync::Arc};

use futures_util::{
    StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use http::{
    HeaderMap, HeaderName, HeaderValue, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use reqwest::Response;
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::{
        async_rw::DEFAULT_MAX_LINE_LENGTH as MAX_MESSAGE_BYTES,
        streamable_http_client::{
            AuthRequiredError, SseError, StreamableHttpClient, StreamableHttpError,
            StreamableHttpPostResponse,
        },
    },
};
use rmcp_sse::{Sse, SseStream};

use super::incoming;
use crate::text::excerpt;

const SESSION: &str = "mcp-session-id";
const MAX_QUOTED: usize = 300;

pub(super) type TokenSource =
    dyn Fn() -> BoxFuture<'static, Result<String, TokenError>> + Send + Sync;
pub(super) type TokenError = Box<dyn std::error::Error + Send + Sync>;
pub(super) type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub(super) struct HttpClient {
    pub(super) client: reqwest::Client,
    pub(super) token: Option<Arc<TokenSource>>,
}

/// Why a request was not let in, if that is what the error says.
pub(super) fn authentication_failure(error: &HttpError) -> Option<String> {
    match error {
        HttpError::AuthRequired(_) | HttpError::InsufficientScope(_) => {
            Some("it wants a valid `Authorization` header".to_owned())
        }
        HttpError::Io(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            Some(format!("there is no token for it: {cause}"))
        }
        _ => None,
    }
}

impl HttpClient {
    async fn with_token(&self, mut headers: Headers) -> Result<Headers, HttpError> {
        let Some(source) = &self.token else {
            return Ok(headers);
        };
        let denied = |cause: TokenError| io::Error::new(io::ErrorKind::PermissionDenied, cause);
        let token = source().await.map_err(denied)?;
        let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| denied("it has a character that HTTP does not allow".into()))?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
        Ok(headers)
    }
}

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let mut request = self
            .client
            .post(&*url)
            .headers(HeaderMap::from_iter(self.with_token(headers).await?))
            .header(ACCEPT, "text/event-stream, application/json")
            .json(&message);
        if let Some(session) = &session {
            request = request.header(SESSION, &**session);
        }
        let response = request.send().await?;
        let status = response.status();
        match (status, message) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => Err(HttpError::AuthRequired(
                AuthRequiredError::new(String::new()),
            )),
            (StatusCode::NOT_FOUND, _) if session.is_some() => Err(HttpError::SessionExpired),
            (StatusCode::ACCEPTED | StatusCode::NO_CONTENT, _) => {
                Ok(StreamableHttpPostResponse::Accepted)
            }
            (_, JsonRpcMessage::Request(request)) => answer(request.id, response).await,
            _ if status.is_success() => Ok(StreamableHttpPostResponse::Accepted),
            _ => Err(unexpected(status, "")),
        }
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let headers = self.with_token(headers).await?;
        self.client
            .delete_session(url, session, None, headers)
            .await
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        let headers = self.with_token(headers).await?;
        let events = self
            .client
            .get_stream(url, session, last_event, None, headers);
        Ok(mend_events(events.await?))
    }
}

/// The answer to the request with this id.
async fn answer(
    id: RequestId,
    response: Response,
) -> Result<StreamableHttpPostResponse, HttpError> {
    let status = response.status();
    let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let session = header(SESSION);
    let media_type = header(CONTENT_TYPE.as_str()).unwrap_or_default();
    if status.is_success() && media_type.to_lowercase().starts_with("text/event-stream") {
        let events = mend_events(events_in(response));
        return Ok(StreamableHttpPostResponse::Sse(events, session));
    }
    let body = body_of(response).await?;
    let body = String::from_utf8_lossy(&body);
    let mended = incoming::mended(body.trim_start_matches('\u{feff}'));
    let message = match mended
        .and_then(|json| serde_json::from_str::<ServerJsonRpcMessage>(&json).ok())
    {
        // An error about the request as a whole may lack its id.
        Some(JsonRpcMessage::Error(failure)) => {
            ServerJsonRpcMessage::error(failure.error, Some(id))
        }
        _ if !status.is_success() => return Err(unexpected(status, &body)),
        Some(JsonRpcMessage::Response(answer)) => ServerJsonRpcMessage::response(answer.result, id),
        _ => serde_json::from_value(incoming::unreadable(&id.into_json_value()))?,
    };
    Ok(StreamableHttpPostResponse::Json(message, session))
}

fn unexpected(status: StatusCode, body: &str) -> HttpError {
    let body = excerpt(body.trim(), MAX_QUOTED);
    HttpError::UnexpectedServerResponse(format!("HTTP {status} {body}").into())
}

async fn body_of(mut response: Response) -> Result<Vec<u8>, HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            let max_size = MAX_MESSAGE_BYTES;
            return Err(HttpError::ResponseBodyTooLarge { max_size });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The events of a response. One that is too long fails the stream.
fn events_in(response: Response) -> Events {
    let chunks = stream::try_unfold(
        (response, EventLength::default()),
        |(mut response, mut length)| async move {
            let chunk = response.chunk().await;
            let Some(chunk) = chunk.map_err(|error| io::Error::other(error.without_url()))? else {
                return Ok::<_, io::Error>(None);
            };
            length.count(&chunk)?;
            Ok(Some((chunk, (response, length))))
        },
    );
    SseStream::from_bytes_stream(chunks).boxed()
}

/// The bytes since the last blank line.
#[derive(Default)]
struct EventLength {
    bytes: usize,
    is_at_line_start: bool,
}

impl EventLength {
    fn count(&mut self, chunk: &[u8]) -> io::Result<()> {
        for &byte in chunk.iter().filter(|byte| **byte != b'\r') {
            let ends_line = byte == b'\n';
            self.bytes += 1;
            if ends_line && self.is_at_line_start {
                self.bytes = 0;
            }
            self.is_at_line_start = ends_line;
        }
        if self.bytes > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("an event is too long"));
        }
        Ok(())
    }
}

fn mend_events(events: Events) -> Events {
    let mend = |mut event: Sse| {
        event.data = event.data.map(|data| incoming::mend(data.trim()).into());
        event
    };
    events.map(move |event| event.map(mend)).boxed()
}
