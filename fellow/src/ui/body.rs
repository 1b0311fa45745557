//! The stream of a message, as server-sent events.

use std::{
    convert::Infallible,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_core::Stream;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};

use super::{
    chunk::Chunk,
    encoder::{Encoder, RUN_FAILED},
    shown::Shown,
};
use crate::{Event, Events};

/// The headers of a response whose body is a [`Body`].
pub const HEADERS: [(&str, &str); 4] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-cache"),
    ("x-vercel-ai-ui-message-stream", "v1"),
    // Without this, nginx holds the stream back.
    ("x-accel-buffering", "no"),
];

/// Proxies close a response that is silent for a minute or so, as it is during a long call.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const DONE: &str = "data: [DONE]\n\n";

/// The body of a response: the AI SDK's UI message stream for one run.
///
/// Its items never fail, and are a `Result` because that is what web frameworks take, as in axum's
/// `Body::from_stream`. A run that fails ends it with a chunk that says only that.
#[must_use = "a body gives nothing unless it is sent"]
pub struct Body(BoxStream<'static, String>);

impl Body {
    pub(super) fn new(shown: Arc<Shown>, mut events: Events, continued: Option<String>) -> Self {
        let begin = async move {
            let Some(earlier) = events.recorded_before().await else {
                let error = frames(vec![Chunk::Error {
                    error_text: RUN_FAILED,
                }]);
                return stream::iter([error + DONE]).boxed();
            };
            let mut encoder = Encoder::start(shown, &earlier, continued.as_deref());
            let start = frames(encoder.take_chunks());
            let rest = stream::unfold(Some((encoder, events)), next_frames);
            stream::iter([start]).chain(rest).boxed()
        };
        Self(stream::once(begin).flatten().fuse().boxed())
    }

    /// The next piece, without the need for a `StreamExt` trait.
    pub async fn next(&mut self) -> Option<Result<String, Infallible>> {
        self.0.next().await.map(Ok)
    }
}

/// `None` stands for a run that has ended.
type Source = Option<(Encoder, Events)>;

async fn next_frames(source: Source) -> Option<(String, Source)> {
    let (mut encoder, mut events) = source?;
    let keep_alive = tokio::time::Instant::now() + KEEP_ALIVE;
    loop {
        let Ok(item) = tokio::time::timeout_at(keep_alive, events.next()).await else {
            return Some((":\n\n".to_owned(), Some((encoder, events))));
        };
        match &item {
            Some(Ok(event)) => encoder.encode(event),
            Some(Err(_)) | None => encoder.fail(),
        }
        let frames = frames(encoder.take_chunks());
        if matches!(item, Some(Ok(Event::End { .. }) | Err(_)) | None) {
            return Some((frames + DONE, None));
        }
        if !frames.is_empty() {
            return Some((frames, Some((encoder, events))));
        }
    }
}

fn frames(chunks: Vec<Chunk>) -> String {
    let frame = |chunk: Chunk| format!("data: {}\n\n", serde_json::json!(chunk));
    chunks.into_iter().map(frame).collect()
}

impl Stream for Body {
    type Item = Result<String, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx).map(|frames| frames.map(Ok))
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
