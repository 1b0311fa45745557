//! The commands that run a program.

mod allowed;
mod capture;
mod child;
mod confinement;
mod environment;
mod frames;
#[cfg_attr(target_os = "linux", path = "landlock.rs")]
#[cfg_attr(not(target_os = "linux"), path = "no_landlock.rs")]
mod landlock;
mod launch;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
mod private_keys;
mod runner;
mod watch;
mod words;

use serde::Deserialize;

pub(super) use allowed::AskUnlessAllowed;
use launch::{PipInstallInput, RunCommandInput, RunPytestInput, RunPythonInput};
pub(super) use runner::{Runner, Settings};
#[cfg(feature = "cli")]
pub(crate) use {allowed::has_shell_syntax, watch::CHANGE_WARNING, words::quote};

use super::folder::Folder;
use crate::{Command, CommandError, Context, PendingCall, Registry, State, command, commands};

/// No field tells one program from another, since `sh deploy.sh` and `./deploy.sh` do the same.
pub(super) fn commands() -> Registry {
    let mut registry = commands![run_command, run_python];
    registry.extend([run_pytest::command(), pip_install::command()].map(Command::repeatable));
    registry
}

/// The command line of a call to one of these commands.
pub(super) fn preview(call: &PendingCall, folder: &Folder, settings: &Settings) -> Option<String> {
    let ctx = Context::default();
    let python = settings.python(folder.root());
    let arguments = call.arguments();
    let launch = match call.name() {
        "run_command" => RunCommandInput::deserialize(arguments)
            .ok()?
            .launch(folder, &ctx),
        "run_python" => RunPythonInput::deserialize(arguments)
            .ok()?
            .launch(&python, folder, &ctx),
        "run_pytest" => RunPytestInput::deserialize(arguments)
            .ok()?
            .launch(&python, folder, &ctx),
        "pip_install" => PipInstallInput::deserialize(arguments)
            .ok()?
            .launch(&python),
        _ => return None,
    };
    Some(format!("$ {}", launch.ok()?))
}

/// Runs a program, and gives its exit status and output. There is no shell and no input, and what
/// it leaves running in the background is stopped.
#[command]
async fn run_command(
    args: RunCommandInput,
    ctx: &Context,
    folder: State<Folder>,
    runner: State<Runner>,
) -> Result<String, CommandError> {
    let launch = args.launch(&folder, ctx)?;
    runner.run(launch, folder, ctx).await
}

/// Runs a Python script, and gives its exit status and output.
#[command]
async fn run_python(
    args: RunPythonInput,
    ctx: &Context,
    folder: State<Folder>,
    runner: State<Runner>,
) -> Result<String, CommandError> {
    let launch = args.launch(&runner.python(), &folder, ctx)?;
    runner.run(launch, folder, ctx).await
}

/// Runs tests with pytest, and gives its exit status and output.
#[command]
async fn run_pytest(
    args: RunPytestInput,
    ctx: &Context,
    folder: State<Folder>,
    runner: State<Runner>,
) -> Result<String, CommandError> {
    let launch = args.launch(&runner.python(), &folder, ctx)?;
    runner.run(launch, folder, ctx).await
}

/// Installs a Python package with pip.
#[command]
async fn pip_install(
    args: PipInstallInput,
    ctx: &Context,
    folder: State<Folder>,
    runner: State<Runner>,
) -> Result<String, CommandError> {
    let launch = args.launch(&runner.python())?;
    runner.run(launch, folder, ctx).await
}
