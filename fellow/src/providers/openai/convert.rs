//! Between Fellow's types and the wire crate's. These are functions because `From` would be public.

use fellow_openai as wire;

use crate::{
    client::{Delta, Finish, Reply, Usage},
    error::{Error, ErrorKind},
    message::{Call, Message, Part, Role},
};

pub(super) fn role(message: &Message) -> wire::Role<'_> {
    match message.role() {
        Role::System => wire::Role::System,
        Role::User => wire::Role::User,
        Role::Assistant => wire::Role::Assistant,
        Role::Tool => wire::Role::Tool(message.call_id().unwrap_or_default()),
    }
}

pub(super) fn message<'a>(message: &'a Message, origin: &str) -> wire::Message<'a> {
    let parts = message.parts().iter().map(|part| match part {
        Part::Text(text) => wire::Part::Text(text),
        Part::Image(image) => wire::Part::Image(image.url()),
        Part::Document(_) => wire::Part::Text("[A document that cannot be sent.]"),
    });
    let calls = message.calls().iter().map(|call| wire::Call {
        id: call.id(),
        name: call.name(),
        arguments: call.arguments(),
    });
    wire::Message {
        role: role(message),
        parts: parts.collect(),
        calls: calls.collect(),
        opaque: message.opaque(origin),
    }
}

pub(super) fn delta(delta: wire::Delta<'_>) -> Delta<'_> {
    match delta {
        wire::Delta::Text(text) => Delta::Text(text),
        wire::Delta::Reasoning(text) => Delta::Reasoning(text),
    }
}

pub(super) fn reply(reply: wire::Reply, origin: &str) -> Reply {
    let calls = reply
        .calls
        .into_iter()
        .map(|call| Call::new(call.id, call.name, call.arguments));
    let mut message = Message::assistant(reply.text).with_calls(calls.collect());
    if let Some(opaque) = reply.opaque {
        message = message.with_opaque(origin, opaque);
    }
    let finish = match reply.finish {
        wire::Finish::Complete => Finish::Complete,
        wire::Finish::Refusal => Finish::Refusal,
        wire::Finish::Length => Finish::Length,
        wire::Finish::ContentFilter => Finish::ContentFilter,
    };
    let usage = Usage::new(reply.usage.input, reply.usage.output)
        .with_cached_tokens(reply.usage.cached)
        .with_reasoning_tokens(reply.usage.reasoning);
    Reply::new(message).with_finish(finish).with_usage(usage)
}

pub(super) fn error(failure: wire::Error) -> Error {
    let kind = match failure.kind {
        wire::ErrorKind::Authentication => ErrorKind::Authentication,
        wire::ErrorKind::RateLimit => ErrorKind::RateLimit,
        wire::ErrorKind::Quota => ErrorKind::Quota,
        wire::ErrorKind::ContextOverflow => ErrorKind::ContextOverflow,
        wire::ErrorKind::BadRequest => ErrorKind::BadRequest,
        wire::ErrorKind::Server => ErrorKind::Server,
        wire::ErrorKind::Network => ErrorKind::Network,
        wire::ErrorKind::Timeout => ErrorKind::Timeout,
        wire::ErrorKind::BadReply => ErrorKind::BadReply,
        wire::ErrorKind::Setup => ErrorKind::Setup,
    };
    let mut error = Error::new(kind, failure.message);
    if let Some(status) = failure.status {
        error = error.with_status(status);
    }
    if let Some(wait) = failure.retry_after {
        error = error.with_retry_after(wait);
    }
    if let Some(retryable) = failure.retryable {
        error = error.with_retryable(retryable);
    }
    if let Some(source) = failure.source {
        error = error.with_source(source);
    }
    error
}
