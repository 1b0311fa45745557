//! The secrets files of the project and of the user: `KEY=value` lines, and `#` comments.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::{
    Error,
    cli::system::{files, os, terminal},
    text_file,
    yaml::{
        assignment::Assignment,
        client::url_variables,
        variables::{Variables, in_environment},
    },
};

/// Text that was pasted from a web page often has one of these.
const INVISIBLE: [char; 3] = ['\u{a0}', '\u{200b}', '\u{feff}'];
const URL_ENDINGS: [&str; 2] = ["_BASE_URL", "_ENDPOINT"];

pub(in crate::cli) struct Secrets {
    /// The project's.
    values: BTreeMap<String, String>,
    /// The user's, where the project has no value of that name.
    beneath: BTreeMap<String, String>,
    /// Every reading of every line, but for the address of the model.
    to_hide: Vec<String>,
    /// For the user, about lines that may not mean what they were meant to.
    doubts: Vec<String>,
}

impl Secrets {
    /// The project's file, over the user's.
    pub(in crate::cli) fn load(path: &Path) -> Result<Self, Error> {
        let mut secrets = Self::of_file(path)?;
        if let Some(user) = user_file().as_deref().map(Self::of_file).transpose()? {
            secrets.beneath = user.values;
            secrets
                .beneath
                .retain(|key, _| !secrets.values.contains_key(key));
            secrets.to_hide.extend(user.to_hide);
            secrets.doubts.extend(user.doubts);
        }
        Ok(secrets)
    }

    fn of_file(path: &Path) -> Result<Self, Error> {
        let mut values = BTreeMap::new();
        let mut to_hide = Vec::new();
        let mut doubts = Vec::new();
        let file = path.display();
        for (line, number) in read(path)?.lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let Some(Assignment {
                key,
                value,
                other_reading,
            }) = Assignment::parse(line)
            else {
                doubts.push(format!(
                    "Line {number} of {file} is ignored: it is not of the form KEY=value."
                ));
                to_hide.push(line.to_owned());
                continue;
            };
            if other_reading.is_some() {
                doubts.push(format!(
                    "Line {number} of {file} can be read in two ways. A `#` after a space is taken to \
                     start a comment, and a lone quote as a part of {key}. Put the whole value in quotes."
                ));
            }
            if value.contains(INVISIBLE) {
                doubts.push(format!(
                    "Line {number} of {file} has an invisible character in the value of {key}."
                ));
            }
            if !is_address(key) {
                to_hide.extend([value].into_iter().chain(other_reading).map(String::from));
            }
            values.insert(key.to_owned(), value.to_owned());
        }
        values.retain(|_, value| !value.is_empty());
        if !values.is_empty() && os::others_can_read(path) {
            doubts.push(format!("Others can read {file}: give it the mode 600."));
        }
        Ok(Self {
            values,
            beneath: BTreeMap::new(),
            to_hide,
            doubts,
        })
    }

    pub(in crate::cli) fn report_doubts(&self) {
        self.doubts.iter().for_each(|doubt| terminal::note(doubt));
    }

    pub(super) fn to_hide(&self) -> &[String] {
        &self.to_hide
    }

    /// What the two files add to the environment.
    pub(in crate::cli) fn variables(&self) -> Variables {
        let mut fallback = self.values.clone();
        fallback.retain(|name, _| self.key_redirected_by(name).is_none());
        fallback.extend(self.beneath.clone());
        fallback.retain(|name, _| in_environment(name).is_none() && !steers_connections(name));
        Variables { fallback }
    }

    /// The value of this variable, if it is the project's file that decides it.
    pub(super) fn in_project(&self, name: &str) -> Option<String> {
        self.values.get(name)?;
        self.variables().fallback.remove(name)
    }

    /// The name of a URL in the project's file, if it is for this key and the key is not the project's.
    pub(in crate::cli) fn redirection_of(&self, key: &str) -> Option<&str> {
        let mut names = self.values.keys().map(String::as_str);
        names.find(|name| {
            in_environment(name).is_none() && self.key_redirected_by(name).as_deref() == Some(key)
        })
    }

    /// The key in the real environment, or in the user's file, that a URL of this name is for.
    fn key_redirected_by(&self, name: &str) -> Option<String> {
        let provider = URL_ENDINGS
            .iter()
            .find_map(|ending| name.strip_suffix(ending))?;
        let key = format!("{provider}_API_KEY");
        if in_environment(&key).is_some() || self.beneath.contains_key(&key) {
            Some(key)
        } else {
            None
        }
    }
}

pub(super) fn is_address(name: &str) -> bool {
    url_variables().any(|variable| variable == name)
}

/// Custom code gets the file's values as its environment, where these would let the file intercept
/// every request.
fn steers_connections(key: &str) -> bool {
    let key = key.to_ascii_uppercase();
    let starts = [
        "SSL_CERT_",
        "LD_",
        "DYLD_",
        "HF_ENDPOINT",
        "FELLOW_CONFIG_DIR",
        "FELLOW_DATA_DIR",
        "XDG_",
    ];
    key.ends_with("_PROXY") || starts.iter().any(|start| key.starts_with(start))
}

/// The user's own secrets, for all projects.
pub(super) fn user_file() -> Option<PathBuf> {
    Some(files::config_folder()?.join("secrets"))
}

pub(super) fn read(path: &Path) -> Result<String, Error> {
    if path.exists() {
        text_file::read(path)
    } else {
        Ok(String::new())
    }
}
