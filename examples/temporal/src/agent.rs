//! The example's agent. Both its commands have side effects, and one needs an approval.

use std::{env, fs::File, io, io::Write};

use fellow::{
    Agent, DEFAULT_MODEL, Error, OpenAi, command, commands, policy::RequireUserConfirmation,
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
        .commands(commands![note, announce])
        .policy_for("announce", RequireUserConfirmation::default())
        .build()
}
