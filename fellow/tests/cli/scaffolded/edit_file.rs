use fellow::{CommandOutput, Context, command, serde_json::json};

// This takes the place of the built-in `edit_file`. Its policies and the checks on its paths stay.

#[fellow::input]
pub struct EditFileInput {
    /// Path to the file, from the workspace
    filepath: String,
    /// All that the file will hold
    new_text: String,
}

/// Replaces the whole content of an existing file. Unless it is empty, read it with view_file first.
#[command(distinct_by = "filepath")]
pub async fn edit_file(args: EditFileInput, ctx: &Context) -> CommandOutput {
    let arguments = json!({
        "filepath": args.filepath,
        "new_text": args.new_text,
    });
    // Here the command's own name means the built-in one. Add your own steps before or after it.
    ctx.call("edit_file", arguments).await
}
