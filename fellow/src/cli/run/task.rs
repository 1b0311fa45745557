//! `fellow --task`: starts a run, gives it a further task, or goes on with it.

use std::io::{self, IsTerminal, Read};

use super::runner::Runner;
use crate::{
    Error,
    cli::{exit::Exit, session::Session},
    text_file::decoding,
};

const MAX_STDIN_BYTES: usize = 8 << 20;

pub(in crate::cli) async fn task(session: &Session<'_>) -> Result<Exit, Error> {
    let interrupted = session.signals.interrupted();
    let Some(given) = interrupted.run_until_cancelled(given_task(session)).await else {
        return Ok(Exit::Interrupted);
    };
    let given = given?.map(|text| session.redactor.text(&text));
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
    let takes_up = given.as_ref() == earlier && runner.is_unfinished();
    let is_new = runner.is_new();
    if is_new || given.is_some() && !takes_up {
        runner.prompt(current).await?;
    }
    if is_new {
        runner.add_opening().await?;
    }
    runner.announce(is_new);
    runner.work().await
}

async fn given_task(session: &Session<'_>) -> Result<Option<String>, Error> {
    let args = session.args;
    let project = session.project;
    // To name a run goes on with it, even if the file has a task that `--task` once overrode.
    let goes_on = project.earlier.is_some() && (args.task_id.is_some() || args.continues);
    let text = match (args.task.as_deref(), project.config.task()) {
        (Some("-"), _) => read_stdin().await?,
        (Some(text), _) => text.to_owned(),
        (None, Some(text)) if !goes_on => text.to_owned(),
        (None, _) if project.earlier.is_none() && !io::stdin().is_terminal() => {
            read_stdin().await?
        }
        (None, _) => return Ok(None),
    };
    Ok(if text.trim().is_empty() {
        None
    } else {
        Some(text)
    })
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
