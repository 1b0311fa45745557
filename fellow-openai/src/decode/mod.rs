//! Turns the bytes of a successful response into a reply.

mod calls;
mod chat;
mod json;
mod responses;

use std::{
    future::ready,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use sse_stream::SseByteStream;

use crate::{Delta, Error, Protocol, Reply};

/// Who hears of a reply while it arrives.
pub(crate) struct Listener<'a> {
    pub(crate) on_delta: &'a (dyn Fn(Delta<'_>) + Sync),
    /// Raised whenever the model has written something.
    pub(crate) progress: &'a AtomicBool,
}

impl Listener<'_> {
    fn emit(&self, delta: Delta<'_>) {
        let (Delta::Text(text) | Delta::Reasoning(text)) = delta;
        if !text.is_empty() {
            self.advance();
            (self.on_delta)(delta);
        }
    }

    fn advance(&self) {
        self.progress.store(true, Ordering::Relaxed);
    }
}

/// Builds a reply in one protocol.
trait Assembler: Default {
    /// Reads a reply that came as one JSON document.
    fn whole(self, json: &str, listener: &Listener<'_>) -> Result<Reply, Error>;

    /// Takes the data of one event, and gives the reply if that was the last.
    fn event(&mut self, json: &str, listener: &Listener<'_>) -> Result<Option<Reply>, Error>;

    /// Ends a stream in which no event was marked as the last.
    fn end(self, saw_done: bool) -> Result<Reply, Error>;
}

/// Reads a reply up to its last event.
pub(crate) async fn assemble(
    protocol: Protocol,
    body: impl Stream<Item = Result<Bytes, Error>> + Unpin,
    listener: &Listener<'_>,
) -> Result<Reply, Error> {
    match protocol {
        Protocol::Chat => read::<chat::Chat>(body, listener).await,
        Protocol::Responses => read::<responses::Responses>(body, listener).await,
    }
}

/// Assembles a reply from the pieces of its body, with no socket or runtime. For fuzzers.
pub fn assemble_pieces(
    protocol: Protocol,
    pieces: &[&[u8]],
    on_delta: &(dyn Fn(Delta<'_>) + Sync),
) -> Result<Reply, Error> {
    let body = stream::iter(pieces).map(|piece| Ok(Bytes::copy_from_slice(piece)));
    let listener = Listener {
        on_delta,
        progress: &AtomicBool::new(false),
    };
    assemble(protocol, body, &listener)
        .now_or_never()
        .unwrap_or_else(|| Err(Error::ended_early()))
}

/// Servers mislabel their bodies, so the first byte decides between events and one document.
async fn read<A: Assembler>(
    mut body: impl Stream<Item = Result<Bytes, Error>> + Unpin,
    listener: &Listener<'_>,
) -> Result<Reply, Error> {
    let first = loop {
        let piece = body.next().await.ok_or_else(Error::ended_early)??;
        if let Some(start) = piece.iter().position(|byte| !byte.is_ascii_whitespace()) {
            break piece.slice(start..);
        }
    };
    // A comment, `data`, `event`, `id`, `retry` or a byte order mark.
    if matches!(first.first(), Some(b':' | b'd' | b'e' | b'i' | b'r' | 0xEF)) {
        return read_events::<A>(stream::once(ready(Ok(first))).chain(body), listener).await;
    }
    let mut bytes = Vec::from(first);
    while let Some(piece) = body.next().await {
        bytes.extend_from_slice(&piece?);
    }
    let json = str::from_utf8(&bytes).map_err(|error| Error::bad_reply(error.to_string()))?;
    A::default().whole(json, listener)
}

async fn read_events<A: Assembler>(
    body: impl Stream<Item = Result<Bytes, Error>>,
    listener: &Listener<'_>,
) -> Result<Reply, Error> {
    // Without this, a last event that lacks its blank line would be dropped unread.
    let closing = stream::once(ready(Ok(Bytes::from_static(b"\n\n"))));
    let mut events = pin!(SseByteStream::new(body.chain(closing)));
    let mut assembler = A::default();
    while let Some(event) = events.next().await {
        let event = event.map_err(framing_error)?;
        match (
            event.event.as_deref(),
            event.data.as_deref().unwrap_or_default().trim_ascii(),
        ) {
            (Some("error"), report) => return Err(Error::reported(None, report)),
            (Some("ping" | "keepalive"), _) | (_, "") => {}
            (_, "[DONE]") => return assembler.end(true),
            (_, json) => {
                if let Some(reply) = assembler.event(json, listener)? {
                    return Ok(reply);
                }
            }
        }
    }
    assembler.end(false)
}

fn framing_error(error: sse_stream::Error) -> Error {
    match error {
        sse_stream::Error::Body(cause) => cause
            .downcast()
            .map_or_else(|other| Error::ended_early().caused_by(other), |own| *own),
        other => Error::bad_reply(format!("the event stream is malformed: {other}")),
    }
}
