use fellow::{CommandOutput, Context, command, serde_json::json};

// This takes the place of the built-in `view_file`. Its policies and the checks on its paths stay.

#[fellow::input]
pub struct ViewFileInput {
    /// Path to the file, from the workspace
    filepath: String,
    /// The first line to show, counting from 1
    from_line: Option<u64>,
    /// The last line to show
    to_line: Option<u64>,
    /// Put each line's number and a tab before it
    line_numbers: Option<bool>,
}

/// Shows the text of a file, or a range of its lines.
#[command(read_only)]
pub async fn view_file(args: ViewFileInput, ctx: &Context) -> CommandOutput {
    let arguments = json!({
        "filepath": args.filepath,
        "from_line": args.from_line,
        "to_line": args.to_line,
        "line_numbers": args.line_numbers,
    });
    // Here the command's own name means the built-in one. Add your own steps before or after it.
    ctx.call("view_file", arguments).await
}
