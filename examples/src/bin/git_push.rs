//! A command with a side effect, which asks first: commits and pushes the current folder.

use std::process::Command;

use fellow::{Agent, command, commands, policy::RequireUserConfirmation};
use fellow_examples::{client, confirm, plain, show, task};

#[fellow::input]
struct GitPushInput {
    /// The commit message
    message: String,
}

/// Commits all changes and pushes them.
#[command(timeout = "2m")]
fn git_push(args: GitPushInput) -> Result<&'static str, String> {
    let steps: [&[&str]; 3] = [&["add", "."], &["commit", "-m", &args.message], &["push"]];
    steps
        .into_iter()
        .try_for_each(git)
        .map_err(|why| format!("Git push failed: {why}"))?;
    Ok("[OK] Changes pushed to Git.")
}

fn git(arguments: &[&str]) -> Result<(), String> {
    let ran = Command::new("git")
        .args(arguments)
        .env("GIT_TERMINAL_PROMPT", "0")
        .output();
    let ran = ran.map_err(|error| format!("cannot start git: {error}"))?;
    if !ran.status.success() {
        let output = [ran.stdout, ran.stderr].concat();
        return Err(String::from_utf8_lossy(&output).trim().to_owned());
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let agent = Agent::builder(client()?)
        .commands(commands![git_push])
        .policy_for("git_push", RequireUserConfirmation::default())
        .approver(confirm)
        .build()?;
    let task = task().unwrap_or_else(|| "Push my changes, with the message 'Update'.".to_owned());
    println!("{}", plain(show(agent.run(task)).await?.finished()?));
    Ok(())
}
