//! What the last build was made from, so that with nothing changed cargo is not even started.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Stamp {
    /// Of the generated files, which cover the content of the project's folders.
    digest: String,
    program: PathBuf,
    /// All other files that the compiler read, such as those of a dependency by path.
    inputs: Vec<Input>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Input {
    path: PathBuf,
    size: u64,
    modified: SystemTime,
}

impl Input {
    fn at(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self {
            path: path.to_owned(),
            size: file.len(),
            modified: file.modified().ok()?,
        })
    }
}

impl Stamp {
    /// `None` if the inputs are not known, or one changed while it was being built.
    pub(super) fn take(
        digest: String,
        program: &Path,
        manifests: &[PathBuf],
        started: SystemTime,
    ) -> Option<Self> {
        // Cargo writes one Makefile rule: the program, a colon, and the local source files.
        let rule = fs::read_to_string(program.with_extension("d"))
            .ok()?
            .replace("\\ ", "\0");
        let sources = rule
            .split_once(": ")?
            .1
            .split_ascii_whitespace()
            .map(|path| path.replace('\0', " ").into());
        let paths = sources.chain(manifests.iter().cloned());
        let inputs: Vec<_> = paths.filter_map(|path: PathBuf| Input::at(&path)).collect();
        // What build scripts wrote, in the target folder, is always that new.
        let is_new = |input: &Input| {
            (started..=SystemTime::now()).contains(&input.modified)
                && program
                    .parent()
                    .is_some_and(|target| !input.path.starts_with(target))
        };
        if inputs.iter().any(is_new) {
            return None;
        }
        Some(Self {
            digest,
            program: program.to_owned(),
            inputs,
        })
    }

    /// The program, if building again would give the same.
    pub(super) fn program_for(self, digest: &str) -> Option<PathBuf> {
        let is_unchanged = |input: &Input| Input::at(&input.path).as_ref() == Some(input);
        let is_current =
            self.digest == digest && self.program.is_file() && self.inputs.iter().all(is_unchanged);
        if is_current { Some(self.program) } else { None }
    }
}
