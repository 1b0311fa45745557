//! Fellow beside the floor and other libraries.

use std::time::Duration;

use anyhow::Result;

use crate::{
    model::Model,
    plot,
    probe::{Used, Work},
    programs::{self, Program},
    spread::Spread,
};

const ROUNDS: usize = 5;
/// The protocols differ little, so it takes more rounds to tell them apart.
const PROTOCOL_ROUNDS: usize = 9;
const STEPPING: [Work; 3] = [Work::runs(300, 10), Work::runs(20, 100), Work::runs(2, 400)];
const STREAMING: Work = Work {
    deltas: 2000,
    ..Work::runs(50, 1)
};
const CONCURRENT: Work = Work {
    tasks: 1000,
    latency: Duration::from_millis(100),
    ..Work::runs(1, 10)
};

/// The floor comes first among `libraries`.
pub fn speed(libraries: &[&str], model: &Model) -> Result<()> {
    let programs: Vec<_> = libraries
        .iter()
        .map(|name| Program::with(name))
        .collect::<Result<_>>()?;
    let rounds_of = |work: Work| -> Result<Vec<Vec<Used>>> {
        let round = |_| {
            programs
                .iter()
                .map(|program| work.measure(program.command(), model))
                .collect()
        };
        (0..ROUNDS).map(round).collect()
    };
    heading(libraries);
    let mut per_step = Vec::new();
    for work in STEPPING {
        let title = format!("CPU per step, runs of {} steps", work.steps);
        per_step.push((
            work.steps,
            row(&title, "µs", &rounds_of(work)?, |used| {
                used.cpu / work.all_steps() as f64
            }),
        ));
    }
    let deltas = (STREAMING.runs * STREAMING.deltas) as f64;
    row(
        "CPU per streamed delta",
        "µs",
        &rounds_of(STREAMING)?,
        |used| used.cpu / deltas,
    );
    let rounds = rounds_of(CONCURRENT)?;
    row("1,000 concurrent runs: CPU", "ms", &rounds, |used| {
        used.cpu / 1e3
    });
    row(
        "1,000 concurrent runs: peak memory",
        "MB",
        &rounds,
        |used| used.peak,
    );
    plot::draw(&programs::scratch("steps.svg")?, libraries, &per_step)
}

/// Fellow's other protocols, with Chat Completions as the floor.
pub fn protocols(model: &Model) -> Result<()> {
    let names = ["chat", "anthropic", "gemini"];
    let program = Program::build("fellow", "variant")?;
    let rounds_of = |work: Work| -> Result<Vec<Vec<Used>>> {
        let measure = |name: &&str| {
            let mut command = program.command();
            command.args(["protocol", name]);
            work.measure(command, model)
        };
        (0..PROTOCOL_ROUNDS).map(|_| names.iter().map(measure).collect()).collect()
    };
    heading(&names);
    for work in STEPPING {
        let title = format!("CPU per step, runs of {} steps", work.steps);
        row(&title, "µs", &rounds_of(work)?, |used| used.cpu / work.all_steps() as f64);
    }
    let deltas = (STREAMING.runs * STREAMING.deltas) as f64;
    row("CPU per streamed delta", "µs", &rounds_of(STREAMING)?, |used| used.cpu / deltas);
    Ok(())
}

fn heading(libraries: &[&str]) {
    println!(
        "\n| As a ratio to the floor | {} |\n|{}",
        libraries.join(" | "),
        " --- |".repeat(libraries.len() + 1)
    );
}

/// Prints the floor's figure and each other's ratio to it within a round, and gives all medians.
fn row(title: &str, unit: &str, rounds: &[Vec<Used>], figure: impl Fn(Used) -> f64) -> Vec<f64> {
    let absolute = |index: usize| {
        rounds
            .iter()
            .map(|round| figure(round[index]))
            .collect::<Spread>()
    };
    let ratio = |index: usize| {
        rounds
            .iter()
            .map(|round| figure(round[index]) / figure(round[0]))
            .collect::<Spread>()
    };
    let ratios: String = (1..rounds[0].len())
        .map(|index| format!(" {} |", ratio(index)))
        .collect();
    println!("| {title} | {} {unit} |{ratios}", absolute(0));
    (0..rounds[0].len())
        .map(|index| absolute(index).median)
        .collect()
}

pub fn footprint(libraries: &[&str]) -> Result<()> {
    let measured: Vec<_> = libraries
        .iter()
        .map(|name| programs::footprint(name))
        .collect::<Result<_>>()?;
    heading(libraries);
    let rows = [
        ("Crates", "", 0),
        ("Cold release build", " CPU s", 0),
        ("Binary size", " MB", 1),
    ];
    for (index, (title, unit, digits)) in rows.into_iter().enumerate() {
        let floor = measured[0][index];
        let ratios: String = measured[1..]
            .iter()
            .map(|other| format!(" {:.2} |", other[index] / floor))
            .collect();
        println!("| {title} | {floor:.digits$}{unit} |{ratios}");
    }
    Ok(())
}
