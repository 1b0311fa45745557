//! The Rust text that joins a project's files into a crate.

use std::path::Path;

use super::{
    folders::{Folders, SourceFile},
    scan::{Constructor, Definition, Form, module_name},
};
use crate::cli::project::Kind;

/// A module for each folder, with one for each file, and a fn `extend` that adds what they define
/// to a catalog. Paths are relative to `base` where they can be.
pub(super) fn text(folders: &Folders, root: &Path, base: Option<&Path>) -> String {
    let mut modules = String::new();
    let mut additions = String::new();
    let mut states = String::new();
    for (index, folder) in folders.0.iter().enumerate() {
        let earlier = folders.0[..index]
            .iter()
            .filter(|other| other.kind == folder.kind);
        let outer = match earlier.count() {
            0 => folder.kind.plural().to_owned(),
            earlier => format!("{}_{}", folder.kind.plural(), earlier + 1),
        };
        let path = root.join(&folder.path);
        let path = base
            .and_then(|base| path.strip_prefix(base).ok())
            .unwrap_or(&path);
        modules += &format!("#[path = {:?}]\nmod {outer} {{\n", path.to_string_lossy());
        for SourceFile {
            path,
            definitions,
            state,
            ..
        } in &folder.files
        {
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            let inner = module_name(path);
            modules += &format!("    #[path = {file:?}]\n    pub(crate) mod {inner};\n");
            let module = format!("{outer}::{inner}");
            additions.extend(
                definitions
                    .iter()
                    .map(|found| addition(folder.kind, found, &module)),
            );
            states.extend(state.iter().map(|state| sharing(state, &module)));
        }
        modules += "}\n\n";
    }
    include_str!("templates/extend.txt")
        .replace("$STEPS", &(additions + &states))
        .replace("$MODULES", &modules)
}

fn addition(kind: Kind, definition: &Definition, module: &str) -> String {
    let Definition {
        names,
        conditions,
        item,
        ..
    } = definition;
    let step = match definition.commands(module) {
        Some(commands) => format!(
            "registry.merge(fellow::Registry::from({commands}{}))",
            propagation(definition)
        ),
        None => format!(
            "let catalog = catalog.{}({:?}, {module}::{item})",
            kind.singular(),
            names.concat()
        ),
    };
    format!("    {conditions}{step};\n")
}

/// Gives the value of a file's `state` to every custom command.
fn sharing(state: &Definition, module: &str) -> String {
    let conditions = &state.conditions;
    format!(
        "    {conditions}share(&mut registry, {module}::state(){});\n",
        propagation(state)
    )
}

fn propagation(definition: &Definition) -> &'static str {
    match definition.form {
        Form::Methods(Constructor::New { can_fail: true })
        | Form::Function { can_fail: true, .. } => "?",
        _ => "",
    }
}
