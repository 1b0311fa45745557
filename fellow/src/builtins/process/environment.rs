//! The environment variables that a program gets.

use std::{collections::BTreeMap, env, ffi::OsString, fmt};

/// What is taken over from the host. Proxies and package indexes are not, since their addresses
/// often hold a password.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "TZ", "TMPDIR", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE",
    "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME",
    "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "PYTHONPATH",
    "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOPATH", "GOROOT", "JAVA_HOME",
    "SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERPROFILE", "APPDATA",
    "LOCALAPPDATA",
];

const FIXED: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_SEQUENCE_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PIP_NO_INPUT", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("PYTHONIOENCODING", "utf-8"),
    // What is still in a buffer is lost when the program is stopped.
    ("PYTHONUNBUFFERED", "1"),
    // Python's cache misses an edit that keeps the size and falls in the same second.
    ("PYTHONDONTWRITEBYTECODE", "1"),
];

/// The variables that the host has set for programs.
#[derive(Clone, Default)]
pub(in crate::builtins) struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub(in crate::builtins) fn set(&mut self, name: OsString, value: OsString) {
        self.0.insert(name, value);
    }

    /// All variables. Where a name comes twice, the later one counts.
    pub(super) fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let inherited = INHERITED
            .iter()
            .filter_map(|name| Some((name.into(), env::var_os(name)?)));
        let fixed = FIXED
            .iter()
            .map(|(name, value)| (name.into(), value.into()));
        inherited.chain(fixed).chain(self.0.clone())
    }
}

/// Without the values, which may be secret.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
