//! The host's settings, and the registries that are made from them.

use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{
    edit,
    folder::{Folder, Rule},
    list,
    overrides::WorkspacePaths,
    process::{self, AskUnlessAllowed, Runner},
    search,
    secrets::Secrets,
    summarize, view,
};
use crate::{
    Command, Error, ErrorKind, PendingCall, Registry, State, commands, output::Shape, plan,
    policy::RequireUserConfirmation,
};

/// Lets a program's own limit come first, since that one reports what it printed.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(10);

/// A folder, and the settings of the commands that work on it.
///
/// ```
/// use std::time::Duration;
///
/// use fellow::{Context, builtins::Workspace};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let project = tempfile::tempdir()?;
/// # std::fs::write(project.path().join("users.sqlite"), "")?;
/// let registry = Workspace::new(&project)
///     .protect("*.sqlite")
///     .allow_program(["cargo", "test"])
///     .env("RUST_BACKTRACE", "1")
///     .timeout(Duration::from_secs(60))
///     .commands()?;
///
/// let arguments = r#"{"filepath": "users.sqlite"}"#;
/// let output = registry.call("view_file", arguments, &Context::default()).await;
/// assert!(output.is_error() && output.text().contains("protected"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Workspace {
    dir: PathBuf,
    protection: Vec<Rule>,
    secrets: Vec<String>,
    programs: process::Settings,
}

impl Workspace {
    /// The default settings for this folder, which must exist by the time the commands are made.
    pub fn new(dir: impl AsRef<Path>) -> Self {
        Self {
            dir: dir.as_ref().to_owned(),
            protection: Rule::defaults(),
            secrets: Vec::new(),
            programs: process::Settings::default(),
        }
    }

    /// Keeps a file or a folder from being read, written, listed or searched.
    ///
    /// The pattern means what it would in a `.gitignore` at the top of the workspace, in any letter
    /// case. So `*.sqlite` counts at any depth, and `data/*.csv` from the workspace. It can also be
    /// an absolute path. If two patterns match, the later one wins.
    ///
    /// The keys and passwords in protected files are [hidden](Self::hide) wherever they turn up,
    /// and so are the lines of those files in a program's output.
    ///
    /// These are protected from the start:
    ///
    /// | What | Names |
    /// | --- | --- |
    /// | tools' folders | `.git`, `.fellow`, `.venv` |
    /// | settings with secrets | `.env`, `.env.*`, `.env-*`, `.env_*` and `*.env`, except templates such as `.env.example` and `sample.env`, or with `template` or `dist` in that word's place; `.envrc`, `.dev.vars`, `.secrets`, `secrets.{json,toml,yaml,yml}` |
    /// | logins | `.npmrc`, `.yarnrc.yml`, `.pypirc`, `.netrc`, `_netrc`, `.git-credentials`, `.pgpass`, `.my.cnf`, `.htpasswd`, `.cargo/credentials`, `.cargo/credentials.toml`, `.gem/credentials`, `.m2/settings.xml` |
    /// | clouds | `.aws`, `.kube`, `kubeconfig`, `.docker/config.json`, `.dockercfg`, `.s3cfg`, `.boto`, `.vault-token`, `.config/gcloud`, `.config/gh`, `credentials.json`, `client_secret*.json`, `.terraformrc`, `*.tfstate` and its backup |
    /// | private keys | `.ssh`, `.gnupg`, SSH's `id_rsa` and its like, `*.{pem,key,p8,p12,pfx,ppk,jks,keystore,kdbx}`, and the text of any file that is a PEM private key, an export of one by OpenSSL, or a service account's JSON with one |
    pub fn protect(mut self, pattern: impl AsRef<Path>) -> Self {
        self.protection
            .push(Rule::Protect(pattern.as_ref().to_owned()));
        self
    }

    /// Makes an exception to what is [protected](Self::protect) so far, as `!` does in a
    /// `.gitignore`. As there, nothing can be excepted within a folder that is protected as a whole.
    pub fn unprotect(mut self, pattern: impl AsRef<Path>) -> Self {
        self.protection
            .push(Rule::Unprotect(pattern.as_ref().to_owned()));
        self
    }

    /// Keeps the file commands out of exactly this path, which holds no secret.
    #[cfg(feature = "cli")]
    pub(crate) fn reserve(mut self, path: PathBuf) -> Self {
        self.protection.push(Rule::Reserve(path));
        self
    }

    /// Hides what the files in this folder hold, as if they were protected. It can be anywhere.
    #[cfg(feature = "cli")]
    pub(crate) fn hide_files_in(mut self, folder: PathBuf) -> Self {
        self.protection.push(Rule::HideFilesIn(folder));
        self
    }

    /// Without a [`timeout`](Self::timeout), stops a program after this time even if its call asks for
    /// more. The agent's own limit would otherwise end the call, and leave its outcome unknown.
    #[cfg(feature = "cli")]
    pub(crate) fn longest_asked_timeout(mut self, timeout: Duration) -> Self {
        self.programs.longest_asked = Some(timeout);
        self
    }

