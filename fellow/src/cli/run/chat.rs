//! `fellow chat`: a conversation at the terminal.

use std::{
    path::{Path, PathBuf},
    thread,
};

use rustyline::{Behavior, DefaultEditor, error::ReadlineError};
use tokio::sync::oneshot;

use super::runner::Runner;
use crate::{
    Error,
    cli::{
        exit::Exit,
        project::Watch,
        session::Session,
        system::{files, keyboard, os::TerminalMode, terminal},
    },
    error::cause_chain,
};

const PROMPT: &str = "you> ";
const MAX_HISTORY_LINES: usize = 1000;
const GREETING: &str = "Ctrl-C stops the model, and Ctrl-D ends the chat. /help says more.";
const HELP: &str = "\
/help    Shows this.
/clear   Starts a new conversation. The old one stays stored.
/cost    Shows the tokens and the cost of this conversation.
/exit    Ends the chat, as Ctrl-D does.
Ctrl-C stops the model or its program. An empty line then goes on.";

pub(in crate::cli) async fn chat(session: &Session<'_>) -> Result<Exit, Error> {
    let project = session.project;
    let mut runner = Runner::open(session, None).await?;
    let mut input = Input::new(project.runs().history_file()?)?;
    // A signal can end the chat while the editor has the terminal.
    let _mode = TerminalMode::save();
    runner.announce(runner.is_new());
    if keyboard::is_interactive() {
        terminal::note(GREETING);
    }

    // Where lines come from a pipe, nobody is there to go on after Ctrl-C.
    let ending = if keyboard::is_interactive() {
        session.signals.terminated().clone()
    } else {
        session.signals.interrupted()
    };
    let mut first = session.args.task();
    let mut exit = Exit::Finished;
    loop {
        let line = match first.take() {
            Some(task) => task,
            None => match ending.run_until_cancelled(input.line()).await {
                Some(Ok(Some(line))) => line,
                Some(Ok(None)) => break,
                Some(Err(error)) => return Err(error),
                None => return Ok(Exit::Interrupted),
            },
        };
        if keyboard::is_interactive() {
            session.signals.forget_interrupt();
        }
        if let Some(command) = chat_command(&line) {
            match command {
                "/exit" | "/quit" => break,
                "/help" => terminal::note(HELP),
                "/cost" => runner.show_total(),
                "/clear" => {
                    runner.say_how_to_go_on();
                    runner = Runner::open_new(session).await?;
                    runner.announce(true);
                }
                _ => terminal::note(&format!(
                    "There is no such command, and nothing was sent. To send the line, start it with a space.\n{HELP}"
                )),
            }
            continue;
        }
        let line = session.without_secrets(line.trim());
        if !line.is_empty() {
            input.remember(&line);
            runner.prompt(&line, None).await?;
        } else if !runner.is_unfinished() {
            continue;
        }
        let watch = project.trust().watch(project.sensitive_paths())?;
        exit = runner.work().await.unwrap_or_else(|error| {
            terminal::error(&session.redactor.text(&cause_chain(&error)));
            Exit::Failed
        });
        watch.map(Watch::end).transpose()?;
        if ending.is_cancelled() {
            return Ok(Exit::Interrupted);
        }
        terminal::check_output()?;
    }
    runner.say_how_to_go_on();
    // A person has seen how each turn went, but a script has only the exit code.
    Ok(if keyboard::is_interactive() {
        Exit::Finished
    } else {
        exit
    })
}

/// The line, if it is meant for the chat and not for the model. `/tmp is full` is for the model.
fn chat_command(line: &str) -> Option<&str> {
    let first = line.split(char::is_whitespace).next()?;
    let is_word = first
        .strip_prefix('/')?
        .chars()
        .all(|c| c.is_ascii_alphabetic() || c == '?');
    let line = line.trim_end();
    if is_word && (line == first || !Path::new(first).exists()) {
        Some(line)
    } else {
        None
    }
}

struct Input {
    /// `None` while a thread reads with it.
    editor: Option<DefaultEditor>,
    history_file: PathBuf,
}

impl Input {
    fn new(history_file: PathBuf) -> Result<Self, Error> {
        // The prompt must not go to a stdout that is redirected.
        let behavior = if keyboard::is_interactive() {
            Behavior::PreferTerm
        } else {
            Behavior::Stdio
        };
        let config = rustyline::Config::builder()
            .max_history_size(MAX_HISTORY_LINES)
            .map_err(unusable)?
            .behavior(behavior);
        let mut editor = DefaultEditor::with_config(config.build()).map_err(unusable)?;
        files::open_to_append(&history_file)?;
        if let Err(error) = editor.load_history(&history_file) {
            terminal::note(&format!("The chat's history cannot be read: {error}"));
        }
        Ok(Self {
            editor: Some(editor),
            history_file,
        })
    }

    /// `None` at the end of the input.
    async fn line(&mut self) -> Result<Option<String>, Error> {
        let Some(mut editor) = self.editor.take() else {
            return Ok(None);
        };
        let prompt = if keyboard::is_interactive() {
            PROMPT
        } else {
            ""
        };
        let (sender, receiver) = oneshot::channel();
        thread::spawn(move || {
            let _keyboard = keyboard::take();
            let line = loop {
                // Ctrl-C drops what has been typed.
                match editor.readline(prompt) {
                    Err(ReadlineError::Interrupted) => {}
                    line => break line,
                }
            };
            let _ = sender.send((editor, line));
        });
        let (editor, line) = receiver.await.map_err(unusable)?;
        self.editor = Some(editor);
        match line {
            Ok(line) => Ok(Some(line)),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(unusable(error)),
        }
    }

    fn remember(&mut self, line: &str) {
        if let Some(editor) = &mut self.editor
            && let Err(error) = editor
                .add_history_entry(line)
                .and_then(|_| editor.append_history(&self.history_file))
        {
            terminal::note(&format!("The chat's history cannot be written: {error}"));
        }
    }
}

fn unusable(error: impl std::fmt::Display) -> Error {
    Error::setup(format!("cannot read from the terminal: {error}"))
}
