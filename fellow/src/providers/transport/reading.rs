//! Hands the body of a successful response to a decoder, as events or as one document.

use std::{future::ready, pin::pin};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use sse_stream::SseByteStream;

use super::{
    decoder::{Decoder, Fault, Listener},
    surrogates::Surrogates,
};
use crate::{client::Reply, message::arguments::is_sparse_enough};

/// Reads a reply up to its last event.
pub(crate) async fn read_body(
    decoder: Box<dyn Decoder + '_>,
    body: impl Stream<Item = Result<Bytes, Fault>> + Unpin,
    mut listener: Listener<'_>,
) -> Result<Reply, Fault> {
    let reply = decode(decoder, body, &mut listener).await?;
    Ok(listener.finish(reply))
}

async fn decode(
    decoder: Box<dyn Decoder + '_>,
    mut body: impl Stream<Item = Result<Bytes, Fault>> + Unpin,
    listener: &mut Listener<'_>,
) -> Result<Reply, Fault> {
    let first = loop {
        let piece = body.next().await.ok_or_else(Fault::ended_early)??;
        if let Some(start) = piece.iter().position(|byte| !byte.is_ascii_whitespace()) {
            break piece.slice(start..);
        }
    };
    // Servers mislabel their bodies, so the first byte decides. A page is quoted in the error.
    if !matches!(first.first(), Some(b'{' | b'[' | b'<')) {
        return read_events(
            decoder,
            stream::once(ready(Ok(first))).chain(body),
            listener,
        )
        .await;
    }
    let mut bytes = Vec::from(first);
    while let Some(piece) = body.next().await {
        bytes.extend_from_slice(&piece?);
    }
    let json = str::from_utf8(&bytes).map_err(|error| Fault::Unreadable(error.to_string()))?;
    check_density(json)?;
    decoder.whole(json, listener)
}

async fn read_events(
    mut decoder: Box<dyn Decoder + '_>,
    body: impl Stream<Item = Result<Bytes, Fault>>,
    listener: &mut Listener<'_>,
) -> Result<Reply, Fault> {
    // Without this, a last event that lacks its blank line would be dropped unread.
    let closing = stream::once(ready(Ok(Bytes::from_static(b"\n\n"))));
    let mut events = pin!(SseByteStream::new(body.chain(closing)));
    let mut surrogates = Surrogates::default();
    while let Some(event) = events.next().await {
        let event = event.map_err(framing_fault)?;
        let name = event.event.as_deref().unwrap_or_default();
        let data = event.data.as_deref().unwrap_or_default().trim_ascii();
        match (name, data) {
            ("error", report) => return Err(Fault::Reported(report.to_owned())),
            (_, "") => {}
            (_, "[DONE]") => return decoder.end(true),
            _ if matches!(name, "" | "message") || decoder.knows_event(name, data) => {
                check_density(data)?;
                if let Some(reply) = decoder.event(&surrogates.join(data), listener)? {
                    return Ok(reply);
                }
            }
            ("ping" | "keepalive", _) => listener.ping(),
            _ => {}
        }
    }
    decoder.end(false)
}

fn check_density(json: &str) -> Result<(), Fault> {
    if is_sparse_enough(json) {
        return Ok(());
    }
    let why = "the reply holds too many JSON values for its size";
    Err(Fault::Unreadable(why.to_owned()))
}

fn framing_fault(error: sse_stream::Error) -> Fault {
    match error {
        sse_stream::Error::Body(cause) => cause
            .downcast()
            .map_or_else(|_| Fault::ended_early(), |own| *own),
        other => Fault::Unreadable(format!("the event stream is malformed: {other}")),
    }
}
