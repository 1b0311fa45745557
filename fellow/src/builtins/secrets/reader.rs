//! Hides secrets in a text of any size, while it is read.

use std::io::{self, BufRead, Read};

use encoding_rs::Encoding;

use super::Secrets;

const PIECE_BYTES: u64 = 64 << 10;

pub(in crate::builtins) struct Hiding<'a, R> {
    secrets: &'a Secrets,
    text: io::BufReader<R>,
    max_line_bytes: usize,
    piece: io::Cursor<Vec<u8>>,
    /// Whether to find out `has_invalid_bytes`, which takes time.
    pub(in crate::builtins) checks_encoding: bool,
    pub(in crate::builtins) has_invalid_bytes: bool,
    pub(in crate::builtins) has_hidden: bool,
}

impl<'a, R: Read> Hiding<'a, R> {
    pub(super) fn new(secrets: &'a Secrets, text: R, max_line_bytes: usize) -> Self {
        Self {
            secrets,
            text: io::BufReader::new(text),
            max_line_bytes,
            piece: io::Cursor::new(Vec::with_capacity(PIECE_BYTES as usize)),
            checks_encoding: false,
            has_invalid_bytes: false,
            has_hidden: false,
        }
    }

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
        if self.checks_encoding && Encoding::utf8_valid_up_to(piece) < piece.len() {
            self.has_invalid_bytes = true;
        }
        if self.secrets.may_be_in(piece) {
            let text = String::from_utf8_lossy(piece);
            *piece = self.secrets.hide(&text).into_owned().into_bytes();
            self.has_hidden = true;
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
