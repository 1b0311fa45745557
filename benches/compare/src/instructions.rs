//! Counts instructions with callgrind. Unlike times, they hardly vary with a machine's load.

use std::{fs, process::Command};

use anyhow::{Context, Result};

use crate::{
    model::Model,
    peers::{STREAMING, heading, row_of_ratios},
    probe::Work,
    programs::{Program, scratch},
};

/// The floor comes first among `libraries`.
pub fn run(libraries: &[&str], model: &Model) -> Result<()> {
    let stepping = Work::runs(50, 10);
    let streaming = Work {
        runs: 3,
        ..STREAMING
    };
    let rows = [
        (
            "Instructions per step, runs of 10 steps",
            stepping,
            stepping.all_steps(),
        ),
        (
            "Instructions per streamed delta",
            streaming,
            streaming.runs * streaming.deltas,
        ),
    ];
    heading(libraries);
    for (title, work, units) in rows {
        let mut counts = Vec::new();
        for library in libraries {
            let program = Program::with(library)?;
            let start_up = count(&program, Work { runs: 0, ..work }, model)?;
            counts.push((count(&program, work, model)? - start_up) / units as f64);
        }
        row_of_ratios(title, &format!("{:.0}", counts[0]), &counts);
    }
    Ok(())
}

/// The instructions of the whole process.
fn count(program: &Program, work: Work, model: &Model) -> Result<f64> {
    let profile = scratch("callgrind.out")?;
    let mut valgrind = Command::new("valgrind");
    valgrind
        .args(["--quiet", "--tool=callgrind"])
        .arg(format!("--callgrind-out-file={}", profile.display()))
        .arg(&program.path);
    work.measure(valgrind, model)
        .context("cannot run the program under valgrind")?;
    let profile = fs::read_to_string(profile)?;
    let summary = profile
        .lines()
        .find_map(|line| line.strip_prefix("summary: "));
    Ok(summary.context("callgrind gave no summary")?.parse()?)
}
