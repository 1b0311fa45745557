//! The built-in commands at work on a folder, with `delete_file` overridden to spare marked files.
//!
//! Usage: `coding_agent FOLDER TASK...`. It asks on the terminal before it deletes or runs anything.

use std::{env, io};

use fellow::{Agent, CommandOutput, Context, PendingCall, Registry, State, builtins, command};
use fellow_examples::{client, plain, show};
use serde_json::json;

const USAGE: &str = "usage: coding_agent FOLDER TASK...";
const INSTRUCTIONS: &str = "You work on the project in the workspace. Read a file before you change \
                            it, keep changes small, and run the tests before you answer.";

/// The commands as they come, for the override to build on.
struct Originals(Registry);

#[fellow::input]
struct DeleteFileInput {
    /// Path to the file, from the workspace
    filepath: String,
}

/// Deletes a file, unless it holds the marker DO NOT DELETE.
#[command]
async fn delete_file(
    args: DeleteFileInput,
    ctx: &Context,
    originals: State<Originals>,
) -> CommandOutput {
    let search = json!({ "directory": args.filepath, "search": "DO NOT DELETE" });
    let found = originals.0.call("search_files", search, ctx).await;
    if found.text() != "[INFO] No matches found." {
        return CommandOutput::error(format!("not deleted: {found}"));
    }
    originals
        .0
        .call("delete_file", json!({ "filepath": args.filepath }), ctx)
        .await
}

async fn ask_the_user(call: PendingCall) -> bool {
    eprint!("{} [y/N] ", plain(call.reason()));
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await;
    matches!(answer, Ok(Some(Ok(line))) if matches!(line.trim(), "y" | "Y" | "yes"))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let words: Vec<_> = env::args().skip(1).collect();
    let [folder, task @ ..] = &words[..] else {
        anyhow::bail!(USAGE);
    };
    anyhow::ensure!(!task.is_empty(), USAGE);

    let mut commands = builtins::all(folder)?;
    // The override inherits the approval, so the original need not ask a second time.
    let mut originals = commands.clone();
    originals.clear_policies_for("delete_file");
    commands.add(delete_file::command());

    let agent = Agent::builder(client()?)
        .instructions(INSTRUCTIONS)
        .commands(commands)
        .state(Originals(originals))
        .approver(ask_the_user)
        .build()?;
    // Ctrl-C does not reach a program that the agent started, but cancelling the run does.
    let outcome = show(agent.run(task.join(" ")).cancel_on(tokio::signal::ctrl_c())).await?;
    let answer = outcome.finished().unwrap_or_else(|error| {
        eprintln!("{error}");
        // Returning would wait for a question that is still open on the terminal.
        std::process::exit(1);
    });
    println!("{}", plain(answer));
    Ok(())
}
