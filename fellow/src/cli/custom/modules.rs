//! The Rust text that joins a project's files into a crate.

use std::{fmt::Write, path::Path};

use super::{
    Kind,
    definitions::Definition,
    folders::{Folders, SourceFile},
};

/// A module for each folder, with one for each file, and a fn `extend` that adds what they define
/// to a catalog. Paths are relative to `base` where they can be.
pub(super) fn text(folders: &Folders, root: &Path, base: Option<&Path>) -> String {
    let (mut modules, mut additions) = (String::new(), String::new());
    for (index, folder) in folders.0.iter().enumerate() {
        let earlier = folders.0[..index]
            .iter()
            .filter(|other| other.kind == folder.kind)
            .count();
        let outer = match earlier {
            0 => folder.kind.plural().to_owned(),
            _ => format!("{}_{}", folder.kind.plural(), earlier + 1),
        };
        let path = root.join(&folder.path);
        let path = base
            .and_then(|base| path.strip_prefix(base).ok())
            .unwrap_or(&path);
        let _ = writeln!(
            modules,
            "#[path = {:?}]\nmod {outer} {{",
            path.to_string_lossy()
        );
        for SourceFile { path, definitions } in &folder.files {
            let (file, inner) = (
                path.file_name().unwrap_or_default().to_string_lossy(),
                module_name(path),
            );
            let _ = writeln!(
                modules,
                "    #[path = {file:?}]\n    pub(crate) mod {inner};"
            );
            for Definition {
                name,
                function,
                conditions,
            } in definitions
            {
                let function = format!("{outer}::{inner}::{function}");
                let addition = match folder.kind {
                    Kind::Command => format!("commands({function}::command())"),
                    Kind::Policy => format!("policy({name:?}, {function})"),
                    Kind::Client => format!("client({name:?}, {function})"),
                };
                let _ = writeln!(
                    additions,
                    "    {conditions}let catalog = catalog.{addition};"
                );
            }
        }
        modules += "}\n\n";
    }
    format!(
        "{modules}pub fn extend(catalog: fellow::Catalog) -> fellow::Catalog {{\n{additions}    catalog\n}}\n"
    )
}

fn module_name(file: &Path) -> String {
    let stem = file
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let name = stem.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let cannot_be_raw = ["_", "self", "super", "crate"].contains(&name.as_str());
    match cannot_be_raw || name.starts_with(|first: char| first.is_ascii_digit()) {
        true => format!("_{name}"),
        false => format!("r#{name}"),
    }
}
