//! Where a generated project gets the very Fellow that this binary was built from.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use toml::{Table, Value};

use crate::error::Error;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMPILED_IN: &str = env!("CARGO_MANIFEST_DIR");

/// The dependency for a build. The folder that the binary was compiled in comes first: cargo keeps
/// it for every kind of installation, and it needs no network.
pub(super) fn for_build() -> Result<Table, Error> {
    folder().map(at_path).or_else(as_installed).ok_or_else(|| {
        Error::setup(format!(
            "custom code is built with Fellow's own source, which is no longer in {COMPILED_IN}: \
             install fellow again, or set FELLOW_SOURCE to the folder of that crate"
        ))
    })
}

/// The dependency for the project's own manifest, which should hold on other machines too.
pub(super) fn for_editor() -> Table {
    let published = || table([("version", VERSION.to_owned())]);
    as_installed()
        .or_else(|| folder().map(at_path))
        .unwrap_or_else(published)
}

/// The versions that Fellow was tested with. A package has its own lock file, and a checkout has
/// the workspace's.
pub(super) fn lock_file() -> Option<String> {
    folder()?
        .ancestors()
        .take(2)
        .find_map(|folder| fs::read_to_string(folder.join("Cargo.lock")).ok())
}

fn folder() -> Option<PathBuf> {
    if let Some(chosen) =
        env::var_os("FELLOW_SOURCE").and_then(|folder| std::path::absolute(folder).ok())
    {
        return Some(chosen);
    }
    let own = PathBuf::from(COMPILED_IN);
    if own.join("src/cli/mod.rs").is_file() {
        Some(own)
    } else {
        None
    }
}

fn at_path(folder: PathBuf) -> Table {
    table([("path", folder.to_string_lossy().into_owned())])
}

/// The git revision or the registry that `cargo install` noted, one level above the binary.
fn as_installed() -> Option<Table> {
    let binary = env::current_exe().ok()?;
    let record = binary.parent().and_then(Path::parent)?.join(".crates.toml");
    let record: Table = fs::read_to_string(record).ok()?.parse().ok()?;
    let start = format!("fellow {VERSION} (");
    let mut packages = record.get("v1")?.as_table()?.keys();
    let source = packages.find_map(|package| package.strip_prefix(&start)?.strip_suffix(')'))?;
    let version = ("version", format!("={VERSION}"));
    Some(match source.split_once('+')? {
        ("git", url) => {
            let (url, revision) = url.rsplit_once('#')?;
            table([
                ("git", url.split('?').next()?.to_owned()),
                ("rev", revision.to_owned()),
            ])
        }
        ("registry", url) => table([version, ("registry-index", url.to_owned())]),
        ("sparse", _) => table([version, ("registry-index", source.to_owned())]),
        _ => return None,
    })
}

fn table<const N: usize>(entries: [(&str, String); N]) -> Table {
    entries
        .into_iter()
        .map(|(key, value)| (key.to_owned(), Value::String(value)))
        .collect()
}
