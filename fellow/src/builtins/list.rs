//! `list_files`.

use super::{
    folder::{Entry, Folder},
    page::Page,
};
use crate::{CommandError, Context, State, command};

#[fellow::input]
pub(super) struct ListFilesInput {
    /// The folder to list. The default is the workspace
    directory: Option<String>,
    /// How deep to go: 1 is the folder's own entries
    #[schemars(range(min = 1))]
    max_depth: usize,
    /// Only entries whose name contains this text. It is not a glob
    pattern: Option<String>,
}

/// Lists files and folders, without those that git ignores. A folder ends in `/`.
#[command(read_only)]
pub(super) fn list_files(
    args: ListFilesInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let start = folder.place(args.directory.as_deref().unwrap_or("."))?;
    let pattern = args.pattern.unwrap_or_default();
    let mut page = Page::new(ctx);
    for entry in start.walk(args.max_depth)? {
        if ctx.is_cancelled() {
            return Err(CommandError::new("the listing was cancelled"));
        }
        let line = match entry {
            Ok(Entry { place, .. }) if !place.name().contains(&pattern) => continue,
            Ok(Entry { place, kind }) if kind.is_dir() => format!("{place}/\n"),
            Ok(Entry { place, .. }) => format!("{place}\n"),
            Err(error) => format!("[INFO] Not listed: {error}\n"),
        };
        if !page.add(&line) {
            return Ok(page.finish_with(
                "The list is cut. For the rest, lower max_depth, name a deeper directory, or give a pattern.",
            ));
        }
    }
    Ok(match page.is_empty() {
        true if pattern.contains('*') => {
            page.finish_with("No files found. The pattern is plain text: leave out the `*`.")
        }
        true => page.finish_with("No files found."),
        false => page.finish(),
    })
}
