//! `search_files`.

use std::{
    io, iter,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    findings::Findings,
    folder::{Entry, Folder, Omission, PathError, Place},
    page::{self, excerpt_around},
};
use crate::{CommandError, Context, State, command};

const MAX_THREADS: usize = 8;
/// A thread that took one entry at a time would often wait for the others.
const ENTRIES_AT_ONCE: usize = 32;
const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_REGEX_BYTES: usize = 16 << 20;

#[fellow::input]
pub(super) struct SearchFilesInput {
    /// The folder to search, with all below it, or one file. `.` is the workspace
    directory: String,
    /// The text to find, within one line, in any letter case
    #[schemars(length(min = 1, max = 1000))]
    search: String,
    /// Only files with this extension, such as `py`
    extension: Option<String>,
    /// Read the search as a regex. `(?-i)` at its start makes letter case count
    regex: Option<bool>,
    /// Only files whose name or path fits this glob, such as `test_*.py` or `src/**/*.{ts,tsx}`
    #[schemars(length(max = 1000))]
    glob: Option<String>,
}

/// Finds a text or a regex in files, and gives `path:line: text` for each match. It names what it
/// skips, such as binary files and those that git ignores.
#[command(read_only)]
pub(super) fn search_files(
    args: SearchFilesInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let query = Query {
        matcher: args.matcher()?,
        is_ascii: args.search.is_ascii(),
    };
    let start = folder.place("directory", &args.directory, ctx)?;
    let filter = args.filter()?;
    let entries = start
        .clone()
        .walk(usize::MAX)?
        .take_while(|_| !ctx.is_cancelled())
        .filter(|entry| match entry {
            Ok(entry) if entry.kind.is_dir() => entry.omission.is_some(),
            Ok(entry) => filter.admits(&entry.place, &start),
            Err(_) => true,
        });

    let mut findings = Findings::default();
    for found in search_in_order(entries, &query, &start) {
        if findings.bytes() > page::room(ctx) {
            break;
        }
        found.lines.into_iter().for_each(|line| findings.add(line));
        if let Some((entry, why)) = found.left_out {
            findings.leave_out(&entry, why);
        }
    }
    if ctx.is_cancelled() {
        return Err(CommandError::new("the search was cancelled"));
    }
    let if_cut = "There are more matches. For the rest, name a deeper directory or one file, give \
                  a glob, search for a longer text, or go on with view_file.";
    Ok(findings.into_text(ctx, "No matches found.", if_cut))
}

impl SearchFilesInput {
    fn matcher(&self) -> Result<RegexMatcher, String> {
        if self.search.contains('\n') {
            return Err("the search has a line break, but must be within one line".into());
        }
        RegexMatcherBuilder::new()
            .fixed_strings(self.regex != Some(true))
            .case_insensitive(true)
            .multi_line(true)
            .line_terminator(Some(b'\n'))
            .size_limit(MAX_REGEX_BYTES)
            .build(&self.search)
            .map_err(|error| format!("the regex is not valid: {error}"))
    }

    fn filter(&self) -> Result<Filter, ignore::Error> {
        let extension = self.extension.as_deref().unwrap_or_default();
        let ending = match extension.trim_start_matches(['*', '.']) {
            "" => None,
            extension => Some(format!(".{}", extension.to_lowercase())),
        };
        let written = self.glob.as_deref().unwrap_or_default();
        let pattern = written.strip_prefix('!').unwrap_or(written);
        let glob = match pattern.trim_start_matches("./") {
            "" => None,
            pattern => {
                let mut glob = GitignoreBuilder::new(".");
                glob.allow_unclosed_class(false).case_insensitive(true)?;
                // A `#` at the start would make the line a comment.
                glob.add_line(None, &pattern.replace('#', "\\#"))?;
                Some(glob.build()?)
            }
        };
        Ok(Filter {
            ending,
            glob,
            is_glob_negated: pattern != written,
        })
    }
}

#[derive(Clone)]
struct Query {
    matcher: RegexMatcher,
    is_ascii: bool,
}

struct Filter {
    ending: Option<String>,
    glob: Option<Gitignore>,
    is_glob_negated: bool,
}

impl Filter {
    fn admits(&self, file: &Place<'_>, start: &Place<'_>) -> bool {
        let has_ending = |ending: &String| file.name().to_lowercase().ends_with(ending);
        let fits = |glob: &Gitignore| {
            let is_match = |path: &Path| glob.matched_path_or_any_parents(path, false).is_ignore();
            let is_named = is_match(file.path_from(start)) || is_match(file.path_from_root());
            is_named != self.is_glob_negated
        };
        self.ending.as_ref().is_none_or(has_ending) && self.glob.as_ref().is_none_or(fits)
    }
}

