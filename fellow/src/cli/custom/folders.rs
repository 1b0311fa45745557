//! The source files in a project's folders, and what each defines.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use super::{
    Kind,
    definitions::{self, Definition},
};
use crate::{
    cli::{files::cannot, project::Project, terminal},
    config::Config,
    error::Error,
    yaml::text_file,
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
    pub(super) definitions: Vec<Definition>,
}

impl Folders {
    pub(in crate::cli) fn scan(project: &Project) -> Result<Self, Error> {
        let mut folders = Vec::new();
        for kind in Kind::ALL {
            for path in kind
                .folders(&project.config)
                .iter()
                .filter(|path| path.is_dir())
            {
                folders.push(Folder::scan(kind, path)?);
            }
        }
        Ok(Self(folders))
    }

    fn definitions(&self, kind: Kind) -> impl Iterator<Item = (&Path, &Definition)> {
        let files = self
            .0
            .iter()
            .filter(move |folder| folder.kind == kind)
            .flat_map(|folder| &folder.files);
        files.flat_map(|file| {
            file.definitions
                .iter()
                .map(|definition| (&*file.path, definition))
        })
    }

    pub(in crate::cli) fn names(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.definitions(kind)
            .map(|(_, definition)| definition.name.as_str())
    }

    /// Of two folders, the later one wins.
    pub(in crate::cli) fn file_of(&self, kind: Kind, name: &str) -> Option<&Path> {
        self.definitions(kind)
            .filter(|(_, definition)| definition.name == name)
            .last()
            .map(|(file, _)| file)
    }

    pub(in crate::cli) fn are_needed_by(&self, config: &Config) -> bool {
        Kind::ALL.into_iter().any(|kind| {
            let listed = kind.listed(config);
            self.names(kind).any(|name| listed.contains(&name))
        })
    }

    /// Refuses a name that two files of one folder define, as after copying one.
    pub(super) fn check_unique(&self) -> Result<(), Error> {
        for folder in &self.0 {
            let mut seen = HashMap::new();
            for file in &folder.files {
                for Definition {
                    name, conditions, ..
                } in &file.definitions
                {
                    if let Some(first) = seen.insert((name, conditions), &file.path) {
                        let (first, second) = (first.display(), file.path.display());
                        return Err(Error::setup(format!(
                            "`{name}` is defined in both {first} and {second}"
                        )));
                    }
                }
            }
        }
        Ok(())
    }

    pub(in crate::cli) fn warn_of_python(&self, config: &Config) {
        for Folder {
            kind, python_files, ..
        } in &self.0
        {
            for file in python_files {
                let name = file.file_stem().unwrap_or_default().to_string_lossy();
                if kind.listed(config).contains(&&*name) && self.file_of(*kind, &name).is_none() {
                    let (file, kind) = (file.display(), kind.singular());
                    terminal::note(&format!(
                        "{file} is not used, since custom code is Rust: start with `fellow init-{kind} {name}`."
                    ));
                }
            }
        }
    }

    /// Adds what the folders define to an error about an unknown name. They may not have been
    /// built, so the library's suggestion may not know them.
    pub(in crate::cli) fn explain_unknown(&self, error: Error) -> Error {
        let is_about = |kind: &Kind| {
            error
                .message()
                .contains(&format!("unknown {} `", kind.singular()))
        };
        let names: Vec<_> = Kind::ALL
            .into_iter()
            .filter(is_about)
            .flat_map(|kind| self.names(kind))
            .collect();
        match names.is_empty() {
            true => error,
            false => error.explained(format_args!("this project defines: {}", names.join(", "))),
        }
    }
}

impl Folder {
    fn scan(kind: Kind, path: &Path) -> Result<Self, Error> {
        let entries = fs::read_dir(path).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
        let mut paths: Vec<_> = entries
            .map_err(cannot("read", path))?
            .iter()
            .map(fs::DirEntry::path)
            .collect();
        paths.sort();
        let (mut files, mut python_files) = (Vec::new(), Vec::new());
        for path in paths.into_iter().filter(|path| path.is_file()) {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            match path.extension().and_then(|extension| extension.to_str()) {
                _ if stem.starts_with('.') => {}
                Some("rs") => {
                    let definitions = definitions::find(kind, &stem, &text_file::read(&path)?);
                    files.push(SourceFile { path, definitions });
                }
                Some("py") => python_files.push(path),
                _ => {}
            }
        }
        Ok(Self {
            kind,
            path: path.to_owned(),
            files,
            python_files,
        })
    }
}
