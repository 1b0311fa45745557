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
    watch::Watch,
};
use crate::{
    CommandError, Context, Error, ErrorKind, State,
    builtins::{folder::Folder, page::excerpt},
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
const PARTLY_READ: &str = "the workspace or its protected files are too large to be read in full, so a \
    program's output may show a part of those files";
const MAY_HAVE_ACTED: &str =
    "It may have taken effect, in part or in full: check before you run it again.";

#[derive(Debug, Clone, Default)]
pub(in crate::builtins) struct Settings {
    pub(in crate::builtins) writable: Vec<PathBuf>,
    pub(in crate::builtins) environment: Environment,
    pub(in crate::builtins) python: Option<PathBuf>,
    pub(in crate::builtins) timeout: Option<Duration>,
    /// The most that a call can ask for where there is no `timeout`.
    pub(in crate::builtins) longest_asked: Option<Duration>,
    pub(in crate::builtins) require_landlock: bool,
    pub(in crate::builtins) is_unconfined: bool,
    pub(in crate::builtins) allowed: Vec<Vec<String>>,
}

pub(in crate::builtins) struct Runner {
    root: PathBuf,
    settings: Settings,
    confinement: Confinement,
    partly_read_warning: Once,
}

enum Confinement {
    WritesOnlyTo(Vec<PathBuf>),
    Missing { warning: Once },
    Off,
}

impl Settings {
    pub(in crate::builtins) fn longest(&self) -> Option<Duration> {
        self.timeout.or(self.longest_asked)
    }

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
            partly_read_warning: Once::new(),
        })
    }

    pub(super) fn python(&self) -> PathBuf {
        self.settings.python(&self.root)
    }

    pub(super) async fn run(
        &self,
        launch: Launch,
        folder: State<Folder>,
        ctx: &Context,
    ) -> Result<String, CommandError> {
        let watcher = ctx.clone();
        let look_around = move || {
            let (survey, secrets) = folder.survey();
            (Watch::start(folder.root(), survey, watcher), secrets)
        };
        let (mut watch, secrets) = tokio::task::spawn_blocking(look_around).await?;
        if secrets.is_partial() {
            self.partly_read_warning
                .call_once(|| warn(PARTLY_READ, ctx));
        }
        let child = self
            .spawn(&launch, ctx)
            .map_err(|error| unstarted(&launch.program, error))?;
        let wanted = launch.timeout.or(self.settings.timeout);
        let limit = wanted
            .unwrap_or(DEFAULT_TIMEOUT)
            .min(self.settings.longest().unwrap_or(Duration::MAX));
        let mut capture = Capture::new(ctx, &secrets);
        let ending = child.finish(limit, &mut capture, ctx).await?;
        let output = capture.into_text();

        let is_success = matches!(ending, Ending::Exited(status) if status.success());
        let mut text = match ending {
            Ending::Exited(status) => match status.code() {
                Some(code) => format!("Exit status {code}."),
                None => format!("Ended by {status}."),
            },
            Ending::TimedOut => {
                format!("The program timed out after {limit:?}, and was killed. {MAY_HAVE_ACTED}")
            }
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
        if output.is_empty() {
            text += " No output.";
        }
        if let Some(warning) = watch.report() {
            text = format!("{text}\n{warning}");
        }
        if !output.is_empty() {
            text = format!("{text}\n{output}");
        }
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
            Confinement::Missing { warning } => warning.call_once(|| warn(NO_LANDLOCK, ctx)),
            Confinement::Off => {}
        }
        Child::spawn(command)
    }
}

fn warn(text: &str, ctx: &Context) {
    tracing::warn!("{text}");
    ctx.log(text);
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
