//! Runs a program under the host's settings, and words the result.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use tokio::process::Command;

use super::{
    capture::Capture,
    child::{Child, Ending},
    environment::Environment,
    landlock,
};
use crate::{
    CommandError, Context, Error, ErrorKind,
    builtins::page::{self, excerpt},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const VENV_PYTHON: &str = if cfg!(windows) {
    ".venv/Scripts/python.exe"
} else {
    ".venv/bin/python"
};
const NO_LANDLOCK: &str =
    "this system has no Landlock, so programs can write wherever the host can";

#[derive(Debug, Clone, Default)]
pub(in crate::builtins) struct Settings {
    pub(in crate::builtins) writable: Vec<PathBuf>,
    pub(in crate::builtins) environment: Environment,
    pub(in crate::builtins) python: Option<PathBuf>,
    pub(in crate::builtins) timeout: Option<Duration>,
    pub(in crate::builtins) require_landlock: bool,
}

pub(in crate::builtins) struct Runner {
    root: PathBuf,
    settings: Settings,
    confinement: Confinement,
}

enum Confinement {
    WritesOnlyTo(Vec<PathBuf>),
    Missing { warning: Once },
}

impl Runner {
    pub(in crate::builtins) fn new(root: &Path, settings: Settings) -> Result<Self, Error> {
        let mut writable = vec![root.to_owned(), env::temp_dir(), "/dev/null".into()];
        for path in &settings.writable {
            writable.push(root.join(path).canonicalize().map_err(|cause| {
                let message = format!("cannot make `{}` writable: {cause}", path.display());
                Error::new(ErrorKind::Setup, message).with_source(cause)
            })?);
        }
        let confinement = match landlock::is_available() {
            true => Confinement::WritesOnlyTo(writable),
            false if settings.require_landlock => {
                let message = format!("Landlock is required, but {NO_LANDLOCK}");
                return Err(Error::new(ErrorKind::Setup, message));
            }
            false => Confinement::Missing {
                warning: Once::new(),
            },
        };
        Ok(Self {
            root: root.to_owned(),
            settings,
            confinement,
        })
    }

    pub(super) fn python(&self) -> PathBuf {
        let own = || Some(self.root.join(VENV_PYTHON)).filter(|python| python.is_file());
        self.settings
            .python
            .clone()
            .or_else(own)
            .unwrap_or_else(|| PYTHON.into())
    }

    pub(super) async fn run(
        &self,
        program: &Path,
        arguments: Vec<OsString>,
        ctx: &Context,
    ) -> Result<String, CommandError> {
        let child = self
            .spawn(program, arguments, ctx)
            .map_err(|error| unstarted(program, error))?;
        let limit = self.settings.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let mut capture = Capture::new(page::room(ctx));
        let ending = child.finish(limit, &mut capture, ctx).await?;
        let output = capture.into_text();

        let is_success = matches!(ending, Ending::Exited(status) if status.success());
        let mut text = match ending {
            Ending::Exited(status) => match status.code() {
                Some(code) => format!("Exit status {code}."),
                None => format!("Ended by {status}."),
            },
            Ending::TimedOut => format!("The program timed out after {limit:?}, and was killed."),
            Ending::Cancelled => "The program was killed before it had finished.".to_owned(),
        };
        let is_confined = matches!(self.confinement, Confinement::WritesOnlyTo(_));
        if !is_success && is_confined && output.contains("Permission denied") {
            text += " Programs can write only to the workspace, the temporary folder and paths that \
                     the host allows.";
        }
        text += if output.is_empty() {
            " No output."
        } else {
            "\n"
        };
        text += &output;
        if is_success {
            Ok(format!("[OK] {text}"))
        } else {
            Err(CommandError::new(text))
        }
    }

    fn spawn(&self, program: &Path, arguments: Vec<OsString>, ctx: &Context) -> io::Result<Child> {
        // Systems differ on whether a relative path counts from the child's folder or from ours.
        let mut command = match program.components().count() {
            1 => Command::new(program),
            _ => Command::new(self.root.join(program)),
        };
        command.args(arguments).current_dir(&self.root);
        command
            .env_clear()
            .envs(self.settings.environment.variables());
        match &self.confinement {
            Confinement::WritesOnlyTo(paths) => landlock::confine(&mut command, paths)?,
            Confinement::Missing { warning } => warning.call_once(|| {
                tracing::warn!("{NO_LANDLOCK}");
                ctx.log(NO_LANDLOCK);
            }),
        }
        Child::spawn(command)
    }
}

fn unstarted(program: &Path, error: io::Error) -> CommandError {
    let program = program.to_string_lossy();
    let why = match error.kind() {
        io::ErrorKind::NotFound if program.contains(' ') => {
            "there is no such program. No shell splits it: put the arguments in `args`".to_owned()
        }
        io::ErrorKind::NotFound => "there is no such program".to_owned(),
        _ => error.to_string(),
    };
    CommandError::new(format!("cannot run `{}`: {why}", excerpt(&program))).with_source(error)
}
