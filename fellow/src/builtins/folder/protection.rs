//! The parts of the folder that the commands keep out of.

use std::{
    ffi::OsStr,
    io,
    path::{Component, Path, PathBuf},
};

use globset::{Glob, GlobSet};
use memchr::memmem;

use super::resolve::resolve;

#[rustfmt::skip]
const PROTECTED: &[&str] = &[
    ".git", ".fellow", ".venv", ".env", ".env.*",
    ".ssh", "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk",
    "*.pem", "*.key", "*.p12", "*.pfx", "*.ppk",
];
const TEMPLATE_ENDINGS: &[&str] = &["example", "sample", "template", "dist"];

/// Of the rules that match a name, the last one counts.
#[derive(Debug, Clone)]
pub(in crate::builtins) enum Rule {
    Protect(PathBuf),
    Unprotect(PathBuf),
}

pub(super) struct Protection {
    /// The rules for bare names, which count at any depth, in lower case.
    names: GlobSet,
    /// For each of them, whether it protects.
    name_protects: Vec<bool>,
    /// From the root, resolved: where an entry is a link, these hold what it leads to.
    protected_paths: Vec<PathBuf>,
    /// These are exempt from the rules for names.
    unprotected_paths: Vec<PathBuf>,
}

impl Rule {
    pub(in crate::builtins) fn defaults() -> Vec<Self> {
        let protected = PROTECTED.iter().map(|name| Self::Protect(name.into()));
        let templates = TEMPLATE_ENDINGS
            .iter()
            .map(|ending| Self::Unprotect(format!(".env*.{ending}").into()));
        protected.chain(templates).collect()
    }
}

impl Protection {
    pub(super) fn new(root: &Path, rules: &[Rule]) -> io::Result<Self> {
        let mut names = GlobSet::builder();
        let mut name_protects = Vec::new();
        let mut protected: Vec<&Path> = Vec::new();
        let mut unprotected_paths = Vec::new();
        for rule in rules {
            let (Rule::Protect(entry) | Rule::Unprotect(entry)) = rule;
            let protects = matches!(rule, Rule::Protect(_));
            if protects {
                protected.push(entry);
            } else {
                protected.retain(|earlier| earlier != entry);
            }
            match bare_name(entry) {
                Some(name) => {
                    // A name such as `a[1]` also stands for itself.
                    for glob in [globset::escape(&name), name]
                        .iter()
                        .flat_map(|text| Glob::new(text))
                    {
                        names.add(glob);
                        name_protects.push(protects);
                    }
                }
                None if protects => {}
                None => unprotected_paths.extend(resolve(root, entry)),
            }
        }
        let is_link = |entry: &Path| root.join(entry).is_symlink();
        let protected_paths = protected
            .into_iter()
            .filter(|entry| bare_name(entry).is_none() || is_link(entry))
            .flat_map(|entry| resolve(root, entry));
        Ok(Self {
            names: names.build().map_err(io::Error::other)?,
            name_protects,
            protected_paths: protected_paths.collect(),
            unprotected_paths,
        })
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|part| self.covers_itself(part))
    }

    /// For a path whose folder is known not to be protected. Letter case is ignored, since many
    /// file systems ignore it.
    pub(super) fn covers_itself(&self, path: &Path) -> bool {
        let is_path = |listed: &PathBuf| listed.as_os_str().eq_ignore_ascii_case(path);
        self.protected_paths.iter().any(is_path) || self.verdict(path) == Some(true)
    }

    /// Whether the file holds a private key under a name that does not say so.
    pub(super) fn covers_content(&self, path: &Path, start: &[u8]) -> bool {
        holds_private_key(start) && self.verdict(path).is_none()
    }

    /// Whether the last part of the path is protected, if any rule speaks of it.
    fn verdict(&self, path: &Path) -> Option<bool> {
        if self.unprotected_paths.iter().any(|listed| listed == path) {
            return Some(false);
        }
        let last = self.names.matches(lower_case(path.file_name()?)).pop()?;
        self.name_protects.get(last).copied()
    }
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

fn bare_name(entry: &Path) -> Option<String> {
    match entry.components().collect::<Vec<_>>()[..] {
        [Component::Normal(name)] => Some(lower_case(name)),
        _ => None,
    }
}

fn lower_case(name: &OsStr) -> String {
    name.to_string_lossy().to_ascii_lowercase()
}
