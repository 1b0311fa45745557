//! Reads the body of a response with no socket or runtime, for fuzzers and property tests.

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};

use super::transport::{Decoder, Fault, Listener, Progress, read_body};
use crate::client::{Reply, Request};

/// The reply in these pieces of a body, or `None` if there is none or the protocol is unknown.
pub fn __read_body(protocol: &str, pieces: &[&[u8]], request: Request<'_>) -> Option<Reply> {
    let decoder: Box<dyn Decoder> = match protocol {
        #[cfg(feature = "openai")]
        "chat" => Box::new(super::openai::ChatDecoder::new(protocol, &[])),
        #[cfg(feature = "openai")]
        "responses" => Box::new(super::openai::ResponsesDecoder::new(protocol)),
        #[cfg(feature = "anthropic")]
        "messages" => Box::new(super::anthropic::MessagesDecoder::new(protocol, None)),
        #[cfg(feature = "gemini")]
        "generate" => Box::new(super::gemini::GenerateDecoder::new(protocol, &[], None)),
        _ => return None,
    };
    let body = stream::iter(pieces).map(|piece| Ok::<_, Fault>(Bytes::copy_from_slice(piece)));
    let progress = Progress::default();
    let listener = Listener::new(request, &progress);
    read_body(decoder, body, listener).now_or_never()?.ok()
}
