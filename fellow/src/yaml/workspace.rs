//! Sets up the built-in commands as a config's `workspace` says.

use std::{env, fs, path::Path, time::Duration};

use super::variables::Variables;
use crate::{builtins::Workspace, config::Config, error::Error};

impl Config {
    /// The built-in commands' [`Workspace`] for this folder, with the settings under `workspace`.
    /// It creates the `writable` folders that are missing.
    ///
    /// ```
    /// let config = fellow::Config::from_yaml("workspace: { allow: [cargo test] }")?;
    /// let commands = config.registry(config.workspace(".")?.commands()?)?;
    /// # Ok::<(), fellow::Error>(())
    /// ```
    pub fn workspace(&self, dir: impl AsRef<Path>) -> Result<Workspace, Error> {
        self.workspace_with(dir.as_ref(), &Variables::default())
    }

    pub(crate) fn workspace_with(
        &self,
        dir: &Path,
        variables: &Variables,
    ) -> Result<Workspace, Error> {
        let keys = &self.workspace;
        let mistake =
            |key: &str, problem: String| self.origin.mistake(&["workspace", key], problem);
        let path =
            |key: &str, path: &Path| variables.expand_path(path).map_err(|why| mistake(key, why));

        let mut workspace = Workspace::new(dir).confine(keys.confine);
        for entry in &keys.protect {
            workspace = workspace.protect(path("protect", entry)?);
        }
        for entry in &keys.unprotect {
            workspace = workspace.unprotect(path("unprotect", entry)?);
        }
        for entry in &keys.writable {
            let folder = dir.join(path("writable", entry)?);
            if entry.to_string_lossy().contains('*') && !folder.exists() {
                let problem = format!("{} must be a path, and no pattern", entry.display());
                return Err(mistake("writable", problem));
            }
            // A program cannot be let into a folder that is not there, as a cache is at first.
            if !folder.exists() {
                fs::create_dir_all(&folder).map_err(|error| {
                    mistake(
                        "writable",
                        format!("cannot make {}: {error}", folder.display()),
                    )
                })?;
            }
            workspace = workspace.writable(folder);
        }
        for name in &keys.pass_env {
            let stored = || variables.get(name).map(Into::into);
            if let Some(value) = env::var_os(name).or_else(stored) {
                workspace = workspace.env(name, value);
            }
        }
        for (name, value) in &keys.env {
            let value = variables.expand(value).map_err(|why| mistake("env", why))?;
            workspace = workspace.env(name, value);
        }
        for line in &keys.allow {
            match shlex::split(line) {
                Some(words) if !words.is_empty() => workspace = workspace.allow_program(words),
                _ => {
                    let problem = format!("{line:?} must be the first words of a command line");
                    return Err(mistake("allow", problem));
                }
            }
        }
        if let Some(python) = &keys.python {
            workspace = workspace.python(path("python", python)?);
        }
        if let Some(seconds) = keys.timeout {
            workspace = workspace.timeout(Duration::from_secs(seconds.get().into()));
        }
        Ok(workspace)
    }
}
