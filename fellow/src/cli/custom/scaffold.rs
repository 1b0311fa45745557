//! `init-command`, `init-policy` and `init-client`.

use std::path::{Path, PathBuf};

use heck::{ToSnakeCase, ToUpperCamelCase};

use super::{folders::Folders, manifest::Manifest, overriding};
use crate::{
    builtins,
    cli::{
        project::{CONFIG_FILE, Kind, Project, consent},
        system::{files, paths},
    },
    error::Error,
    message::is_legal_name,
};

/// Keywords, and the types and crates that an item of the same name would hide.
const RESERVED: &str = "abstract as async await become box break const continue crate do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return \
    self static struct super trait true try type typeof unsafe unsized use virtual where while yield \
    bool char str u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64 alloc core std fellow schemars";

/// Gives what the user is to be told.
pub(in crate::cli) fn scaffold(project: &Project, kind: Kind, name: &str) -> Result<String, Error> {
    let text = match builtins::all(&project.root)?.get(name) {
        Some(built_in) if kind == Kind::Command => overriding::source_text(built_in),
        _ => source_text(kind, name)?,
    };
    let path = path_for(project, kind, name)?;
    if let Some(file) = Folders::scan(project)?.file_of(kind, name) {
        return Err(Error::setup(format!(
            "`{name}` already exists: {} is left as it is",
            file.display()
        )));
    }
    let is_trusted = consent::trust_if_fresh(project, || {
        files::write_new(&project.own_file(&path)?, &text)?;
        Manifest::create(project)?;
        Manifest::refresh_for_editor(project, &Folders::scan(project)?)
    })?;
    let trust = if is_trusted {
        "This project is trusted to build and run its custom code."
    } else {
        "This project is not trusted. Review its custom code, then run `fellow trust`."
    };
    Ok(format!(
        "[OK] {} file created: {}\n[INFO] {trust}\n[INFO] {}",
        kind.singular().to_upper_camel_case(),
        path.display(),
        how_to_enable(project, kind, name)
    ))
}

fn path_for(project: &Project, kind: Kind, name: &str) -> Result<PathBuf, Error> {
    let Some(folder) = kind.folders(&project.config).first() else {
        return Err(Error::setup(format!(
            "`custom_{}_paths` has no folder to write to",
            kind.plural()
        )));
    };
    let is_from_file = kind.folders(&project.from_file).contains(folder);
    if is_from_file && !paths::as_written(&project.root.join(folder)).starts_with(&project.root) {
        project.require_trust(&format!("write to {}", folder.display()))?;
    }
    Ok(folder.join(format!("{name}.rs")))
}

fn how_to_enable(project: &Project, kind: Kind, name: &str) -> String {
    if kind.listed(&project.config).contains(&name) {
        return format!("`{name}` is enabled, so this file is in use from now on.");
    }
    let entry = match kind {
        Kind::Command => format!("commands:\n  - {name}"),
        Kind::Policy => format!("default_policies:\n  - name: {name}"),
        Kind::Client => format!("ai_client:\n  client: {name}"),
    };
    let file = project
        .config_file
        .as_deref()
        .unwrap_or(Path::new(CONFIG_FILE));
    let first_step = if file.exists() {
        ""
    } else {
        "run `fellow init`, and "
    };
    format!(
        "To use it, {first_step}add it to {}:\n{entry}",
        file.display()
    )
}

fn source_text(kind: Kind, name: &str) -> Result<String, Error> {
    let is_identifier = is_legal_name(name)
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name == name.to_snake_case()
        && !RESERVED.split_whitespace().any(|word| word == name);
    let (template, rule) = match kind {
        Kind::Command => (
            include_str!("templates/command.txt"),
            "1 to 64 ASCII letters, digits, `_` or `-`",
        ),
        Kind::Policy => (
            include_str!("templates/policy.txt"),
            "the name of a Rust fn, such as `my_policy`",
        ),
        Kind::Client => (
            include_str!("templates/client.txt"),
            "the name of a Rust fn, such as `my_client`",
        ),
    };
    let (function, options) = match kind {
        _ if is_identifier => (name.to_owned(), String::new()),
        Kind::Command if is_legal_name(name) => (
            format!("run_{name}").to_snake_case(),
            format!("(name = \"{name}\")"),
        ),
        _ => {
            return Err(Error::setup(format!(
                "{name:?} is no valid {} name: use {rule}",
                kind.singular()
            )));
        }
    };
    // The suffix keeps a type from hiding one that the file uses, such as `Error`.
    let stem = function.to_upper_camel_case();
    let suffix = kind.singular().to_upper_camel_case();
    let is_complete = kind == Kind::Command || stem.len() > suffix.len() && stem.ends_with(&suffix);
    let type_name = if is_complete { stem } else { stem + &suffix };
    Ok(template
        .replace("$TYPE", &type_name)
        .replace("$OPTIONS", &options)
        .replace("$FN", &function))
}
