//! Lets each line of a stdio transport be rewritten before rmcp parses it.

use std::{borrow::Cow, io};

use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex,
};
use tokio_util::sync::CancellationToken;

const BUFFERED_BYTES: usize = 64 << 10;

/// Gives the line to pass on in place of this one, which has no line break.
pub(super) type Rewrite = fn(&str) -> Cow<'_, str>;

/// The lines of `source`, rewritten, and a token that is cancelled just before they end.
pub(super) fn rewritten(
    source: impl AsyncRead + Send + Unpin + 'static,
    rewrite: Rewrite,
) -> (DuplexStream, CancellationToken) {
    let (reader, mut writer) = duplex(BUFFERED_BYTES);
    let ended = CancellationToken::new();
    let ending = ended.clone().drop_guard();
    tokio::spawn(async move {
        if let Err(error) = copy(source, &mut writer, rewrite).await {
            tracing::debug!("an MCP stream ended: {error}");
        }
        drop(ending);
    });
    (reader, ended)
}

async fn copy(
    source: impl AsyncRead + Unpin,
    writer: &mut DuplexStream,
    rewrite: Rewrite,
) -> io::Result<()> {
    let mut source = BufReader::new(source);
    let mut is_within_long_line = false;
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut source).take(DEFAULT_MAX_LINE_LENGTH as u64);
        if limited.read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let is_ended = line.ends_with(b"\n");
        if is_ended && !is_within_long_line {
            let text = String::from_utf8_lossy(&line);
            let text = text.trim_start_matches('\u{feff}').trim_ascii();
            writer.write_all(rewrite(text).as_bytes()).await?;
            writer.write_all(b"\n").await?;
        } else {
            // rmcp refuses a line that is too long, and finds its id without parsing it.
            writer.write_all(&line).await?;
        }
        is_within_long_line = !is_ended;
    }
}
