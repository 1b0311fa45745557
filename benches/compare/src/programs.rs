//! Builds the programs, each in a target folder of its own, so that none shares another's features.

use std::{
    collections::HashSet,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

pub fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// A folder beside this program's own build.
pub fn scratch(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?
        .ancestors()
        .nth(2)
        .context("not in a target folder")?
        .join(name))
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace());
    cargo
}

/// Runs a command to its end, and gives the CPU seconds that it and its children took.
pub fn cpu_seconds(command: &mut Command) -> Result<f64> {
    let so_far =
        || getrusage(UsageWho::RUSAGE_CHILDREN).map(|used| used.user_time() + used.system_time());
    let before = so_far()?;
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok((so_far()? - before).num_milliseconds() as f64 / 1e3)
}

pub struct Program {
    pub path: PathBuf,
    build_seconds: f64,
}

impl Program {
    pub fn build(library: &str, binary: &str) -> Result<Self> {
        let mut cargo = cargo();
        let target = scratch(library)?;
        cargo.args([
            "build",
            "--quiet",
            "--release",
            "--package",
            &format!("with-{library}"),
            "--bin",
            binary,
        ]);
        let build_seconds = cpu_seconds(cargo.arg("--target-dir").arg(&target))?;
        Ok(Self {
            path: target.join("release").join(binary),
            build_seconds,
        })
    }

    pub fn with(library: &str) -> Result<Self> {
        Self::build(library, &format!("with-{library}"))
    }

    pub fn command(&self) -> Command {
        Command::new(&self.path)
    }
}

/// The number of crates, the CPU seconds of a cold build, and the binary's size in MB.
pub fn footprint(library: &str) -> Result<[f64; 3]> {
    let package = format!("with-{library}");
    let tree = cargo()
        .args([
            "tree",
            "--edges=normal,build",
            "--prefix=none",
            "--package",
            &package,
        ])
        .output()?;
    ensure!(tree.status.success(), "cargo tree failed");
    let tree = String::from_utf8(tree.stdout)?;
    let crates: HashSet<_> = tree
        .lines()
        .skip(1)
        .filter_map(|line| line.split(" (").next())
        .collect();

    if scratch(library)?.exists() {
        fs::remove_dir_all(scratch(library)?)?;
    }
    let program = Program::with(library)?;
    Ok([
        crates.len() as f64,
        program.build_seconds,
        fs::metadata(program.path)?.len() as f64 / 1048576.0,
    ])
}
