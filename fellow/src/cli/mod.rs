//! The `fellow` binary. This is no part of the API: only the binary, and the program that it
//! generates for a project's custom code, call it.
//!
//! Imports point one way: from the subcommands (`run`, `inspect`, `init`, `list_runs`, `show`,
//! `login`) to `session`, `custom`, `project`, `stored`, `other_store`, `tokens`, `args` and `system`.

mod always;
mod approval;
mod args;
mod custom;
mod exit;
mod flags;
mod init;
mod inspect;
mod list_runs;
mod login;
mod other_store;
#[cfg(feature = "local")]
mod progress;
mod project;
mod run;
mod session;
mod show;
mod stored;
mod system;
mod tokens;

use std::process::ExitCode;

use serde_json::json;

use crate::error::{Error, cause_chain};
use args::{Action, Args};
use custom::Extension;
use exit::Exit;
use project::{Kind, Project, secrets_file};
use session::Session;
use system::terminal;

const CONFIG_SCHEMA: &str = include_str!("../../config.schema.json");

/// Runs the command line. Without an `extension`, it builds the project's custom code if that is
/// needed, and hands over to the result.
pub fn main(extension: Option<Extension>) -> ExitCode {
    let args = <Args as clap::Parser>::parse();
    let exit = dispatch(&args, extension).and_then(|exit| {
        // A terminal that has hung up takes no output, and that is no further failure.
        if exit != Exit::Interrupted {
            terminal::check_output()?;
        }
        Ok(exit)
    });
    let exit = exit.unwrap_or_else(|error| {
        let message = cause_chain(&error);
        if args.json {
            terminal::print_json(
                &json!({"type": "error", "kind": error.kind(), "message": message}),
            );
        }
        terminal::error(&message);
        Exit::Failed
    });
    ExitCode::from(exit as u8)
}

fn dispatch(args: &Args, extension: Option<Extension>) -> Result<Exit, Error> {
    // Another program's store has nothing to do with the project here, or with its config.
    if let Some(Action::Runs {
        store: Some(store),
        limit,
    }) = &args.action
    {
        return session::runtime()?.block_on(list_runs::of_store(store, *limit, args.json));
    }
    if let Some(Action::Show(show)) = &args.action
        && let Some(store) = &show.store
    {
        return session::runtime()?.block_on(show::of_store(store, show, args.json));
    }
    let project = &Project::open(args)?;
    let report = match &args.action {
        None => return session::enter(project, args, extension, run::task),
        Some(Action::Chat { .. }) => return session::enter(project, args, extension, run::chat),
        Some(Action::Mcp { action: None }) => {
            return session::enter(project, args, extension, inspect::serve);
        }
        Some(Action::Commands { all }) => {
            let list = async |session: &Session<'_>| inspect::list(session, *all);
            return session::enter(project, args, extension, list);
        }
        Some(Action::Call { name, arguments }) => {
            let call = async |session: &Session<'_>| inspect::call(session, name, arguments).await;
            return session::enter(project, args, extension, call);
        }
        Some(Action::Show(show)) => {
            return session::runtime()?.block_on(show::of_project(project, show, args.json));
        }
        Some(Action::Runs { .. }) => {
            return session::runtime()?.block_on(list_runs::of_project(project, args.json));
        }
        Some(Action::Mcp {
            action: Some(action),
        }) => session::runtime()?.block_on(login::run(project, action))?,
        Some(Action::Init) => init::init(project)?,
        Some(Action::InitCommand { name }) => custom::scaffold(project, Kind::Command, name)?,
        Some(Action::InitPolicy { name }) => custom::scaffold(project, Kind::Policy, name)?,
        Some(Action::InitClient { name }) => custom::scaffold(project, Kind::Client, name)?,
        Some(Action::AddSecret { key, value, file }) => {
            secrets_file::add(project, *file, key, value.as_deref())?
        }
        Some(Action::RemoveSecret { key, file }) => secrets_file::remove(project, *file, key)?,
        Some(Action::ClearSecrets { file }) => secrets_file::clear(project, *file)?,
        Some(Action::Trust { revoke: false, .. }) => {
            project.trust().grant(project.sensitive_paths())?;
            format!("[OK] {} is trusted.", project.root.display())
        }
        Some(Action::Trust { revoke: true, .. }) => {
            project.trust().revoke()?;
            format!("[OK] {} is not trusted.", project.root.display())
        }
        Some(Action::Schema) => CONFIG_SCHEMA.trim_end().to_owned(),
    };
    terminal::print_line(terminal::PLAIN, &report);
    Ok(Exit::Finished)
}
