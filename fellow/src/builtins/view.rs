//! `view_file`.

use std::io::{self, BufRead, BufReader, Read};

use super::{
    folder::Folder,
    page::{self, Page},
};
use crate::{CommandError, Context, State, command};

#[fellow::input]
pub(super) struct ViewFileInput {
    /// Path to the file, from the workspace
    filepath: String,
    /// The first line to show, counting from 1
    from_line: Option<u64>,
    /// The last line to show
    to_line: Option<u64>,
}

/// Shows the text of a file, or a range of its lines.
#[command(read_only)]
pub(super) fn view_file(
    args: ViewFileInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let (from, to) = (
        args.from_line.unwrap_or(1).max(1),
        args.to_line.unwrap_or(u64::MAX),
    );
    if to < from {
        return Err(CommandError::new(format!(
            "to_line ({to}) is before from_line ({from})"
        )));
    }
    let place = folder.place(&args.filepath)?;
    let text = BufReader::with_capacity(64 << 10, place.open_text(ctx)?);
    Ok(show(text, from, to, ctx).map_err(|error| place.error(error))?)
}

fn show(mut text: impl BufRead, from: u64, to: u64, ctx: &Context) -> io::Result<String> {
    let mut skipped = 0;
    while skipped + 1 < from && text.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    let (mut page, mut bytes) = (Page::new(ctx), Vec::new());
    // Enough to tell that a line does not fit, however long it is.
    let longest = (page::room(ctx) as u64).saturating_add(2);
    for number in from..=to {
        bytes.clear();
        if text.by_ref().take(longest).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        let line = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        if page.add(&line) {
            continue;
        }
        if !page.is_empty() {
            return Ok(page.finish_with(&format!(
                "Cut after line {}. For the rest, call view_file with from_line={number}.",
                number - 1
            )));
        }
        page.fill(&line);
        return Ok(page.finish_with(&format!(
            "Line {number} is too long, and is cut. search_files shows the text around a match in \
             it. For any lines after it, call view_file with from_line={}.",
            number.saturating_add(1)
        )));
    }
    Ok(match skipped {
        _ if !page.is_empty() => page.finish(),
        0 => page.finish_with("The file is empty."),
        _ => page.finish_with(&format!(
            "There is no line {from}: the last is line {skipped}."
        )),
    })
}
