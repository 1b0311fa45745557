//! The commands that change files.

mod document;
mod explain;
mod rewrite;

use document::Document;
use rewrite::Rewrite;

use super::folder::Folder;
use crate::{CommandError, Context, Registry, State, command, commands};

const MAX_FILE_BYTES: usize = 16 << 20;

pub(super) fn commands() -> Registry {
    commands![create_file, edit_file, replace_in_file, delete_file]
}

#[fellow::input]
struct FileInput {
    /// Path to the file, from the workspace
    filepath: String,
}

/// Creates an empty file, and any folders that it needs. An existing file is left as it is.
#[command(idempotent)]
fn create_file(args: FileInput, folder: State<Folder>) -> Result<String, CommandError> {
    if args.filepath.ends_with(std::path::is_separator) {
        return Err(CommandError::new(
            "the path names a folder: name a file in it to create both",
        ));
    }
    let place = folder.place(&args.filepath)?;
    let _editing = folder.lock_for_editing();
    Ok(match place.create()? {
        true => format!("[OK] Created {place}"),
        false => format!("[INFO] {place} already exists, and is left as it is."),
    })
}

/// Deletes a file, but never a folder. Of a link, it deletes the link alone.
#[command]
fn delete_file(args: FileInput, folder: State<Folder>) -> Result<String, CommandError> {
    let place = folder.place_of_name(&args.filepath)?;
    let _editing = folder.lock_for_editing();
    place.remove()?;
    Ok(format!("[OK] Deleted {place}"))
}

#[fellow::input]
struct EditFileInput {
    /// Path to the file, from the workspace
    filepath: String,
    /// All that the file will hold
    new_text: String,
}

/// Replaces the whole content of an existing file.
#[command(idempotent)]
fn edit_file(
    args: EditFileInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let place = folder.place(&args.filepath)?;
    let _editing = folder.lock_for_editing();
    let bytes = place
        .read(MAX_FILE_BYTES, ctx)
        .map_err(|error| match error.is_missing() {
            true => CommandError::new(format!("{error}: call create_file first")),
            false => error.into(),
        })?;
    check_size(args.new_text.len())?;
    let document = Document::new(&bytes);
    let old_text = document.text();
    let edited = document.edited(
        &[document.whole()],
        &Rewrite::new(&old_text, &args.new_text),
    );
    check_size(edited.len())?;
    place.write(&edited)?;
    Ok(format!("[OK] Wrote {place}"))
}

#[fellow::input]
struct ReplaceInFileInput {
    /// Path to the file, from the workspace
    filepath: String,
    /// The exact text to replace, with enough around it to match only once
    #[schemars(length(min = 1))]
    old_text: String,
    /// What to put in its place
    new_text: String,
    /// Replace every match
    replace_all: Option<bool>,
}

/// Replaces a piece of text in a file, and shows the change.
#[command]
fn replace_in_file(
    args: ReplaceInFileInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let place = folder.place(&args.filepath)?;
    let _editing = folder.lock_for_editing();
    let bytes = place.read(MAX_FILE_BYTES, ctx)?;
    let document = Document::new(&bytes);
    let old_text = args.old_text.replace("\r\n", "\n");

    let matches = document.matches(&old_text);
    let unchanged = |why| Err(CommandError::new(format!("{place} is unchanged: {why}")));
    if matches.is_empty() {
        return unchanged(explain::no_match(&document.text(), &old_text));
    }
    if args.replace_all != Some(true)
        && let Some(lines) = document.lines_if_ambiguous(&matches, &old_text)
    {
        return unchanged(explain::many_matches(&lines));
    }
    check_size(matches.len().saturating_mul(args.new_text.len()))?;
    let edited = document.edited(&matches, &Rewrite::new(&old_text, &args.new_text));
    if edited == bytes {
        return Ok(format!(
            "[INFO] {place} is unchanged: new_text is the same as old_text."
        ));
    }
    check_size(edited.len())?;
    place.write(&edited)?;

    let diff = explain::diff(&document.text(), &Document::new(&edited).text());
    let plural = if matches.len() == 1 { "" } else { "es" };
    Ok(format!(
        "[OK] Replaced {} match{plural} in {place}\n{diff}",
        matches.len()
    ))
}

fn check_size(bytes: usize) -> Result<(), CommandError> {
    if bytes <= MAX_FILE_BYTES {
        return Ok(());
    }
    let limit = MAX_FILE_BYTES >> 20;
    Err(CommandError::new(format!(
        "the file is unchanged: it would be larger than {limit} MiB"
    )))
}
