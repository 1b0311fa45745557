//! Parses a source file at a bounded cost.

use std::{cell::Cell, ops::ControlFlow};

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

use super::language::Language;
use crate::{CommandError, Context};

/// The parser reports after each hundred steps, and its tree grows with each step.
const MAX_REPORTS: usize = 15_000;
/// The parser gets the source in small pieces, which shows how much of it is read again.
const PIECE_BYTES: usize = 512;
/// Some lexers look ahead over all that follows, for each line.
const MAX_READ_BYTES: usize = 64 << 20;

pub(super) fn parse(source: &str, language: Language, ctx: &Context) -> Result<Tree, CommandError> {
    let mut parser = Parser::new();
    parser.set_language(&(language.grammar)())?;
    let reports = Cell::new(0);
    let read_bytes = Cell::new(0);
    let is_too_costly = || reports.get() > MAX_REPORTS || read_bytes.get() > MAX_READ_BYTES;
    let mut go_on = |_: &ParseState| {
        reports.set(reports.get() + 1);
        if is_too_costly() || ctx.is_cancelled() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let mut read = |at: usize, _| {
        let rest = source.as_bytes().get(at..).unwrap_or_default();
        let piece = &rest[..rest.len().min(PIECE_BYTES)];
        read_bytes.set(read_bytes.get() + piece.len());
        piece
    };
    let options = ParseOptions::new().progress_callback(&mut go_on);
    match parser.parse_with_options(&mut read, None, Some(options)) {
        Some(tree) => Ok(tree),
        None if is_too_costly() => Err(CommandError::new(
            "the file takes too much work to parse, as generated code and long runs of comments \
             can. Use search_files or view_file.",
        )),
        None => Err(CommandError::new("the call was cancelled")),
    }
}
