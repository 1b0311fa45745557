//! `init-command`, `init-policy` and `init-client`.

use std::{fs::File, io::Write};

use heck::{ToSnakeCase, ToUpperCamelCase};

use super::{Folders, Kind, Manifest};
use crate::{
    cli::{
        files::{self, cannot},
        project::Project,
        trust::Standing,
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
    let text = source_text(kind, name)?;
    let no_folder = || {
        Error::setup(format!(
            "`custom_{}_paths` has no folder to write to",
            kind.plural()
        ))
    };
    let path = kind
        .folders(&project.config)
        .first()
        .ok_or_else(no_folder)?
        .join(format!("{name}.rs"));
    let folders = Folders::scan(project)?;
    if let Some(file) = folders
        .file_of(kind, name)
        .or(path.exists().then_some(&path))
    {
        return Err(Error::setup(format!(
            "`{name}` already exists: {} is left as it is",
            file.display()
        )));
    }
    let was_empty = project
        .all_code_paths()
        .iter()
        .all(|path| files::files_under(path).next().is_none());
    // Read first, so that a run that crashed earlier is not blamed for the new file.
    let standing = project.trust().standing()?;

    files::make_parent(&path)?;
    let written = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(cannot("write", &path))?;
    Manifest::create(project)?;
    Manifest::refresh_for_editor(project, &Folders::scan(project)?)?;

    let trust = match standing {
        Standing::Trusted => "",
        Standing::Unknown if was_empty => {
            project.trust().grant(project.sensitive_paths())?;
            "\n[INFO] This project is now trusted to build and run its custom code."
        }
        _ => {
            "\n[INFO] This project is not trusted. Review its custom code, then run `fellow trust`."
        }
    };
    let entry = match kind {
        Kind::Command => format!("commands:\n    - {name}"),
        Kind::Policy => format!("default_policies:\n    - name: {name}"),
        Kind::Client => format!("ai_client:\n    client: {name}"),
    };
    Ok(format!(
        "[OK] {} file created: {}{trust}\n[INFO] To use it, list it in the config that you give to `--config`:\n  {entry}",
        kind.singular().to_upper_camel_case(),
        path.display(),
    ))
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
    let (stem, suffix) = (
        function.to_upper_camel_case(),
        kind.singular().to_upper_camel_case(),
    );
    let is_complete = kind == Kind::Command || stem.len() > suffix.len() && stem.ends_with(&suffix);
    let type_name = if is_complete { stem } else { stem + &suffix };
    Ok(template
        .replace("$TYPE", &type_name)
        .replace("$OPTIONS", &options)
        .replace("$FN", &function))
}
