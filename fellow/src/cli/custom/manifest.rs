//! The `Cargo.toml` beside a project's folders. A build takes its dependencies and nothing else.
//! For an editor it is a whole package.

use std::{
    fs,
    path::{Path, PathBuf},
};

use toml::{Table, Value};

use super::{folders::Folders, modules, source};
use crate::{
    cli::{
        project::{Project, manifest_path},
        system::{files, git},
    },
    error::Error,
    text_file,
};

const EDITOR_ROOT: &str = "fellow_modules.rs";
const EDITOR_ROOT_HEADER: &str =
    "// Written by fellow, so that an editor finds the files. Builds do not read it.\n\n";

#[derive(Default)]
pub(super) struct Manifest {
    pub(super) dependencies: Table,
    /// The `[target.'cfg(..)']` tables, with only their dependencies.
    pub(super) targets: Table,
    /// The manifests of the dependencies that are given by path.
    pub(super) local_manifests: Vec<PathBuf>,
}

impl Manifest {
    pub(super) fn read(project: &Project) -> Result<Self, Error> {
        let path = manifest_path(&project.root, &project.config);
        let mut manifest = Self::default();
        if !path.exists() {
            return Ok(manifest);
        }
        let parsed = text_file::read(&path)?.parse::<Table>();
        let parsed =
            parsed.map_err(|error| Error::setup(format!("{}: {error}", path.display())))?;
        manifest.dependencies = manifest.take_dependencies(parsed.get("dependencies"), &path);
        for (target, tables) in parsed
            .get("target")
            .and_then(Value::as_table)
            .into_iter()
            .flatten()
        {
            let dependencies = manifest.take_dependencies(tables.get("dependencies"), &path);
            let tables = Table::from_iter([("dependencies".to_owned(), dependencies.into())]);
            manifest.targets.insert(target.clone(), tables.into());
        }
        Ok(manifest)
    }

    /// Without Fellow, which must be the binary's own, and with paths that hold anywhere.
    fn take_dependencies(&mut self, written: Option<&Value>, manifest: &Path) -> Table {
        let mut dependencies = written
            .and_then(Value::as_table)
            .cloned()
            .unwrap_or_default();
        dependencies.remove("fellow");
        for (_, dependency) in dependencies.iter_mut() {
            if let Some(Value::String(path)) = dependency.get_mut("path") {
                let folder = manifest.with_file_name("").join(&*path);
                self.local_manifests.push(folder.join("Cargo.toml"));
                *path = folder.to_string_lossy().into_owned();
            }
        }
        dependencies
    }

    /// Writes the manifest, unless there is one.
    pub(super) fn create(project: &Project) -> Result<(), Error> {
        let path = project.own_file(&manifest_path(&project.root, &project.config))?;
        if path.exists() {
            return Ok(());
        }
        let mut fellow = source::for_editor();
        fellow.insert(
            "features".to_owned(),
            vec!["yaml", "builtins", "mcp"].into(),
        );
        let text = include_str!("templates/manifest.txt").replace("$ROOT", EDITOR_ROOT);
        files::write(
            &path,
            &text.replace("$FELLOW", &Value::Table(fellow).to_string()),
        )?;
        git::ignore_file(&path.with_file_name("target"))
    }

    /// Brings the editor's list of files up to date, if the manifest is one that has it.
    pub(super) fn refresh_for_editor(project: &Project, folders: &Folders) -> Result<(), Error> {
        let manifest = manifest_path(&project.root, &project.config);
        if !fs::read_to_string(&manifest).is_ok_and(|text| text.contains(EDITOR_ROOT)) {
            return Ok(());
        }
        let modules = modules::text(folders, &project.root, manifest.parent());
        files::write_if_changed(
            &project.own_file(&manifest.with_file_name(EDITOR_ROOT))?,
            &[EDITOR_ROOT_HEADER, &modules].concat(),
        )
    }
}
