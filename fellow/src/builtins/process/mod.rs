//! The commands that run a program.

mod capture;
mod child;
mod environment;
#[cfg_attr(target_os = "linux", path = "landlock.rs")]
#[cfg_attr(not(target_os = "linux"), path = "no_landlock.rs")]
mod landlock;
mod runner;
mod words;

use std::{ffi::OsString, path::Path};

pub(super) use runner::{Runner, Settings};

use super::folder::Folder;
use crate::{CommandError, Context, Registry, State, command, commands};

pub(super) fn commands() -> Registry {
    commands![run_command, run_python, run_pytest, pip_install]
}

#[fellow::input]
struct RunCommandInput {
    /// The program alone: a name such as `git`, or a path
    #[schemars(length(min = 1))]
    program: String,
    /// Its arguments, each passed as it is
    #[serde(default)]
    args: Vec<String>,
}

/// Runs a program in the workspace, and gives its exit status and output. There is no shell and no
/// input, and what it leaves running in the background is stopped.
#[command]
async fn run_command(
    args: RunCommandInput,
    ctx: &Context,
    runner: State<Runner>,
) -> Result<String, CommandError> {
    let arguments = args.args.into_iter().map(OsString::from).collect();
    runner.run(Path::new(&args.program), arguments, ctx).await
}

#[fellow::input]
struct RunPythonInput {
    /// Path to the script, from the workspace
    filepath: String,
    /// Its arguments, separated by spaces. Quotes keep words together
    args: Option<String>,
}

/// Runs a Python script, and gives its exit status and output.
#[command]
async fn run_python(
    args: RunPythonInput,
    ctx: &Context,
    folder: State<Folder>,
    runner: State<Runner>,
) -> Result<String, CommandError> {
    let script = folder.place(&args.filepath)?;
    script.regular_file()?;
    let mut arguments = vec![script.path().into()];
    arguments.extend(words::split(args.args.as_deref().unwrap_or_default())?);
    runner.run(&runner.python(), arguments, ctx).await
}

#[fellow::input]
struct RunPytestInput {
    /// A folder, a file, or one test as `file.py::name`. `.` is the workspace
    target: String,
    /// Options for pytest, separated by spaces. Quotes keep words together
    args: Option<String>,
}

/// Runs tests with pytest, and gives its exit status and output.
#[command]
async fn run_pytest(
    args: RunPytestInput,
    ctx: &Context,
    folder: State<Folder>,
    runner: State<Runner>,
) -> Result<String, CommandError> {
    let (path, test) = args
        .target
        .split_at(args.target.find("::").unwrap_or(args.target.len()));
    let place = folder.place(path)?;
    if !place.metadata()?.is_dir() {
        place.regular_file()?;
    }
    let mut target = place.path().into_os_string();
    target.push(test);
    let mut arguments = vec!["-m".into(), "pytest".into(), target];
    arguments.extend(words::split(args.args.as_deref().unwrap_or_default())?);
    runner.run(&runner.python(), arguments, ctx).await
}

#[fellow::input]
struct PipInstallInput {
    /// The package's name, or the path of a wheel
    package_name: String,
    /// The version, such as `2.1.0` or `>=2`. The default is the latest
    version: Option<String>,
}

/// Installs a Python package with pip.
#[command]
async fn pip_install(
    args: PipInstallInput,
    ctx: &Context,
    runner: State<Runner>,
) -> Result<String, CommandError> {
    let version = args.version.as_deref().unwrap_or_default();
    let requirement = requirement(args.package_name.trim(), version.trim())?;
    // Without -I, a `pip.py` in the workspace would run in pip's place.
    let arguments = ["-I", "-u", "-m", "pip", "install", "--", &requirement];
    runner
        .run(&runner.python(), arguments.map(OsString::from).into(), ctx)
        .await
}

fn requirement(name: &str, version: &str) -> Result<String, &'static str> {
    if name.is_empty() || name.starts_with('-') {
        return Err("package_name must name a package, and cannot be an option");
    }
    let is_plain = version
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || ".*+!-_<>=~, ".contains(c));
    match version.chars().next() {
        None | Some('<' | '>' | '=' | '~' | '!') if is_plain => Ok(format!("{name}{version}")),
        Some('0'..='9' | 'v') if is_plain => Ok(format!("{name}=={version}")),
        _ => Err("version must be like `2.1.0` or `>=2,<3`. Leave it out for the latest"),
    }
}
