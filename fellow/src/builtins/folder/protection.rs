//! The parts of the folder that the commands keep out of.

use std::{
    io,
    path::{Component, MAIN_SEPARATOR, Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use memchr::memmem;
use unicode_normalization::UnicodeNormalization;

use super::resolve::resolve;

#[rustfmt::skip]
const PROTECTED: &[&str] = &[
    ".git", ".fellow", ".venv",
    ".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".dev.vars", ".secrets",
    "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml",
    ".npmrc", ".yarnrc.yml", ".pypirc", ".netrc", "_netrc", ".git-credentials", ".pgpass", ".my.cnf", ".htpasswd",
    "**/.cargo/credentials", "**/.cargo/credentials.toml", "**/.gem/credentials", "**/.m2/settings.xml",
    ".aws", ".kube", "kubeconfig", "**/.docker/config.json", ".dockercfg", ".s3cfg", ".boto", ".vault-token",
    "**/.config/gcloud", "**/.config/gh", "credentials.json", "client_secret*.json",
    ".terraformrc", "*.tfstate", "*.tfstate.backup",
    ".ssh", ".gnupg", "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk",
    "*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx",
];
const TEMPLATE_WORDS: &[&str] = &["example", "sample", "template", "dist"];
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// Of the patterns that match a path, the last one counts.
#[derive(Debug, Clone)]
pub(in crate::builtins) enum Rule {
    Protect(PathBuf),
    Unprotect(PathBuf),
    /// A path that the commands keep out of although it holds no secret. It is no pattern, and
    /// nothing makes an exception to it.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Reserve(PathBuf),
    /// An absolute path of a folder whose files hold secrets.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    HideFilesIn(PathBuf),
}

/// Letter case and the Unicode form are ignored, since many file systems ignore them.
pub(super) struct Protection {
    root: PathBuf,
    /// They are [`folded`].
    patterns: Gitignore,
    /// From the root, resolved.
    reserved: Vec<PathBuf>,
    pub(super) folders_of_secrets: Vec<PathBuf>,
}

impl Rule {
    pub(in crate::builtins) fn defaults() -> Vec<Self> {
        let protected = PROTECTED.iter().map(|name| Self::Protect(name.into()));
        let templates = TEMPLATE_WORDS
            .iter()
            .flat_map(|word| {
                [
                    format!(".env*{word}"),
                    format!("{word}.env"),
                    format!("*.{word}.env"),
                ]
            })
            .map(|pattern| Self::Unprotect(pattern.into()));
        protected.chain(templates).collect()
    }
}

impl Protection {
    pub(super) fn new(root: &Path, rules: &[Rule]) -> io::Result<Self> {
        let mut patterns = GitignoreBuilder::new(".");
        let mut reserved = Vec::new();
        let mut folders_of_secrets = Vec::new();
        for rule in rules {
            let entry = match rule {
                Rule::Protect(entry) | Rule::Unprotect(entry) => entry,
                Rule::Reserve(path) => {
                    reserved.extend(resolve(root, path));
                    continue;
                }
                Rule::HideFilesIn(folder) => {
                    folders_of_secrets.push(folder.clone());
                    continue;
                }
            };
            let written = with_slashes(entry);
            let pattern = written.strip_prefix('!').unwrap_or(&written);
            let is_exception = matches!(rule, Rule::Unprotect(_)) != written.starts_with('!');
            let sign = if is_exception { "!" } else { "" };
            for line in readings(root, pattern) {
                let line = format!("{sign}{}", folded(&line));
                patterns.add_line(None, &line).map_err(io::Error::other)?;
            }
        }
        Ok(Self {
            root: root.to_owned(),
            patterns: patterns.build().map_err(io::Error::other)?,
            reserved,
            folders_of_secrets,
        })
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().skip(1);
        self.covers_itself(path, self.root.join(path).is_dir())
            || folders.any(|folder| self.covers_itself(folder, true))
    }

    /// Whether the path is protected under the name that it was given by, wherever a link in it leads.
    pub(super) fn covers_as_written(&self, given: &Path) -> bool {
        let inside = given.strip_prefix(&self.root).unwrap_or(given);
        let parts = inside
            .components()
            .filter(|part| *part != Component::CurDir);
        let is_plain = parts
            .clone()
            .all(|part| matches!(part, Component::Normal(_)));
        is_plain && self.covers(&parts.collect::<PathBuf>())
    }

    /// For a path whose folder is known not to be protected.
    pub(super) fn covers_itself(&self, path: &Path, is_dir: bool) -> bool {
        self.reserves(path) || self.verdict(path, is_dir) == Some(true)
    }

    pub(super) fn reserves(&self, path: &Path) -> bool {
        let is_path = |listed: &PathBuf| listed.as_os_str().eq_ignore_ascii_case(path);
        self.reserved.iter().any(is_path)
    }

    /// Whether the file holds a private key under a name that does not say so.
    pub(super) fn covers_content(&self, path: &Path, start: &[u8]) -> bool {
        holds_private_key(start) && self.verdict(path, false).is_none()
    }

    /// Whether the path is protected, if any pattern speaks of it.
    fn verdict(&self, path: &Path, is_dir: bool) -> Option<bool> {
        if path == "" {
            return None;
        }
        let found = self
            .patterns
            .matched(folded(&path.to_string_lossy()), is_dir);
        found.inner().map(|_| found.is_ignore())
    }
}

/// The lines of a `.gitignore` that stand for all that a pattern may mean. Beside itself, that is the
/// path of exactly that spelling, such as `app/[id]`, and what a link or an absolute path leads to.
fn readings(root: &Path, pattern: &str) -> Vec<String> {
    let mut lines = vec![match pattern.strip_prefix("./") {
        Some(from_root) => format!("/{from_root}"),
        None => pattern.to_owned(),
    }];
    let path = pattern.trim_end_matches('/');
    let ending = if path == pattern { "" } else { "/" };
    let is_name = !path.contains('/') && path != ".";
    if is_name {
        lines.push(escaped(pattern));
    }
    if !is_name || root.join(path).is_symlink() {
        match from_root(root, path) {
            Some(whole) if whole.is_empty() => lines.push("/*".to_owned()),
            whole => lines.extend(whole.map(|whole| whole + ending)),
        }
    }
    if let Some(wildcard) = pattern.find(WILDCARDS)
        && let Some(slash @ 1..) = pattern[..wildcard].rfind('/')
    {
        let (folder, rest) = pattern.split_at(slash);
        lines.extend(from_root(root, folder).map(|folder| folder + rest));
    }
    lines.dedup();
    lines
}

/// The pattern for exactly the place that a path leads to, if that is inside. The root's is empty.
fn from_root(root: &Path, path: &str) -> Option<String> {
    let inside = resolve(root, Path::new(path)).ok()?;
    let parts = inside.iter().map(|part| escaped(&part.to_string_lossy()));
    Some(parts.map(|part| format!("/{part}")).collect())
}

/// The name as a line of a `.gitignore` that has no wildcard.
pub(crate) fn escaped(name: &str) -> String {
    let mut pattern = String::new();
    for character in name.chars() {
        if r"\#!*?[]{} ".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

/// In lower case, and with each accent joined to its letter.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.nfc().flat_map(char::to_lowercase).collect()
}

fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(MAIN_SEPARATOR, "/")
}

/// A key by itself, as OpenSSL exports it from PKCS #12, or in a service account's JSON. Source code
/// that only mentions one does not count.
fn holds_private_key(start: &[u8]) -> bool {
    const OPENING: &[u8] = b"-----BEGIN ";
    memmem::find_iter(start, OPENING).any(|position| {
        let (before, rest) = start.split_at(position);
        let before = before.trim_ascii();
        let label = rest[OPENING.len()..].split(|byte| *byte == b'-').next();
        let is_private = label.is_some_and(|label| memmem::find(label, b"PRIVATE KEY").is_some());
        let is_in_an_account = before.starts_with(b"{")
            && (before.ends_with(br#""private_key": ""#)
                || before.ends_with(br#""private_key":""#));
        is_private
            && (before.is_empty() || before.starts_with(b"Bag Attributes") || is_in_an_account)
    })
}
