//! Runs a program under the host's settings, and words the result.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use tokio::process::Command;

use super::{
    capture::Capture,
    child::{Child, Ending},
    confinement,
    environment::Environment,
    landlock,
    launch::Launch,
};
use crate::{
    CommandError, Context, Error, ErrorKind,
    builtins::{page::excerpt, secrets::Secrets},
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
    pub(in crate::builtins) is_unconfined: bool,
    pub(in crate::builtins) allowed: Vec<Vec<String>>,
}

pub(in crate::builtins) struct Runner {
    root: PathBuf,
    settings: Settings,
    confinement: Confinement,
}

enum Confinement {
    WritesOnlyTo(Vec<PathBuf>),
    Missing { warning: Once },
    Off,
}

impl Settings {
    pub(super) fn python(&self, root: &Path) -> PathBuf {
        let own = root.join(VENV_PYTHON);
        match &self.python {
            Some(chosen) => chosen.clone(),
            None if own.is_file() => own,
            None => PYTHON.into(),
        }
    }
}

impl Runner {
    pub(in crate::builtins) fn new(root: &Path, settings: Settings) -> Result<Self, Error> {
        let writable = confinement::writable_paths(root, &settings.writable)?;
        let confinement = if settings.is_unconfined {
            Confinement::Off
        } else if landlock::is_available() {
            Confinement::WritesOnlyTo(writable)
        } else if settings.require_landlock {
            let message = format!("Landlock is required, but {NO_LANDLOCK}");
            return Err(Error::new(ErrorKind::Setup, message));
        } else {
            Confinement::Missing {
                warning: Once::new(),
            }
        };
        Ok(Self {
            root: root.to_owned(),
            settings,
            confinement,
        })
    }

    pub(super) fn python(&self) -> PathBuf {
        self.settings.python(&self.root)
    }

    pub(super) async fn run(
        &self,
        launch: Launch,
        secrets: &Secrets,
        ctx: &Context,
    ) -> Result<String, CommandError> {
        let child = self
            .spawn(&launch, ctx)
            .map_err(|error| unstarted(&launch.program, error))?;
        let limits = [launch.timeout, self.settings.timeout];
        let limit = limits
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(DEFAULT_TIMEOUT);
        let mut capture = Capture::new(ctx, secrets);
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
        if launch.timeout > Some(limit) && matches!(ending, Ending::TimedOut) {
            text += " The user can allow more with the setting `workspace.timeout`.";
        }
        let is_confined = matches!(self.confinement, Confinement::WritesOnlyTo(_));
        if !is_success
            && is_confined
            && let Some(advice) = confinement::advice(&output)
        {
            text = format!("{text} {advice}");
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

    fn spawn(&self, launch: &Launch, ctx: &Context) -> io::Result<Child> {
        let directory = self.root.join(&launch.directory);
        // Systems differ on whether a relative path counts from the child's folder or from ours.
        let mut command = match launch.program.components().count() {
            1 => Command::new(&launch.program),
            _ => Command::new(directory.join(&launch.program)),
        };
        command.args(&launch.arguments).current_dir(directory);
        command
            .env_clear()
            .envs(self.settings.environment.variables());
        match &self.confinement {
            Confinement::WritesOnlyTo(paths) => landlock::confine(&mut command, paths)?,
            Confinement::Missing { warning } => warning.call_once(|| {
                tracing::warn!("{NO_LANDLOCK}");
                ctx.log(NO_LANDLOCK);
            }),
            Confinement::Off => {}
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
