//! The inputs of the commands that run a program, and the command line that each stands for.

use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::words;
use crate::{CommandError, Context, builtins::folder::Folder};

/// A program that is to be started.
pub(super) struct Launch {
    pub(super) program: PathBuf,
    pub(super) arguments: Vec<OsString>,
    /// From the workspace, and empty for the workspace itself.
    pub(super) directory: PathBuf,
    pub(super) timeout: Option<Duration>,
}

#[fellow::input]
pub(super) struct RunCommandInput {
    /// The program alone: a name such as `git`, or a path
    #[schemars(length(min = 1))]
    pub(super) program: String,
    /// Its arguments, each passed as it is
    #[serde(default)]
    pub(super) args: Vec<String>,
    /// The folder to run in. The default is the workspace
    pub(super) directory: Option<String>,
    /// Stop the program after this many seconds
    #[schemars(range(min = 1))]
    timeout_seconds: Option<u32>,
}

#[fellow::input]
pub(super) struct RunPythonInput {
    /// Path to the script, from the workspace
    filepath: String,
    /// Its arguments, separated by spaces. Quotes keep words together
    args: Option<String>,
}

#[fellow::input]
pub(super) struct RunPytestInput {
    /// A folder, a file, or one test as `file.py::name`. `.` is the workspace
    target: String,
    /// Options for pytest, separated by spaces. Quotes keep words together
    args: Option<String>,
}

#[fellow::input]
pub(super) struct PipInstallInput {
    /// The package's name, or the path of a wheel
    package_name: String,
    /// The version, such as `2.1.0` or `>=2`. The default is the latest
    version: Option<String>,
}

impl RunCommandInput {
    pub(super) fn launch(self, folder: &Folder, ctx: &Context) -> Result<Launch, CommandError> {
        let place = folder.place("directory", self.directory.as_deref().unwrap_or("."), ctx)?;
        if !place.metadata()?.is_dir() {
            return Err(CommandError::new(format!("`{place}` is not a folder")));
        }
        Ok(Launch {
            program: self.program.into(),
            arguments: self.args.into_iter().map(OsString::from).collect(),
            directory: place.path_from_root().to_owned(),
            timeout: self
                .timeout_seconds
                .map(|seconds| Duration::from_secs(seconds.into())),
        })
    }
}

impl RunPythonInput {
    pub(super) fn launch(
        self,
        python: &Path,
        folder: &Folder,
        ctx: &Context,
    ) -> Result<Launch, CommandError> {
        let script = folder.file(&self.filepath, ctx)?;
        script.regular_file()?;
        let mut arguments = vec![script.path().into()];
        arguments.extend(words::split(self.args.as_deref().unwrap_or_default())?);
        Ok(Launch::new(python, arguments))
    }
}

impl RunPytestInput {
    pub(super) fn launch(
        self,
        python: &Path,
        folder: &Folder,
        ctx: &Context,
    ) -> Result<Launch, CommandError> {
        let path_end = self.target.find("::").unwrap_or(self.target.len());
        let (path, test) = self.target.split_at(path_end);
        let place = folder.place("target", path, ctx)?;
        if !place.metadata()?.is_dir() {
            place.regular_file()?;
        }
        let mut target = place.path().into_os_string();
        target.push(test);
        let mut arguments = vec!["-m".into(), "pytest".into(), target];
        arguments.extend(words::split(self.args.as_deref().unwrap_or_default())?);
        Ok(Launch::new(python, arguments))
    }
}

impl PipInstallInput {
    pub(super) fn launch(self, python: &Path) -> Result<Launch, CommandError> {
        let version = self.version.as_deref().unwrap_or_default();
        let requirement = requirement(self.package_name.trim(), version.trim())?;
        // Without -I, a `pip.py` in the workspace would run in pip's place.
        let arguments = ["-I", "-u", "-m", "pip", "install", "--", &requirement];
        Ok(Launch::new(python, arguments.map(OsString::from).into()))
    }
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

impl Launch {
    fn new(program: &Path, arguments: Vec<OsString>) -> Self {
        Self {
            program: program.to_owned(),
            arguments,
            directory: PathBuf::new(),
            timeout: None,
        }
    }
}

/// As a POSIX shell would be given it.
impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.directory != *"" {
            write!(
                f,
                "cd {} && ",
                words::quote(&self.directory.to_string_lossy())
            )?;
        }
        f.write_str(&words::quote(&self.program.to_string_lossy()))?;
        for argument in &self.arguments {
            write!(f, " {}", words::quote(&argument.to_string_lossy()))?;
        }
        Ok(())
    }
}