struct Found<'a> {
    lines: Vec<String>,
    /// The entry, if all or a part of it was not searched.
    left_out: Option<(Entry<'a>, Omission)>,
}

impl<'a> Found<'a> {
    fn left_out(entry: Entry<'a>, why: Omission) -> Self {
        Self {
            lines: Vec::new(),
            left_out: Some((entry, why)),
        }
    }
}

/// The threads take files in order, and finish each that they take. So when they stop at a full
/// page, what they have is the true start of the results, the same each time.
fn search_in_order<'a>(
    entries: impl Iterator<Item = Result<Entry<'a>, PathError>> + Send,
    query: &Query,
    start: &Place<'a>,
) -> impl Iterator<Item = Found<'a>> {
    let entries = Mutex::new(entries.enumerate());
    let found_bytes = AtomicUsize::new(0);
    let room = page::room(start.context());
    let next_batch = || {
        if found_bytes.load(Relaxed) > room {
            return None;
        }
        let mut entries = entries.lock().ok()?;
        let batch: Vec<_> = entries.by_ref().take(ENTRIES_AT_ONCE).collect();
        if batch.is_empty() { None } else { Some(batch) }
    };
    let work = || {
        // Threads that share a regex contend for its cache.
        let query = query.clone();
        let mut searcher = SearcherBuilder::new()
            .bom_sniffing(false)
            .heap_limit(Some(MAX_LINE_BYTES))
            .build();
        let mut results = Vec::new();
        for (position, entry) in iter::from_fn(next_batch).flatten() {
            let found = entry
                .and_then(|entry| search_entry(entry, start, &mut searcher, &query))
                .unwrap_or_else(|error| Found {
                    lines: vec![error.as_note()],
                    left_out: None,
                });
            if found.lines.is_empty() && found.left_out.is_none() {
                continue;
            }
            found_bytes.fetch_add(found.lines.iter().map(String::len).sum(), Relaxed);
            results.push((position, found));
        }
        results
    };
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS);
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut results = work();
        for other in others {
            let joined = other.join();
            results.extend(joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, found)| found)
}

fn search_entry<'a>(
    entry: Entry<'a>,
    start: &Place<'_>,
    searcher: &mut Searcher,
    query: &Query,
) -> Result<Found<'a>, PathError> {
    let matcher = &query.matcher;
    match entry.omission {
        Some(why) => return Ok(Found::left_out(entry, why)),
        None if entry.kind.is_symlink() => return Ok(Found::left_out(entry, Omission::Link)),
        None if !entry.kind.is_file() => return Ok(Found::left_out(entry, Omission::Special)),
        None => {}
    }
    let place = &entry.place;
    let content = match place.open() {
        Err(error) if error.is_protected() => {
            return Ok(Found::left_out(entry, Omission::Protected));
        }
        opened => opened?,
    };
    let is_named = place.path_from_root() == start.path_from_root();
    if content.is_binary && !is_named {
        return Ok(Found::left_out(entry, Omission::Binary));
    }
    let mut matches = Matches {
        place,
        matcher,
        lines: Vec::new(),
        room: page::room(place.context()),
    };
    // Whether a line matches must not depend on a secret, or searches could spell it out.
    let secrets = place.secrets();
    let mut text = secrets.hide_while_reading(content.text, MAX_LINE_BYTES);
    text.checks_encoding = !query.is_ascii;
    if let Err(error) = searcher.search_reader(matcher, &mut text, &mut matches) {
        matches.lines.push(place.error(error).as_note());
    }
    let lines = matches.lines;
    let left_out = if text.has_hidden {
        Some((entry, Omission::Secret))
    } else if text.has_invalid_bytes {
        Some((entry, Omission::Encoding))
    } else {
        None
    };
    Ok(Found { lines, left_out })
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
        let focus = focus.map_or(0..0, |focus| focus.start()..focus.end());
        let line = format!(
            "{}:{}: {}\n",
            self.place,
            found.line_number().unwrap_or_default(),
            excerpt_around(&text, focus).replace('\0', "\\0")
        );
        let left = self.room.checked_sub(line.len());
        self.lines.push(line);
        self.room = left.unwrap_or_default();
        Ok(left.is_some())
    }
}
