//! Keeps the start and the end of a program's output, in bounded memory.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

pub(super) struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// The size of each of the two.
    half: usize,
    dropped: u64,
}

impl Capture {
    pub(super) fn new(room: usize) -> Self {
        Self {
            head: Vec::new(),
            tail: VecDeque::new(),
            half: room / 2,
            dropped: 0,
        }
    }

    /// Reads to the end. If this is dropped before that, what it has read is kept.
    pub(super) async fn read(&mut self, mut output: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            let (first, rest) = buffer[..count].split_at(count.min(self.half - self.head.len()));
            self.head.extend(first);
            self.tail.extend(rest);
            let excess = self.tail.len().saturating_sub(self.half);
            self.tail.drain(..excess);
            self.dropped += excess as u64;
            // A flood would use up the task's turn each time, and then none of its timers fires.
            tokio::task::yield_now().await;
        }
    }

    pub(super) fn into_text(mut self) -> String {
        if self.dropped > 0 {
            let note = format!(
                "\n[... {} bytes cut. To see them, have the program print less or write to a file ...]\n",
                self.dropped
            );
            self.head.extend(note.bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
