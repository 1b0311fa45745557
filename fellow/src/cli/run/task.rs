//! `fellow --task`: starts a run, gives it a further task, or goes on with it.

use std::io::{self, IsTerminal, Read};

use super::runner::Runner;
use crate::{
    Error,
    cli::{
        exit::Exit,
        session::Session,
        system::{files, os, terminal},
    },
    text_file::decoding,
};

const MAX_STDIN_BYTES: usize = 8 << 20;
/// How long a program that started this one, and holds its stdin open, has to begin writing.
const PATIENCE_MILLISECONDS: u16 = 3000;

/// What the command line and stdin say is to be done.
#[derive(Default)]
struct Given {
    task: Option<String>,
    /// What stdin has beside the task, such as a diff.
    piped: Option<String>,
}

pub(in crate::cli) async fn task(session: &Session<'_>) -> Result<Exit, Error> {
    let interrupted = session.signals.interrupted();
    let Some(given) = interrupted.run_until_cancelled(given(session)).await else {
        return Ok(Exit::Interrupted);
    };
    let Given { task, piped } = given?;
    let given = task.map(|text| session.without_secrets(&text));
    let piped = piped.map(|text| session.without_secrets(&text));
    let project = session.project;
    let earlier = project.earlier.as_ref().map(|record| &record.task);
    let Some(current) = given.as_ref().or(earlier) else {
        return Err(Error::setup(match &project.run_id {
            Some(id) => format!("no run in this folder has the id {id}: check it, or give `--task` to start one"),
            None => "there is no task: give `--task \"...\"`, or try `fellow chat`. See `fellow --help`.".to_owned(),
        }));
    };

    let mut runner = Runner::open(session, Some(current)).await?;
    // The same command line again takes up a run that was cut short, and repeats one that is done.
    let earlier_piped = project
        .earlier
        .as_ref()
        .and_then(|record| record.piped.clone());
    let has_other_input = piped
        .as_ref()
        .is_some_and(|text| Some(files::digest([text])) != earlier_piped);
    let takes_up = given.as_ref() == earlier && !has_other_input && runner.is_unfinished();
    let is_new = runner.is_new();
    if is_new || given.is_some() && !takes_up {
        runner.prompt(current, piped.as_deref()).await?;
    }
    if is_new {
        runner.add_opening().await?;
    }
    runner.announce(is_new);
    runner.work().await
}

async fn given(session: &Session<'_>) -> Result<Given, Error> {
    let args = session.args;
    let project = session.project;
    // To name a run goes on with it, even if the file has a task that `--task` once overrode.
    let goes_on = project.earlier.is_some() && (args.task_id.is_some() || args.continues);
    let typed = args.task();
    let written = typed
        .as_deref()
        .or(project.config.task().filter(|_| !goes_on));
    // A loop that reads the ids to decide from stdin must keep its input.
    let decides = !args.approve.is_empty() || !args.deny.is_empty();
    let is_stdin_the_task = typed.as_deref() == Some("-");
    let has_nothing_else = written.is_none() && project.earlier.is_none();
    let may_read = !io::stdin().is_terminal() && !decides;
    let mut piped = None;
    if is_stdin_the_task || may_read && (has_nothing_else || is_input_coming().await) {
        piped = Some(read_stdin().await?).filter(|text| !text.trim().is_empty());
    }
    match written {
        Some(task) if !is_stdin_the_task && !task.trim().is_empty() => Ok(Given {
            task: Some(task.to_owned()),
            piped,
        }),
        _ => Ok(Given {
            task: piped,
            piped: None,
        }),
    }
}

/// A slow program in a pipeline is waited for. A CI runner that never writes is not.
async fn is_input_coming() -> bool {
    let decide = || {
        if !os::is_stdin_silent_for(PATIENCE_MILLISECONDS) {
            return true;
        }
        if os::is_stdin_from_above() {
            terminal::note(
                "Nothing has come on stdin, so it is not read. To wait for it, use `--task -`.",
            );
            return false;
        }
        terminal::note(
            "Waiting for stdin, which is added to the task. To add nothing, use `< /dev/null`.",
        );
        true
    };
    tokio::task::spawn_blocking(decide).await.unwrap_or(true)
}

async fn read_stdin() -> Result<String, Error> {
    let read = || io::read_to_string(decoding(io::stdin()).take(MAX_STDIN_BYTES as u64 + 1));
    let text = tokio::task::spawn_blocking(read)
        .await
        .unwrap_or_else(|error| Err(error.into()));
    let text =
        text.map_err(|error| Error::setup(format!("cannot read the task from stdin: {error}")))?;
    if text.len() > MAX_STDIN_BYTES {
        return Err(Error::setup(
            "the task on stdin is larger than the limit of 8 MiB",
        ));
    }
    Ok(text.trim_end().to_owned())
}
