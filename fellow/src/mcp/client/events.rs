//! Reads the server-sent events of a response.

use std::io;

use futures_util::{StreamExt, stream};
use reqwest::Response;
use rmcp::transport::{
    async_rw::DEFAULT_MAX_LINE_LENGTH as MAX_MESSAGE_BYTES,
    common::client_side_sse::BoxedSseResponse, streamable_http_client::SseError,
};
use sse_stream::{Sse, SseByteStream};

use super::incoming;

/// The events, with their messages mended. One that is too long fails the stream.
pub(super) fn read(response: Response) -> BoxedSseResponse {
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
    SseByteStream::new(chunks)
        .map(|event| {
            event
                .map(mended)
                .map_err(|error| SseError::Body(error.into()))
        })
        .boxed()
}

fn mended(event: Sse) -> rmcp_sse::Sse {
    rmcp_sse::Sse {
        data: event.data.map(|data| incoming::mend(data.trim()).into()),
        event: event.event,
        id: event.id,
        retry: event.retry,
    }
}

/// The bytes since the last blank line. A line ends with CR, LF or both.
#[derive(Default)]
struct EventLength {
    bytes: usize,
    previous: u8,
}

impl EventLength {
    fn count(&mut self, chunk: &[u8]) -> io::Result<()> {
        for &byte in chunk {
            self.bytes = match (self.previous, byte) {
                (b'\n', b'\n' | b'\r') | (b'\r', b'\r') => 0,
                _ => self.bytes + 1,
            };
            self.previous = byte;
            if self.bytes > MAX_MESSAGE_BYTES {
                return Err(io::Error::other("an event is too long"));
            }
        }
        Ok(())
    }
}
