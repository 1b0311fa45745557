//! Reads the body of a response with no socket or runtime, for fuzzers and property tests.

use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};

use super::transport::{Decoder, Fault, Listener, read_body};
use crate::client::{Reply, Request};

/// The reply in these pieces of a body, or `None` if there is none or the protocol is unknown.
pub fn __read_body(protocol: &str, pieces: &[&[u8]], request: Request<'_>) -> Option<Reply> {
    match protocol {
        #[cfg(feature = "openai")]
        "chat" => read(
            super::openai::ChatDecoder::new(protocol, &[]),
            pieces,
            request,
        ),
        #[cfg(feature = "openai")]
        "responses" => read(
            super::openai::ResponsesDecoder::new(protocol, &[]),
            pieces,
            request,
        ),
        #[cfg(feature = "anthropic")]
        "messages" => read(
            super::anthropic::MessagesDecoder::new(protocol),
            pieces,
            request,
        ),
        #[cfg(feature = "gemini")]
        "generate" => read(
            super::gemini::GenerateDecoder::new(protocol, &[]),
            pieces,
            request,
        ),
        _ => None,
    }
}

fn read(decoder: impl Decoder, pieces: &[&[u8]], request: Request<'_>) -> Option<Reply> {
    let body = stream::iter(pieces).map(|piece| Ok::<_, Fault>(Bytes::copy_from_slice(piece)));
    let progress = AtomicBool::new(false);
    let listener = Listener::new(request, &progress);
    read_body(decoder, body, &listener).now_or_never()?.ok()
}
