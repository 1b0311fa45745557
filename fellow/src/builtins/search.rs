//! `search_files`.

use std::{
    io,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};

use super::{
    folder::{Entry, Folder, PathError, Place},
    page::{self, Page, excerpt_around},
};
use crate::{CommandError, Context, State, command};

const MAX_THREADS: usize = 8;
const MAX_LINE_BYTES: usize = 64 << 20;

#[fellow::input]
pub(super) struct SearchFilesInput {
    /// The folder to search, with all below it, or one file. `.` is the workspace
    directory: String,
    /// The text to find, within one line, in any letter case. It is not a regex
    #[schemars(length(min = 1, max = 1000))]
    search: String,
    /// Only files with this extension, such as `py`
    extension: Option<String>,
}

/// Finds a text in files, and gives `path:line: text` for each match. It skips binary files and
/// those that git ignores.
#[command(read_only)]
pub(super) fn search_files(
    args: SearchFilesInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    if args.search.contains('\n') {
        return Err(CommandError::new(
            "the search has a line break, but must be within one line",
        ));
    }
    let matcher = RegexMatcherBuilder::new()
        .fixed_strings(true)
        .case_insensitive(true)
        .line_terminator(Some(b'\n'))
        .build(&args.search)?;
    let extension = args
        .extension
        .as_deref()
        .unwrap_or_default()
        .trim_start_matches(['*', '.']);
    let ending = format!(".{}", extension.to_lowercase());
    let is_wanted = |Entry { place, kind }: &Entry<'_>| {
        kind.is_file() && (extension.is_empty() || place.name().to_lowercase().ends_with(&ending))
    };
    let files = folder.place(&args.directory)?.walk(usize::MAX)?;
    let files = files.take_while(|_| !ctx.is_cancelled());
    let files = files.filter(|entry| entry.as_ref().map_or(true, is_wanted));

    let lines = search_in_order(files, &matcher, ctx);
    if ctx.is_cancelled() {
        return Err(CommandError::new("the search was cancelled"));
    }
    let mut page = Page::new(ctx);
    Ok(match lines.iter().all(|line| page.add(line)) {
        true if lines.is_empty() => page.finish_with("No matches found."),
        true => page.finish(),
        false => page.finish_with(
            "There are more matches. For the rest, name a deeper directory or one file, give an \
             extension, search for a longer text, or go on with view_file.",
        ),
    })
}

/// The threads take files in order, and finish each that they take. So when they stop at a full
/// page, what they have is the true start of the results, the same each time.
fn search_in_order<'a>(
    files: impl Iterator<Item = Result<Entry<'a>, PathError>> + Send,
    matcher: &RegexMatcher,
    ctx: &Context,
) -> Vec<String> {
    let (files, found_bytes) = (Mutex::new(files.enumerate()), AtomicUsize::new(0));
    let (room, next) = (page::room(ctx), || files.lock().ok()?.next());
    let work = || {
        // Threads that share a regex contend for its cache.
        let (matcher, mut found) = (matcher.clone(), Vec::new());
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE_BYTES))
            .build();
        while found_bytes.load(Relaxed) <= room
            && let Some((position, file)) = next()
        {
            let lines = file
                .and_then(|file| search_file(&file.place, &mut searcher, &matcher, ctx))
                .unwrap_or_else(|error| vec![format!("[INFO] Not searched: {error}\n")]);
            if !lines.is_empty() {
                found_bytes.fetch_add(lines.iter().map(String::len).sum(), Relaxed);
                found.push((position, lines));
            }
        }
        found
    };
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS);
    let mut found = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut found = work();
        for other in others {
            found.extend(
                other
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        found
    });
    found.sort_unstable_by_key(|(position, _)| *position);
    found.into_iter().flat_map(|(_, lines)| lines).collect()
}

fn search_file(
    place: &Place<'_>,
    searcher: &mut Searcher,
    matcher: &RegexMatcher,
    ctx: &Context,
) -> Result<Vec<String>, PathError> {
    let mut matches = Matches {
        place,
        matcher,
        lines: Vec::new(),
        room: page::room(ctx),
    };
    let searched = searcher.search_reader(matcher, place.open(ctx)?, &mut matches);
    searched
        .map(|()| matches.lines)
        .map_err(|error| place.error(error))
}

/// One file's matching lines, up to the first that overfills a page.
struct Matches<'a> {
    place: &'a Place<'a>,
    matcher: &'a RegexMatcher,
    lines: Vec<String>,
    room: usize,
}

impl Sink for Matches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let text = String::from_utf8_lossy(found.bytes().trim_ascii());
        let focus = self.matcher.find(text.as_bytes()).ok().flatten();
        let text = excerpt_around(
            &text,
            focus.map_or(0..0, |focus| focus.start()..focus.end()),
        );
        let line = format!(
            "{}:{}: {text}\n",
            self.place,
            found.line_number().unwrap_or_default()
        );
        let left = self.room.checked_sub(line.len());
        self.lines.push(line);
        self.room = left.unwrap_or_default();
        Ok(left.is_some())
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.lines.clear();
        Ok(false)
    }
}
