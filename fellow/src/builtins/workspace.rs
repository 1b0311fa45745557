//! The host's settings, and the registries that are made from them.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    edit,
    folder::Folder,
    list, plan,
    process::{self, Runner},
    search, summarize, view,
};
use crate::{
    Command, Error, ErrorKind, Registry, State, commands, policy::RequireUserConfirmation,
};

/// Lets a program's own limit come first, since that one reports what it printed.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(10);

/// A folder, and the settings of the commands that work on it.
///
/// ```no_run
/// use std::time::Duration;
///
/// let mut registry = fellow::builtins::Workspace::new("my-project")
///     .protect(".env")
///     .writable("/home/ada/.cargo")
///     .env("RUST_BACKTRACE", "1")
///     .timeout(Duration::from_secs(60))
///     .require_landlock(true)
///     .commands()?;
/// registry.clear_policies_for("run_pytest");
/// # Ok::<(), fellow::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Workspace {
    dir: PathBuf,
    protected: Vec<PathBuf>,
    programs: process::Settings,
}

impl Workspace {
    /// The default settings for this folder, which must exist by the time the commands are made.
    pub fn new(dir: impl AsRef<Path>) -> Self {
        Self {
            dir: dir.as_ref().to_owned(),
            protected: [".git", ".fellow", ".venv"].map(PathBuf::from).into(),
            programs: process::Settings::default(),
        }
    }

    /// Keeps a file or a folder from being read, written, listed or searched.
    ///
    /// A bare name, such as `.env`, counts at any depth. A path, such as `config/keys` or `./data`,
    /// counts from the workspace. `.git`, `.fellow` and `.venv` are protected from the start.
    pub fn protect(mut self, name_or_path: impl AsRef<Path>) -> Self {
        self.protected.push(name_or_path.as_ref().to_owned());
        self
    }

    /// Takes an entry off the [protected](Self::protect) list.
    pub fn unprotect(mut self, name_or_path: impl AsRef<Path>) -> Self {
        self.protected
            .retain(|protected| protected != name_or_path.as_ref());
        self
    }

    /// Lets programs write to this file or folder, which must exist, such as a Python environment
    /// or cargo's cache. A relative path counts from the workspace.
    ///
    /// Where there is Landlock, they can otherwise write only to the workspace, the temporary
    /// folder and `/dev/null`. The file commands stay within the workspace in any case.
    pub fn writable(mut self, path: impl AsRef<Path>) -> Self {
        self.programs.writable.push(path.as_ref().to_owned());
        self
    }

    /// Sets an environment variable for programs. Of the host's own they get only a short list,
    /// such as `PATH`, `HOME` and the locale.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.programs.environment.set(name.into(), value.into());
        self
    }

    /// Sets the program behind `run_python`, `run_pytest` and `pip_install`: a name on the `PATH`,
    /// or a path. The default is the one in the workspace's `.venv`, or else `python3`.
    pub fn python(mut self, program: impl AsRef<Path>) -> Self {
        self.programs.python = Some(program.as_ref().to_owned());
        self
    }

    /// Sets how long a program may run, in place of the agent's
    /// [`call_timeout`](crate::AgentBuilder::call_timeout). The default is 5 minutes, or the
    /// agent's limit if that is shorter.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.programs.timeout = Some(timeout);
        self
    }

    /// Makes [`commands`](Self::commands) fail on a system without Landlock. By default programs
    /// then run unconfined, and the first one says so through [`Context::log`](crate::Context::log).
    pub fn require_landlock(mut self, require: bool) -> Self {
        self.programs.require_landlock = require;
        self
    }

    /// All commands. Those that delete a file or run a program ask for approval.
    pub fn commands(self) -> Result<Registry, Error> {
        let folder = self.open()?;
        let timeout = self
            .programs
            .timeout
            .map(|limit| limit.saturating_add(TIMEOUT_MARGIN));
        let runner = State::new(Runner::new(folder.root(), self.programs)?);

        let mut registry = reading();
        registry.merge(edit::commands());
        registry.policy_for("delete_file", RequireUserConfirmation::default());
        for command in process::commands().iter() {
            registry.policy_for(command.name(), RequireUserConfirmation::default());
            let command = command.clone().with_state(runner.clone());
            registry.add(timeout.into_iter().fold(command, Command::timeout));
        }
        Ok(working_on(folder, registry))
    }

    /// The commands that change no file and run no program.
    pub fn read_only_commands(self) -> Result<Registry, Error> {
        Ok(working_on(self.open()?, reading()))
    }

    fn open(&self) -> Result<Folder, Error> {
        Folder::open(&self.dir, &self.protected).map_err(|cause| {
            let message = format!(
                "cannot open the workspace `{}`: {cause}",
                self.dir.display()
            );
            Error::new(ErrorKind::Setup, message).with_source(cause)
        })
    }
}

fn reading() -> Registry {
    let mut registry = commands![view::view_file, list::list_files, search::search_files];
    #[cfg(feature = "code")]
    registry.merge(commands![
        super::code::list_definitions,
        super::code::get_code
    ]);
    registry.merge(commands![summarize::summarize_file, plan::make_plan]);
    registry
}

fn working_on(folder: Folder, mut registry: Registry) -> Registry {
    let folder = State::new(folder);
    let unbound = registry.clone();
    registry.extend(
        unbound
            .iter()
            .map(|command| command.clone().with_state(folder.clone())),
    );
    registry
}
