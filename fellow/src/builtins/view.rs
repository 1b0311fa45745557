//! `view_file`.

use std::{
    io::{self, BufRead, BufReader, Read},
    ops::RangeInclusive,
};

use super::{
    folder::{Folder, MAX_EDITED_BYTES, Place},
    page::{self, Page},
    seen,
};
use crate::{CommandError, Context, State, command, text_file::decoding};

#[fellow::input]
pub(super) struct ViewFileInput {
    /// Path to the file, from the workspace
    filepath: String,
    /// The first line to show, counting from 1
    from_line: Option<u64>,
    /// The last line to show
    to_line: Option<u64>,
    /// Put each line's number and a tab before it
    line_numbers: Option<bool>,
}

struct View {
    text: String,
    /// How many lines it shows in full.
    whole_lines: usize,
}

/// Shows the text of a file, or a range of its lines.
#[command(read_only)]
pub(super) fn view_file(
    args: ViewFileInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let (from, to) = args.lines().into_inner();
    if to < from {
        return Err(CommandError::new(format!(
            "to_line ({to}) is before from_line ({from})"
        )));
    }
    let place = folder.file(&args.filepath, ctx)?;
    if place.regular_file()?.len() > MAX_EDITED_BYTES as u64 {
        let view = show(place.open_text()?, &args, &place);
        return Ok(view.map_err(|error| place.error(error))?.text);
    }
    let bytes = place.read(MAX_EDITED_BYTES)?;
    let view = show(decoding(&bytes[..]), &args, &place)?;
    let first = usize::try_from(from - 1).unwrap_or(usize::MAX);
    seen::note_view(&place, &bytes, first..first + view.whole_lines)?;
    Ok(view.text)
}

impl ViewFileInput {
    fn lines(&self) -> RangeInclusive<u64> {
        self.from_line.unwrap_or(1).max(1)..=self.to_line.unwrap_or(u64::MAX)
    }
}

fn show(text: impl Read, args: &ViewFileInput, place: &Place<'_>) -> io::Result<View> {
    let mut text = BufReader::with_capacity(64 << 10, text);
    let from = *args.lines().start();
    let mut skipped = 0;
    while skipped + 1 < from && text.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    let secrets = place.secrets();
    let mut page = Page::new(place.context());
    // Enough to tell that a line does not fit, however long it is.
    let longest = page::room(place.context()).saturating_add(2);
    let mut bytes = Vec::new();
    let mut whole_lines = 0;
    let mut note = None;
    for number in args.lines() {
        bytes.clear();
        if text
            .by_ref()
            .take(longest as u64)
            .read_until(b'\n', &mut bytes)?
            == 0
        {
            break;
        }
        let is_whole = bytes.len() < longest;
        let line = String::from_utf8_lossy(&bytes);
        let mut line = secrets.hide(if is_whole {
            &line
        } else {
            secrets.settled(&line)
        });
        if args.line_numbers == Some(true) {
            line = format!("{number}\t{line}").into();
        }
        if is_whole && page.add(&line) {
            whole_lines += 1;
            continue;
        }
        note = Some(if page.is_empty() {
            page.fill(&line);
            format!(
                "Line {number} is too long, and is cut. search_files shows the text around a match \
                 in it. For any lines after it, call view_file with from_line={}.",
                number.saturating_add(1)
            )
        } else {
            format!(
                "Cut after line {}. For the rest, call view_file with from_line={number}.",
                number - 1
            )
        });
        break;
    }
    let text = match note {
        Some(note) => page.finish_with(&note),
        None if !page.is_empty() => page.finish(),
        None if skipped == 0 => page.finish_with("The file is empty."),
        None => page.finish_with(&format!(
            "There is no line {from}: the last is line {skipped}."
        )),
    };
    Ok(View { text, whole_lines })
}
