use fellow::{CommandOutput, Context, command, serde_json::json};

// This takes the place of the built-in `run_command`. Its policies and the checks on its paths stay.

#[fellow::input]
pub struct RunCommandInput {
    /// The program alone: a name such as `git`, or a path
    program: String,
    /// Its arguments, each passed as it is
    #[serde(default)]
    args: Vec<String>,
    /// The folder to run in. The default is the workspace
    directory: Option<String>,
    /// Stop the program after this many seconds
    timeout_seconds: Option<u64>,
}

/// Runs a program, and gives its exit status and output. There is no shell and no input, and what it leaves running in the background is stopped.
#[command]
pub async fn run_command(args: RunCommandInput, ctx: &Context) -> CommandOutput {
    let arguments = json!({
        "program": args.program,
        "args": args.args,
        "directory": args.directory,
        "timeout_seconds": args.timeout_seconds,
    });
    // Here the command's own name means the built-in one. Add your own steps before or after it.
    ctx.call("run_command", arguments).await
}
