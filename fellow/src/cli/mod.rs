//! The `fellow` binary. This is no part of the API: only the binary, and the program that it
//! generates for a project's custom code, call it.

mod approval;
mod args;
mod consent;
mod custom;
mod files;
mod inspect;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg(feature = "local")]
mod progress;
mod project;
mod redact;
mod run;
mod secrets;
mod session;
mod terminal;
mod trust;

use std::process::ExitCode;

use serde_json::json;

use crate::{
    error::{Error, cause_chain},
    yaml::Catalog,
};
use args::{Action, Args};
use custom::Kind;
use project::Project;
use run::Task;

const CONFIG_SCHEMA: &str = include_str!("../../config.schema.json");

/// How the process ends. A mistake in the arguments is clap's 2.
#[derive(Clone, Copy)]
enum Exit {
    Finished = 0,
    Failed = 1,
    Waiting = 3,
    Limit = 4,
    Interrupted = 130,
}

/// Adds a project's custom code to what is built in.
type Extension = fn(Catalog) -> Catalog;

/// Runs the command line. Without an `extension`, it builds the project's custom code if that is
/// needed, and hands over to the result.
pub fn main(extension: Option<Extension>) -> ExitCode {
    let args = Args::from_process();
    let exit = dispatch(&args, extension).unwrap_or_else(|error| {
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
    let mut project = Project::open(args)?;
    let secrets_file = &project.config.secrets_path;
    let report = match &args.action {
        None => {
            let task = Task::resolve(args, &project)?;
            task.describe_in(&mut project.config);
            return session::enter(project, args, extension, async |session| {
                run::run(session, &task).await
            });
        }
        Some(Action::Commands { all }) => {
            return session::enter(project, args, extension, async |session| {
                inspect::list(session, *all)
            });
        }
        Some(Action::Call { name, arguments }) => {
            return session::enter(project, args, extension, async |session| {
                inspect::call(session, name, arguments).await
            });
        }
        Some(Action::Mcp) => return session::enter(project, args, extension, inspect::serve),
        Some(Action::InitCommand { name }) => custom::scaffold(&project, Kind::Command, name)?,
        Some(Action::InitPolicy { name }) => custom::scaffold(&project, Kind::Policy, name)?,
        Some(Action::InitClient { name }) => custom::scaffold(&project, Kind::Client, name)?,
        Some(Action::AddSecret { key, value }) => {
            secrets::add(secrets_file, key, value.as_deref())?
        }
        Some(Action::RemoveSecret { key }) => secrets::remove(secrets_file, key)?,
        Some(Action::ClearSecrets) => secrets::clear(secrets_file)?,
        Some(Action::Trust { revoke: false }) => {
            project.trust().grant(project.sensitive_paths())?;
            format!("[OK] {} is trusted.", project.root.display())
        }
        Some(Action::Trust { revoke: true }) => {
            project.trust().revoke()?;
            format!("[OK] {} is not trusted.", project.root.display())
        }
        Some(Action::Schema) => CONFIG_SCHEMA.trim_end().to_owned(),
    };
    terminal::print_line(terminal::PLAIN, &report);
    Ok(Exit::Finished)
}
