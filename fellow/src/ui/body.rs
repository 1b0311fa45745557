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

use super::{chunk::Chunk, encoder::RUN_FAILED, page_copy::PageCopy, shown::Shown, source::Source};
use crate::Events;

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

/// The body of a response: the AI SDK's UI message stream for one message.
///
/// Its items never fail, and are a `Result` because that is what web frameworks take, as in axum's
/// `Body::from_stream`. A run that fails ends it with a chunk that says only that.
///
/// When a request to the model is retried, the stream takes back the text of the failed attempt.
#[must_use = "a body gives nothing unless it is sent"]
pub struct Body(BoxStream<'static, String>);

impl Body {
    pub(super) fn new(source: Source) -> Self {
        Self(stream::unfold(Some(source), next_frames).fuse().boxed())
    }

    pub(super) fn of_run(shown: Arc<Shown>, mut events: Events, page: PageCopy) -> Self {
        let begin = async move {
            let beginning = events.beginning().await;
            // A run that finds its conversation finished ends well without a beginning.
            if beginning.is_none() && matches!(events.next().await, Some(Err(_))) {
                return Self::refusal(RUN_FAILED).0;
            }
            Self::new(Source::of_run(shown, events, beginning, &page)).0
        };
        Self(stream::once(begin).flatten().fuse().boxed())
    }

    /// A stream that has only these words, which the SDK makes the message of its `error`.
    pub(super) fn refusal(error_text: &'static str) -> Self {
        let error = frames(vec![Chunk::Error { error_text }]);
        Self(stream::iter([error + DONE]).boxed())
    }

    /// The next piece, without the need for a `StreamExt` trait.
    pub async fn next(&mut self) -> Option<Result<String, Infallible>> {
        self.0.next().await.map(Ok)
    }
}

/// `None` stands for a stream that has ended.
async fn next_frames(source: Option<Source>) -> Option<(String, Option<Source>)> {
    let mut source = source?;
    let keep_alive = tokio::time::Instant::now() + KEEP_ALIVE;
    loop {
        let frames = frames(source.take_chunks());
        if source.has_ended() {
            return Some((frames + DONE, None));
        }
        if !frames.is_empty() {
            return Some((frames, Some(source)));
        }
        let advancing = tokio::time::timeout_at(keep_alive, source.advance());
        if advancing.await.is_err() {
            return Some((":\n\n".to_owned(), Some(source)));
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
