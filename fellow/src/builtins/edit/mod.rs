//! The commands that change files.

mod change;
mod document;
mod explain;
mod guard;
mod rewrite;

use serde::Deserialize;

use change::{EditFileInput, ReplaceInFileInput};

use super::{folder::Folder, seen};
use crate::{Command, CommandError, Context, PendingCall, Registry, State, command, commands};

pub(super) fn commands() -> Registry {
    let commands = commands![
        create_file,
        edit_file,
        replace_in_file,
        move_file,
        delete_file
    ];
    let for_one_file = |command: &Command| command.clone().distinct_by(["filepath"]);
    commands.iter().map(for_one_file).collect()
}

/// The whole diff of a call to one of the two edits.
pub(super) fn preview(call: &PendingCall, folder: &Folder) -> Option<String> {
    let ctx = Context::default();
    let arguments = call.arguments();
    let place = folder
        .file(arguments.get("filepath")?.as_str()?, &ctx)
        .ok()?;
    let change = match call.name() {
        "edit_file" => EditFileInput::deserialize(arguments).ok()?.change(&place),
        "replace_in_file" => ReplaceInFileInput::deserialize(arguments)
            .ok()?
            .change(&place),
        _ => return None,
    };
    let [before, after] = change.ok()?.texts(&place);
    let diff = explain::compare(&before, &after);
    let changes = diff.unified_diff().to_string();
    Some(
        format!("--- {place}\n+++ {place}\n{changes}")
            .trim_end_matches('\n')
            .to_owned(),
    )
}

#[fellow::input]
struct FileInput {
    /// Path to the file, from the workspace
    filepath: String,
}

/// Creates an empty file, and any folders that it needs. An existing file is left as it is.
#[command(idempotent)]
fn create_file(
    args: FileInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    check_names_file(&args.filepath)?;
    let place = folder.file(&args.filepath, ctx)?;
    let _editing = place.lock_for_editing()?;
    Ok(if place.create()? {
        format!("[OK] Created {place}")
    } else {
        format!("[INFO] {place} already exists, and is left as it is.")
    })
}

/// Deletes a file, but never a folder. Of a link, it deletes the link alone.
#[command]
fn delete_file(
    args: FileInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let place = folder.file_or_link(&args.filepath, ctx)?;
    let _editing = place.lock_for_editing()?;
    place.remove()?;
    Ok(format!("[OK] Deleted {place}"))
}

#[fellow::input]
struct MoveFileInput {
    /// Path to the file, from the workspace
    filepath: String,
    /// Its new path, with its name, from the workspace
    destination: String,
}

/// Moves or renames a file, and creates any folders that it needs. It never replaces another file.
#[command]
fn move_file(
    args: MoveFileInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    check_names_file(&args.destination)?;
    let place = folder.file_or_link(&args.filepath, ctx)?;
    let destination = folder.place("destination", &args.destination, ctx)?;
    let _editing = place.lock_for_editing()?;
    place.move_to(&destination)?;
    seen::note_move(&place, &destination)?;
    Ok(format!("[OK] Moved {place} to {destination}"))
}

/// Replaces the whole content of an existing file. Unless it is empty, read it with view_file first.
#[command(idempotent)]
fn edit_file(
    args: EditFileInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let place = folder.file(&args.filepath, ctx)?;
    let _editing = place.lock_for_editing()?;
    let change = args.change(&place)?;
    place.write(&change.before, &change.after)?;
    seen::note_rewrite(&place, &change.after)?;
    Ok(format!("[OK] Wrote {place}"))
}

/// Replaces a piece of text in a file, and shows the change.
#[command]
fn replace_in_file(
    args: ReplaceInFileInput,
    ctx: &Context,
    folder: State<Folder>,
) -> Result<String, CommandError> {
    let place = folder.file(&args.filepath, ctx)?;
    let _editing = place.lock_for_editing()?;
    let change = args.change(&place)?;
    if change.after == change.before {
        return Ok(format!(
            "[INFO] {place} is unchanged: new_text is the same as old_text."
        ));
    }
    place.write(&change.before, &change.after)?;

    let [before, after] = change.texts(&place);
    let diff = explain::compare(&before, &after);
    seen::note_replacement(&place, &change.before, &change.after, diff.ops())?;
    let plural = if change.count == 1 { "" } else { "es" };
    Ok(format!(
        "[OK] Replaced {} match{plural} in {place}\n{}",
        change.count,
        explain::short_diff(&diff)
    ))
}

fn check_names_file(path: &str) -> Result<(), &'static str> {
    if path.ends_with(std::path::is_separator) {
        return Err("the path names a folder: name a file in it to create both");
    }
    Ok(())
}
