//! The HTTP requests of rmcp's transport, with a fresh token for each and every answer mended.

use std::{collections::HashMap, io, sync::Arc};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use reqwest::{RequestBuilder, Response};
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::{
        async_rw::DEFAULT_MAX_LINE_LENGTH as MAX_MESSAGE_BYTES,
        common::{
            client_side_sse::BoxedSseResponse,
            http_header::{HEADER_LAST_EVENT_ID, HEADER_SESSION_ID},
        },
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
        },
    },
};

use super::{
    bearer::{Bearer, Refusal, unauthorized},
    events, incoming,
};
use crate::{
    error::{Error, ErrorKind, cause_chain},
    text::excerpt,
};

const MAX_QUOTED: usize = 300;

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(super) struct HttpClient {
    pub(super) client: reqwest::Client,
    pub(super) bearer: Arc<dyn Bearer>,
}

/// Why a request was not sent or not let in, if it is known that the server has not acted on it.
pub(super) fn why_turned_away(error: &HttpError) -> Option<&Error> {
    match error {
        HttpError::Io(cause) => cause.get_ref()?.downcast_ref(),
        _ => None,
    }
}

fn turned_away(why: Error) -> HttpError {
    HttpError::Io(io::Error::other(why))
}

impl HttpClient {
    fn request(
        &self,
        method: Method,
        url: &str,
        session: Option<&str>,
        headers: &Headers,
    ) -> RequestBuilder {
        let request = (self.client.request(method, url))
            .headers(HeaderMap::from_iter(headers.clone()))
            .header(ACCEPT, "text/event-stream, application/json");
        match session {
            Some(session) => request.header(HEADER_SESSION_ID, session),
            None => request,
        }
    }

    /// A server that answers 401 has done nothing, so the request can go again with a new token.
    async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response, HttpError> {
        let token = self.bearer.token().await.map_err(turned_away)?;
        let mut response = with_token(request(), token.as_deref())?.send().await?;
        if let Some(refusal) = Refusal::of(&response)
            && let (StatusCode::UNAUTHORIZED, Some(rejected)) = (refusal.status, &token)
        {
            let fresh = self.bearer.replace(rejected, &refusal).await;
            if let Some(fresh) = fresh.map_err(turned_away)? {
                response = with_token(request(), Some(&fresh))?.send().await?;
            }
        }
        let Some(refusal) = Refusal::of(&response) else {
            return Ok(response);
        };
        Err(turned_away(self.bearer.refused(&refusal).await))
    }
}

fn with_token(request: RequestBuilder, token: Option<&str>) -> Result<RequestBuilder, HttpError> {
    let Some(token) = token else {
        return Ok(request);
    };
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| {
        turned_away(unauthorized(
            "the token for it has a character that HTTP does not allow",
        ))
    })?;
    value.set_sensitive(true);
    Ok(request.headers(HeaderMap::from_iter([(AUTHORIZATION, value)])))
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
        let body = Bytes::from(serde_json::to_vec(&message)?);
        let json = HeaderValue::from_static("application/json");
        let request = || {
            self.request(Method::POST, &url, session.as_deref(), &headers)
                .headers(HeaderMap::from_iter([(CONTENT_TYPE, json.clone())]))
                .body(body.clone())
        };
        let response = self.send(request).await?;
        let status = response.status();
        match (status, message) {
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
        let request = || self.request(Method::DELETE, &url, Some(&session), &headers);
        let response = self.send(request).await;
        // A server need not let its sessions be ended, so any answer will do.
        response.map(drop).map_err(as_text)
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let request = || {
            let request = self.request(Method::GET, &url, session.as_deref(), &headers);
            match &last_event {
                Some(id) => request.header(HEADER_LAST_EVENT_ID, id),
                None => request,
            }
        };
        let response = self.send(request).await.map_err(as_text)?;
        match response.status() {
            _ if is_event_stream(&response) => Ok(events::read(response)),
            StatusCode::NOT_FOUND if session.is_some() => Err(HttpError::SessionExpired),
            StatusCode::METHOD_NOT_ALLOWED => Err(HttpError::ServerDoesNotSupportSse),
            status => Err(unexpected_status(status, "")),
        }
    }
}

/// rmcp logs the failures of the requests that it makes by itself. The URL may hold a key. And a
/// stream that cannot be resumed says nothing of whether its call has run.
fn as_text(error: HttpError) -> HttpError {
    let cause = match error {
        HttpError::Client(error) => cause_chain(&error.without_url()),
        error => cause_chain(&error),
    };
    HttpError::UnexpectedServerResponse(cause.into())
}

fn is_event_stream(response: &Response) -> bool {
    let media_type = header(response, CONTENT_TYPE.as_str()).unwrap_or_default();
    response.status().is_success() && media_type.to_lowercase().starts_with("text/event-stream")
}

fn header(response: &Response, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

/// The answer to the request with this id.
async fn answer(
    id: RequestId,
    response: Response,
) -> Result<StreamableHttpPostResponse, HttpError> {
    let status = response.status();
    let session = header(&response, HEADER_SESSION_ID);
    if is_event_stream(&response) {
        let events = events::read(response);
        return Ok(StreamableHttpPostResponse::Sse(events, session));
    }
    let body = body_of(response).await?;
    let body = String::from_utf8_lossy(&body);
    let mended = incoming::mended(body.trim_start_matches('\u{feff}'));
    let message = match mended
        .and_then(|json| serde_json::from_str::<ServerJsonRpcMessage>(&json).ok())
    {
        _ if is_answer_lost(status) => return Err(unexpected_status(status, &body)),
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

/// Whether a gateway has stopped waiting for the server, which may have gone on.
fn is_answer_lost(status: StatusCode) -> bool {
    matches!(
        status,
        StatusCode::REQUEST_TIMEOUT | StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT
    )
}

/// The failure of a POST. These statuses say that the request was not taken up.
fn unexpected(status: StatusCode, body: &str) -> HttpError {
    let kind = match status.as_u16() {
        429 => ErrorKind::RateLimit,
        400 | 404 | 405 | 406 | 410 | 411 | 413..=415 | 421 | 422 | 431 => ErrorKind::BadRequest,
        _ => return unexpected_status(status, body),
    };
    turned_away(Error::new(kind, quoted(status, body)))
}

fn unexpected_status(status: StatusCode, body: &str) -> HttpError {
    HttpError::UnexpectedServerResponse(quoted(status, body).into())
}

fn quoted(status: StatusCode, body: &str) -> String {
    let body = excerpt(body.trim(), MAX_QUOTED);
    format!("HTTP {status} {body}").trim_end().to_owned()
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
