//! What the model is told before and after its task.

use std::{env, path::Path};

use crate::{
    Config, Error,
    cli::{
        project::Project,
        system::{git, paths},
    },
    text_file,
};

const AGENTS_FILE: &str = "AGENTS.md";
pub(super) const GO_ON: &str = "Go on with the task. When it is complete, reply with END.";

/// The config's introduction and, if the config says so, the project's `AGENTS.md`.
pub(super) fn instructions(config: &Config, root: &Path) -> Result<String, Error> {
    let introduction = config.introduction();
    let file = paths::resolved(&root.join(AGENTS_FILE));
    if !config.agents_md || !file.is_file() {
        return Ok(introduction);
    }
    // It is often a link to another tool's file, but must not be one to a key.
    let is_markdown = file
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
    if !file.starts_with(root) || !is_markdown {
        return Err(Error::setup(format!(
            "{AGENTS_FILE} is a link to {}, but can only lead to a Markdown file in the project",
            file.display()
        )));
    }
    Ok(format!(
        "{}\n\nThe project's {AGENTS_FILE} says:\n\n{}",
        introduction.trim_end(),
        text_file::read(&file)?
    ))
}

/// Where and when the model works. The names are quoted, so that none of them reads as an instruction.
pub(super) fn surroundings(project: &Project) -> String {
    let mut text = format!(
        "The workspace is the folder {:?}, on {}.",
        project.root,
        system()
    );
    if let Ok(subfolder) = project.started_in.strip_prefix(&project.root)
        && subfolder != ""
    {
        text += &format!(" The user is in its subfolder {subfolder:?}.");
    }
    if let Some(branch) = git::branch(&project.root) {
        text += &format!(" Git is on the branch {branch:?}.");
    }
    format!(
        "{text} Today is {}.",
        jiff::ZonedDateTime::now().strftime("%A, %F")
    )
}

fn system() -> &'static str {
    match env::consts::OS {
        "linux" => "Linux",
        "macos" => "macOS",
        "windows" => "Windows",
        other => other,
    }
}

/// The message that follows the first task.
pub(super) fn opening(config: &Config) -> &str {
    if config.planning.active {
        &config.planning.prompt
    } else {
        &config.first_message
    }
}

/// Whether the introduction asks the model to say `END` when it is done, and this reply does not.
pub(super) fn lacks_end(config: &Config, reply: &str) -> bool {
    let asks_for_end = words(&config.introduction_prompt).any(|word| word == "END");
    asks_for_end && words(reply).next_back() != Some("END")
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '_')
        .filter(|word| !word.is_empty())
}
