//! The source files in a project's folders, and what each defines.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::scan::{self, Definition, Form};
use crate::{
    Config, Error,
    cli::{
        project::{Kind, Project},
        system::{files::cannot, terminal},
    },
    text_file,
};

pub(in crate::cli) struct Folders(pub(super) Vec<Folder>);

pub(super) struct Folder {
    pub(super) kind: Kind,
    /// As the config has it.
    pub(super) path: PathBuf,
    pub(super) files: Vec<SourceFile>,
    /// What was written for the Python Fellow.
    python_files: Vec<PathBuf>,
}

pub(super) struct SourceFile {
    pub(super) path: PathBuf,
    /// The commands; or, for a policy or a client, the fn that is named like the file.
    pub(super) definitions: Vec<Definition>,
    /// The fn `state`, whose value commands get as their `State`.
    pub(super) state: Option<Definition>,
    /// What a file with a syntax error may be meant to define. A config that lists one of these
    /// starts the build, so that it is the compiler that reports the error.
    guessed_names: Vec<String>,
}

impl Folders {
    pub(in crate::cli) fn scan(project: &Project) -> Result<Self, Error> {
        let mut folders = Vec::new();
        for kind in Kind::ALL {
            for path in kind.folders(&project.config) {
                if path.is_dir() {
                    folders.push(Folder::scan(kind, path)?);
                }
            }
        }
        Ok(Self(folders))
    }

    fn files(&self, kind: Kind) -> impl Iterator<Item = &SourceFile> {
        let folders = self.0.iter().filter(move |folder| folder.kind == kind);
        folders.flat_map(|folder| &folder.files)
    }

    pub(in crate::cli) fn names(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.files(kind).flat_map(SourceFile::names)
    }

    /// Of two folders, the later one wins.
    pub(in crate::cli) fn file_of(&self, kind: Kind, name: &str) -> Option<&Path> {
        let files = self
            .files(kind)
            .filter(|file| file.names().any(|own| own == name));
        Some(&files.last()?.path)
    }

    pub(in crate::cli) fn are_needed_by(&self, config: &Config) -> bool {
        Kind::ALL.into_iter().any(|kind| {
            let listed = kind.listed(config);
            self.names(kind).any(|name| listed.contains(&name))
        })
    }

    /// Refuses a name that two files of one folder define, as after copying one.
    pub(super) fn check_unique(&self) -> Result<(), Error> {
        self.0.iter().try_for_each(Folder::check_unique)
    }

    pub(in crate::cli) fn warn_of_python(&self, config: &Config) {
        for Folder {
            kind, python_files, ..
        } in &self.0
        {
            for file in python_files {
                let name = file.file_stem().unwrap_or_default().to_string_lossy();
                if kind.listed(config).contains(&&*name) && self.file_of(*kind, &name).is_none() {
                    terminal::note(&format!(
                        "{} is not used, since custom code is Rust: start with `fellow init-{} {name}`.",
                        file.display(),
                        kind.singular()
                    ));
                }
            }
        }
    }
}

impl Folder {
    fn scan(kind: Kind, path: &Path) -> Result<Self, Error> {
        let files_with = |extension| scan::files_in(path, extension).map_err(cannot("read", path));
        let files = files_with("rs")?
            .into_iter()
            .map(|file| SourceFile::read(kind, file));
        Ok(Self {
            kind,
            path: path.to_owned(),
            files: files.collect::<Result<_, _>>()?,
            python_files: files_with("py")?,
        })
    }

    fn check_unique(&self) -> Result<(), Error> {
        let mut seen = HashMap::new();
        for file in &self.files {
            for Definition {
                names, conditions, ..
            } in &file.definitions
            {
                for name in names {
                    if let Some(first) = seen.insert((name, conditions), &file.path) {
                        return Err(Error::setup(format!(
                            "`{name}` is defined in both {} and {}",
                            first.display(),
                            file.path.display()
                        )));
                    }
                }
            }
        }
        Ok(())
    }
}

impl SourceFile {
    fn read(kind: Kind, path: PathBuf) -> Result<Self, Error> {
        let source = text_file::read(&path)?;
        let stem = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let mut file = Self {
            path,
            definitions: Vec::new(),
            state: None,
            guessed_names: Vec::new(),
        };
        let Some(definitions) = scan::definitions(&source) else {
            file.guessed_names = match kind {
                Kind::Command => guess_commands(&source),
                Kind::Policy | Kind::Client => vec![stem],
            };
            return Ok(file);
        };
        for definition in definitions {
            match (kind, &definition.form) {
                (Kind::Command, Form::Command | Form::Methods(_)) => {
                    file.definitions.push(definition)
                }
                (
                    Kind::Command,
                    Form::Function {
                        is_public_without_parameters: true,
                        ..
                    },
                ) if definition.item == "state" => {
                    file.state = Some(definition);
                }
                (Kind::Policy | Kind::Client, Form::Function { .. })
                    if definition.names.contains(&stem) =>
                {
                    file.definitions.push(definition);
                }
                _ => {}
            }
        }
        Ok(file)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let defined = self
            .definitions
            .iter()
            .flat_map(|definition| &definition.names);
        defined.chain(&self.guessed_names).map(String::as_str)
    }
}

/// Each word after `fn` or `name`.
fn guess_commands(source: &str) -> Vec<String> {
    let is_gap = |character: char| !character.is_alphanumeric() && !"_-".contains(character);
    let words: Vec<_> = source
        .split(is_gap)
        .filter(|word| !word.is_empty())
        .collect();
    let named = words
        .windows(2)
        .filter(|pair| ["fn", "name"].contains(&pair[0]));
    named.map(|pair| pair[1].to_owned()).collect()
}