    /// The keys and passwords that the protected files hold now.
    #[cfg(feature = "cli")]
    pub(crate) fn protected_values(&self) -> Result<Vec<String>, Error> {
        Ok(self.open()?.secrets().values_in_files().to_vec())
    }

    /// Shows this secret as `[hidden]`, before any text is cut or summarized, and keeps edits from
    /// changing it. One of fewer than six bytes is not hidden.
    ///
    /// The values of environment variables whose names end in a word such as `KEY`, `TOKEN` or
    /// `PASSWORD` are hidden from the start, unless the value is a plain word such as `postgres`.
    pub fn hide(mut self, secret: impl Into<String>) -> Self {
        self.secrets.push(secret.into());
        self
    }

    /// Lets programs write to this file or folder, which must exist, such as a Python environment
    /// or cargo's cache. A relative path counts from the workspace.
    ///
    /// Where there is Landlock, they can otherwise write only to the workspace, its git
    /// repository, the temporary folder and a few devices. The file commands stay within the workspace in any case.
    pub fn writable(mut self, path: impl AsRef<Path>) -> Self {
        self.programs.writable.push(path.as_ref().to_owned());
        self
    }

    /// Sets an environment variable for programs. Of the host's own they inherit only these:
    ///
    /// | For | Variables |
    /// | --- | --- |
    /// | the system | `PATH`, `HOME`, `USER`, `LOGNAME`, `TZ`, `TMPDIR`, `LANG`, `LANGUAGE`, `LC_ALL`, `LC_CTYPE`, `LD_LIBRARY_PATH`, `SSL_CERT_FILE`, `SSL_CERT_DIR`, `XDG_CACHE_HOME`, `XDG_CONFIG_HOME` |
    /// | toolchains | `VIRTUAL_ENV`, `CONDA_PREFIX`, `PYENV_ROOT`, `PYENV_VERSION`, `PYTHONPATH`, `CARGO_HOME`, `RUSTUP_HOME`, `RUSTUP_TOOLCHAIN`, `GOPATH`, `GOROOT`, `JAVA_HOME` |
    /// | Windows | `SYSTEMROOT`, `SYSTEMDRIVE`, `COMSPEC`, `PATHEXT`, `TEMP`, `TMP`, `USERPROFILE`, `APPDATA`, `LOCALAPPDATA` |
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
    /// [`call_timeout`](crate::AgentBuilder::call_timeout). A call can ask for less.
    ///
    /// Without this, a program gets the time that its call asks for, or else 5 minutes, and the
    /// agent's limit applies too.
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

    /// Whether the writes of programs are limited, which they are by default.
    pub fn confine(mut self, confine: bool) -> Self {
        self.programs.is_unconfined = !confine;
        self
    }

    /// Lets `run_command` start a command line that begins with these words, without asking.
    ///
    /// It still asks if any word holds a shell's operator or redirection: `;`, `&`, `|`, `<`, `>`,
    /// `$(`, a backtick or a line break.
    pub fn allow_program(
        mut self,
        first_words: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let first_words = first_words.into_iter().map(Into::into).collect();
        self.programs.allowed.push(first_words);
        self
    }

    /// What a call to a built-in command would do, for the person who is asked to approve it: the
    /// diff of an edit, or the command line of a program. It is `None` for any other call, and for
    /// one that would fail.
    pub fn preview(&self, call: &PendingCall) -> Option<String> {
        let folder = self.open().ok()?;
        edit::preview(call, &folder).or_else(|| process::preview(call, &folder, &self.programs))
    }

    /// All commands. Those that delete a file or run a program ask for approval.
    pub fn commands(self) -> Result<Registry, Error> {
        let folder = self.open()?;
        let timeout = self
            .programs
            .longest()
            .map(|limit| limit.saturating_add(TIMEOUT_MARGIN));
        let allowed = self.programs.allowed.clone();
        let runner = State::new(Runner::new(folder.root(), self.programs)?);

        let mut registry = reading();
        registry.merge(edit::commands());
        registry.policy_for("delete_file", RequireUserConfirmation::default());
        registry.policy_for("run_command", AskUnlessAllowed::new(allowed));
        for name in ["run_python", "run_pytest", "pip_install"] {
            registry.policy_for(name, RequireUserConfirmation::default());
        }
        for command in process::commands().iter() {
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
        Folder::open(&self.dir, &self.protection, Secrets::new(&self.secrets)).map_err(|cause| {
            let message = format!(
                "cannot open the workspace `{}`: {cause}",
                self.dir.display()
            );
            Error::new(ErrorKind::Setup, message).with_source(cause)
        })
    }
}

/// Without the secrets.
impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace")
            .field("dir", &self.dir)
            .field("protection", &self.protection)
            .field("programs", &self.programs)
            .finish_non_exhaustive()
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

fn working_on(folder: Folder, registry: Registry) -> Registry {
    let folder = State::new(folder);
    let bind = |command: &Command| {
        let paths = Arc::new(WorkspacePaths::new(folder.clone(), command.name()));
        let command = command.clone().with_state(folder.clone());
        command.edit(|definition| {
            definition.override_policy = Some(paths);
            definition.shape = Shape::Text;
        })
    };
    registry.iter().map(bind).collect()
}
