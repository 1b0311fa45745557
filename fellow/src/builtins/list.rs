//! `list_files`.

use super::{findings::Findings, folder::Folder, page};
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
    let start = folder.place("directory", args.directory.as_deref().unwrap_or("."), ctx)?;
    let pattern = args.pattern.unwrap_or_default();
    let mut findings = Findings::default();
    for entry in start.walk(args.max_depth)? {
        if ctx.is_cancelled() {
            return Err(CommandError::new("the listing was cancelled"));
        }
        if findings.bytes() > page::room(ctx) {
            break;
        }
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                findings.add(error.as_note());
                continue;
            }
        };
        let fits = entry.place.name().contains(&pattern);
        match entry.omission {
            Some(why) if fits || entry.kind.is_dir() => findings.leave_out(&entry, why),
            None if fits => findings.add(format!("{entry}\n")),
            _ => {}
        }
    }
    let if_empty = if pattern.contains('*') {
        "No files found. The pattern is plain text: leave out the `*`."
    } else {
        "No files found."
    };
    let if_cut = "The list is cut. For the rest, lower max_depth, name a deeper directory, or give a pattern.";
    Ok(findings.into_text(ctx, if_empty, if_cut))
}
