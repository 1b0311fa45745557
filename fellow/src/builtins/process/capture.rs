//! Passes a program's output on as it comes, and keeps its start and its end in bounded memory.

use memchr::{memrchr, memrchr_iter};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{
    frames::{as_shown, erase_last_line},
    private_keys::PrivateKeys,
};
use crate::{
    Context,
    builtins::{page, secrets::Secrets},
};

/// A longer line is taken in pieces.
const MAX_LINE_BYTES: usize = 64 << 10;
/// A host may queue what it is told, so a flood is not passed on without end.
const MAX_STREAMED_BYTES: usize = 1 << 20;

pub(super) struct Capture<'a> {
    ctx: &'a Context,
    secrets: &'a Secrets,
    private_keys: PrivateKeys,
    unfinished_line: Vec<u8>,
    head: String,
    tail: String,
    /// The size of each of the two.
    half: usize,
    total: usize,
    streamed: usize,
}

impl<'a> Capture<'a> {
    pub(super) fn new(ctx: &'a Context, secrets: &'a Secrets) -> Self {
        Self {
            ctx,
            secrets,
            private_keys: PrivateKeys::default(),
            unfinished_line: Vec::new(),
            head: String::new(),
            tail: String::new(),
            half: page::room(ctx)
                .saturating_sub(page::NOTE_ROOM)
                .max(page::room(ctx) / 2)
                / 2,
            total: 0,
            streamed: 0,
        }
    }

    /// Reads to the end. If this is dropped before that, what it has read is kept.
    pub(super) async fn read(&mut self, mut output: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            self.push(&buffer[..count]);
            // A flood would use up the task's turn each time, and then none of its timers fires.
            tokio::task::yield_now().await;
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        let (lines, rest) = bytes.split_at(memrchr(b'\n', bytes).map_or(0, |end| end + 1));
        if !lines.is_empty() {
            self.unfinished_line.extend_from_slice(lines);
            self.finish_line();
        }
        self.unfinished_line.extend_from_slice(rest);
        if self.unfinished_line.len() > MAX_LINE_BYTES {
            // The frame after the last CR may still be empty, so the one before it stays.
            let earlier_frames = memrchr_iter(b'\r', &self.unfinished_line).nth(1);
            self.unfinished_line.drain(..earlier_frames.unwrap_or(0));
        }
        if self.unfinished_line.len() > MAX_LINE_BYTES {
            self.take_start_of_line();
        }
    }

    fn finish_line(&mut self) {
        let bytes = std::mem::take(&mut self.unfinished_line);
        let text = String::from_utf8_lossy(&bytes);
        let shown = as_shown(&text);
        self.erase(shown.erased_lines);
        self.keep(&shown.text);
    }

    fn erase(&mut self, lines: usize) {
        for _ in 0..lines {
            let is_all_in_head = self.total == self.head.len();
            let last = if is_all_in_head {
                &mut self.head
            } else {
                &mut self.tail
            };
            if last.is_empty() {
                return;
            }
            self.total -= erase_last_line(last);
        }
    }

    /// Leaves the last character, which may be incomplete, and whatever may start a secret.
    fn take_start_of_line(&mut self) {
        let mut bytes = std::mem::take(&mut self.unfinished_line);
        let is_continuation = |byte: &&u8| *byte & 0xc0 == 0x80;
        let trailing = bytes
            .iter()
            .rev()
            .take(3)
            .take_while(is_continuation)
            .count();
        let last_character = bytes.split_off(bytes.len() - trailing - 1);
        let text = String::from_utf8_lossy(&bytes);
        let text = as_shown(&text).text;
        let settled = self.secrets.settled(&text);
        self.unfinished_line = [&text.as_bytes()[settled.len()..], &last_character].concat();
        self.keep(settled);
    }

    fn keep(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let text = self.private_keys.hide(text);
        let text = self.secrets.hide_in_output(&text);
        let before = self.total;
        self.total = before.saturating_add(text.len());
        if self.streamed <= MAX_STREAMED_BYTES {
            self.streamed += text.len();
            self.ctx.log(text.strip_suffix('\n').unwrap_or(&text));
            if self.streamed > MAX_STREAMED_BYTES {
                self.ctx.log("[... the rest is not shown as it comes ...]");
            }
        }
        let is_head_open = before == self.head.len();
        let head_room = if is_head_open { self.half - before } else { 0 };
        let (first, rest) = text.split_at(text.floor_char_boundary(head_room));
        self.head += first;
        self.tail += rest;
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..self.tail.ceil_char_boundary(excess));
    }

    pub(super) fn into_text(mut self) -> String {
        self.finish_line();
        let dropped = self.total - self.head.len() - self.tail.len();
        if dropped > 0 {
            self.head += &format!(
                "\n[... {dropped} bytes cut. To see them, have the program print less or write to a file ...]\n"
            );
        }
        self.head + &self.tail
    }
}
