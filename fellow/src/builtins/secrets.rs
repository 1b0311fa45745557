//! The secrets that the commands hide, before they cut a text or send it anywhere.

use std::{
    borrow::Cow,
    io::{self, BufRead, Read},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use memchr::memmem;

use crate::{
    Context, Role,
    scrub::{HIDDEN, Scrubber, in_environment},
};

const PIECE_BYTES: u64 = 64 << 10;

pub(super) struct Secrets {
    scrubber: Scrubber,
    has_hidden_any: AtomicBool,
}

impl Secrets {
    /// These, and the value of each environment variable that is named like a secret.
    pub(super) fn new(values: &[String]) -> Self {
        Self {
            scrubber: Scrubber::new(values.iter().cloned().chain(in_environment())),
            has_hidden_any: AtomicBool::new(false),
        }
    }

    /// The text has as many lines afterwards as before.
    pub(super) fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let shown = self.scrubber.scrub(text);
        if matches!(shown, Cow::Owned(_)) {
            self.has_hidden_any.store(true, Relaxed);
        }
        shown
    }

    /// The text as a model may see it. A line past `max_line_bytes` is passed on in pieces.
    pub(super) fn hide_while_reading<R: Read>(
        &self,
        text: R,
        max_line_bytes: usize,
    ) -> Hiding<'_, R> {
        Hiding {
            secrets: self,
            text: io::BufReader::new(text),
            max_line_bytes,
            piece: io::Cursor::new(Vec::with_capacity(PIECE_BYTES as usize)),
        }
    }

    /// The start of a text that goes on, short of anything that may turn out to be a secret.
    pub(super) fn settled<'a>(&self, text: &'a str) -> &'a str {
        &text[..self.scrubber.settled(text)]
    }

    /// Whether the caller may have read the stand-in: from these commands, from the host's own
    /// filter, or before a restart.
    pub(super) fn was_stand_in_shown(&self, ctx: &Context) -> bool {
        self.has_hidden_any.load(Relaxed)
            || ctx
                .messages()
                .iter()
                .any(|message| message.role() == Role::Tool && message.text().contains(HIDDEN))
    }
}

pub(super) struct Hiding<'a, R> {
    secrets: &'a Secrets,
    text: io::BufReader<R>,
    max_line_bytes: usize,
    piece: io::Cursor<Vec<u8>>,
}

impl<R: Read> Hiding<'_, R> {
    /// Reads whole lines, since no secret that is hidden spans two.
    fn next_piece(&mut self) -> io::Result<()> {
        self.piece.set_position(0);
        let piece = self.piece.get_mut();
        piece.clear();
        self.text.by_ref().take(PIECE_BYTES).read_to_end(piece)?;
        if piece.len() as u64 == PIECE_BYTES {
            let mut rest_of_line = self.text.by_ref().take(self.max_line_bytes as u64);
            rest_of_line.read_until(b'\n', piece)?;
        }
        let mut spellings = self.secrets.scrubber.spellings();
        if spellings.any(|secret| memmem::find(piece, secret.as_bytes()).is_some()) {
            let text = String::from_utf8_lossy(piece);
            *piece = self.secrets.hide(&text).into_owned().into_bytes();
        }
        Ok(())
    }
}

impl<R: Read> Read for Hiding<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.fill_buf()?.is_empty() {
            self.next_piece()?;
        }
        self.piece.read(buffer)
    }
}
