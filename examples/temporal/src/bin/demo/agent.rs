//! The demo's agent. It knows nothing of Temporal.

use std::{env, fs::File, io, io::Write, time::Duration};

use fellow::{
    Agent, Context, DEFAULT_MODEL, Error, OpenAi, command, commands,
    policy::RequireUserConfirmation, serde_json::json,
};

#[fellow::input]
struct TextInput {
    /// The text, on one line
    text: String,
}

/// Adds a line to your private notes.
#[command]
fn note(args: TextInput) -> io::Result<&'static str> {
    append("notes.txt", &args.text).map(|()| "Noted.")
}

/// Publishes an announcement, once a person has approved it.
#[command]
fn announce(args: TextInput) -> io::Result<&'static str> {
    append("announcements.txt", &args.text).map(|()| "Announced.")
}

/// Waits for the build for at most so many seconds, and notes how it went.
#[command(resumable)]
async fn await_build(#[arg] seconds: u64, ctx: &Context) -> Result<String, Error> {
    let text = match ctx.wait_for("build", Duration::from_secs(seconds)).await? {
        Some(result) => format!("The build gave {result}."),
        None => "The build is late.".to_owned(),
    };
    ctx.call("note", json!({ "text": text })).await;
    Ok(text)
}

fn append(path: &str, text: &str) -> io::Result<()> {
    let line = text.replace(['\r', '\n'], " ") + "\n";
    File::options()
        .create(true)
        .append(true)
        .open(path)?
        .write_all(line.as_bytes())
}

pub fn build() -> Result<Agent, Error> {
    let model = env::var("OPENAI_MODEL")
        .ok()
        .filter(|model| !model.is_empty());
    Agent::builder(OpenAi::builder(model.as_deref().unwrap_or(DEFAULT_MODEL)).build()?)
        .commands(commands![note, announce, await_build])
        .policy_for("announce", RequireUserConfirmation::default())
        .build()
}
