//! What git ignores: the rules of a folder, and the files that are tracked in spite of them.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::problem::{PathError, Problem};
use crate::text_file::decoding;

const MAX_RULES_BYTES: u64 = 1 << 20;
/// The globs of one set become one regex, whose size is limited.
const RULES_PER_SET: usize = 200;

/// The rules of one folder, in the order in which they are written.
#[derive(Default)]
pub(super) struct Rules(Vec<Gitignore>);

impl Rules {
    /// Tells `not_obeyed` of each file whose rules are missing from the result.
    pub(super) fn of(dir: &Path, root: &Path, not_obeyed: &mut impl Extend<PathError>) -> Self {
        let mut rules = Self::default();
        for file in [".git/info/exclude", ".gitignore"].map(|name| dir.join(name)) {
            // As for git, a link holds no rules.
            if file.symlink_metadata().is_ok_and(|found| found.is_file())
                && let Err(error) = rules.add_file(dir, &file)
            {
                let name = file.strip_prefix(root).unwrap_or(&file).to_string_lossy();
                not_obeyed.extend([Problem::RulesNotObeyed(error).at(&name)]);
            }
        }
        rules
    }

    fn add_file(&mut self, dir: &Path, file: &Path) -> io::Result<()> {
        let file = fs::File::open(file)?;
        if file.metadata()?.len() > MAX_RULES_BYTES {
            return Err(io::Error::other("it is larger than 1 MiB"));
        }
        let mut text = Vec::new();
        decoding(file).read_to_end(&mut text)?;
        let text = String::from_utf8_lossy(&text);
        for lines in text.lines().collect::<Vec<_>>().chunks(RULES_PER_SET) {
            let mut set = GitignoreBuilder::new(dir);
            for line in lines {
                // As git does, this skips a line that makes no sense and keeps the others.
                let _ = set.add_line(None, line);
            }
            self.0.push(set.build().map_err(io::Error::other)?);
        }
        Ok(())
    }

    /// Whether the path is ignored, if any rule speaks of it.
    pub(super) fn ignore(&self, path: &Path, is_dir: bool) -> Option<bool> {
        let mut verdicts = self.0.iter().rev().map(|set| set.matched(path, is_dir));
        Some(verdicts.find(|verdict| !verdict.is_none())?.is_ignore())
    }
}

/// The files below a folder that are in git's index. Without git, there are none.
pub(crate) struct Tracked(BTreeSet<PathBuf>);

impl Tracked {
    pub(crate) fn below(dir: &Path) -> Self {
        // A repository's own config could otherwise have git start a monitor, or fetch.
        let listed = Command::new("git")
            .args(["-c", "core.fsmonitor=", "ls-files", "-z", "--cached"])
            .env("GIT_ALLOW_PROTOCOL", "")
            .current_dir(dir)
            .stdin(Stdio::null())
            .output();
        let listed = listed.map(|output| output.stdout).unwrap_or_default();
        let listed = String::from_utf8_lossy(&listed);
        Self(listed.split_terminator('\0').map(PathBuf::from).collect())
    }

    /// Whether a file at or under this path, which counts from the folder, is tracked.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        let next = self.0.range(path.to_owned()..).next();
        next.is_some_and(|next| next.starts_with(path))
    }
}
