//! Generates and builds the cargo project that joins custom code to the command line.
//!
//! Each project has a package in the user's cache. All share one target folder, so that Fellow and
//! its dependencies are compiled once.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::SystemTime,
};

use serde::Deserialize;
use toml::{Table, Value};

use super::{folders::Folders, manifest::Manifest, modules, source, stamp::Stamp};
use crate::{
    cli::{
        project::Project,
        system::{files, terminal},
    },
    error::Error,
    yaml::client::LOCAL,
};

/// A file in the cache, which says that Fellow itself has been compiled there.
const BUILT_ONCE: &str = concat!("built-", env!("CARGO_PKG_VERSION"));

/// The program, which is built only if something has changed.
pub(in crate::cli) fn build(project: &Project, folders: &Folders) -> Result<PathBuf, Error> {
    folders.check_unique()?;
    let homeless = || Error::setup("there is no folder to build in: set FELLOW_CACHE_DIR");
    let cache = files::cache_folder().ok_or_else(homeless)?;
    let embeds_model = cfg!(feature = "local") && project.config.ai_client.client == LOCAL;
    let code_paths = project.code_paths();
    let identity = files::digest([format!("{:?} {code_paths:?} {embeds_model}", project.root)]);
    let name = format!("fellow-custom-{}", &identity[..16]);
    let package = cache.join("projects").join(&name);
    let _alone = files::lock(&package.join("build.lock"))?;

    let declared = Manifest::read(project)?;
    let manifest = manifest_text(&name, &declared, embeds_model)?;
    // Cargo goes by times, and would miss a file that was put back from a copy.
    let main = format!(
        "// The folders' fingerprint is {}.\n\n{}\nfn main() -> std::process::ExitCode {{\n    fellow::cli::main(Some(extend))\n}}\n",
        files::fingerprint(&code_paths),
        modules::text(folders, &project.root, None),
    );
    let digest = files::digest([&manifest, &main]);
    let stamp_file = package.join("stamp.json");
    if let Some(program) =
        files::read_json(&stamp_file).and_then(|stamp: Stamp| stamp.program_for(&digest))
    {
        return Ok(program);
    }

    // A build that is cut short may already have replaced the program.
    files::write(&stamp_file, "")?;
    files::write_if_changed(&package.join("Cargo.toml"), &manifest)?;
    files::write_if_changed(&package.join("main.rs"), &main)?;
    seed_lock_file(&package)?;
    if let Err(error) = Manifest::refresh_for_editor(project, folders) {
        terminal::note(error.message());
    }
    let target = cache.join("target");
    terminal::note("Building this project's custom code.");
    if !cache.join(BUILT_ONCE).exists() || !target.exists() {
        terminal::note(&format!(
            "The first build on a machine compiles Fellow too. It takes some minutes, and about \
             a gigabyte in {}. Later builds take seconds.",
            target.display()
        ));
    }
    let started = SystemTime::now();
    let program = cargo_build(&package, &target, embeds_model)?;
    files::write(&cache.join(BUILT_ONCE), "")?;
    if let Some(stamp) = Stamp::take(digest, &program, &declared.local_manifests, started) {
        files::write_json(&stamp_file, &stamp)?;
    }
    Ok(program)
}

fn manifest_text(name: &str, declared: &Manifest, embeds_model: bool) -> Result<String, Error> {
    let mut fellow = source::for_build()?;
    let features = if embeds_model {
        vec!["cli", LOCAL]
    } else {
        vec!["cli"]
    };
    fellow.insert("features".to_owned(), features.into());
    let mut dependencies = declared.dependencies.clone();
    dependencies.insert("fellow".to_owned(), fellow.into());
    let tables = [
        ("dependencies", dependencies),
        ("target", declared.targets.clone()),
    ];
    let tables = Table::from_iter(tables.map(|(key, table)| (key.to_owned(), Value::Table(table))));
    Ok(format!(
        "{}\n{tables}",
        include_str!("templates/generated.txt").replace("$NAME", name)
    ))
}

/// Starts from Fellow's own versions, and again whenever those change. Cargo adds the rest.
fn seed_lock_file(package: &Path) -> Result<(), Error> {
    let seed = package.join("seed.lock");
    match source::lock_file() {
        Some(versions) if fs::read_to_string(&seed).ok().as_ref() != Some(&versions) => {
            files::write(&package.join("Cargo.lock"), &versions)?;
            files::write(&seed, &versions)
        }
        _ => Ok(()),
    }
}

fn cargo_build(package: &Path, target: &Path, optimize: bool) -> Result<PathBuf, Error> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
    }
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--message-format=json-render-diagnostics"]);
    if optimize {
        cargo.arg("--release");
    }
    cargo
        .arg("--manifest-path")
        .arg(package.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(target);
    // Cargo and rustup read settings from their working folder and all above it. The file system's
    // root is outside the project even if the cache is not.
    cargo.current_dir(package.ancestors().last().unwrap_or(package));
    cargo.stdin(Stdio::null()).stderr(Stdio::inherit());
    let built = cargo.output().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::setup(
            "custom code needs a Rust toolchain, and `cargo` is not on the PATH: see \
             https://rustup.rs",
        ),
        _ => Error::setup("cannot start cargo").with_source(error),
    })?;
    let messages = String::from_utf8_lossy(&built.stdout);
    let mut lines = messages.lines().rev();
    match lines.find_map(|line| serde_json::from_str::<Artifact>(line).ok()) {
        Some(artifact) if built.status.success() => Ok(artifact.executable),
        _ => Err(Error::setup(
            "the custom code was not built: see cargo's messages above",
        )),
    }
}
