//! Fellow beside the floor and other libraries.

use std::{process::Command, time::Duration};

use anyhow::Result;

use crate::{
    model::Model,
    plot,
    probe::{Used, Work},
    programs::{self, Program},
    spread::Spread,
};

const ROUNDS: usize = 5;
/// It takes more rounds to tell apart what differs little.
const CLOSE_ROUNDS: usize = 9;
const STEPPING: [Work; 3] = [Work::runs(300, 10), Work::runs(20, 100), Work::runs(2, 400)];
pub const STREAMING: Work = Work {
    deltas: 2000,
    ..Work::runs(50, 1)
};
const CONCURRENT: Work = Work {
    tasks: 1000,
    latency: Duration::from_millis(100),
    ..Work::runs(1, 10)
};

/// For each round, what each contender used.
type Rounds = Vec<Vec<Used>>;

/// Programs that take turns at the same work. The first is the measure of the others.
struct Contest<'a> {
    names: &'a [&'a str],
    command: &'a dyn Fn(usize) -> Command,
    rounds: usize,
    model: &'a Model,
}

impl Contest<'_> {
    fn measure(&self, work: Work) -> Result<Rounds> {
        let turn = |index| work.measure((self.command)(index), self.model);
        let round = |_| (0..self.names.len()).map(turn).collect();
        (0..self.rounds).map(round).collect()
    }

    fn per_step(&self, work: Work) -> Result<Vec<f64>> {
        let replies = if work.is_streamed { "" } else { ", unstreamed" };
        let title = format!("CPU per step, runs of {} steps{replies}", work.steps);
        let steps = work.all_steps() as f64;
        Ok(row(&title, "µs", &self.measure(work)?, |used| {
            used.cpu / steps
        }))
    }

    /// Starts a table with the streamed steps and the deltas, and gives the steps' medians.
    fn streamed(&self) -> Result<Vec<(usize, Vec<f64>)>> {
        heading(self.names);
        let mut per_step = Vec::new();
        for work in STEPPING {
            per_step.push((work.steps, self.per_step(work)?));
        }
        let deltas = (STREAMING.runs * STREAMING.deltas) as f64;
        let rounds = self.measure(STREAMING)?;
        row("CPU per streamed delta", "µs", &rounds, |used| {
            used.cpu / deltas
        });
        Ok(per_step)
    }
}

fn build(libraries: &[&str]) -> Result<Vec<Program>> {
    libraries.iter().map(|name| Program::with(name)).collect()
}

/// The floor comes first among `libraries`.
pub fn speed(libraries: &[&str], model: &Model) -> Result<()> {
    let programs = build(libraries)?;
    let contest = Contest {
        names: libraries,
        command: &|index| programs[index].command(),
        rounds: ROUNDS,
        model,
    };
    let per_step = contest.streamed()?;
    // yoagent, which is the last, always asks for a stream.
    let unstreamed = Contest {
        names: libraries.strip_suffix(&["yoagent"]).unwrap_or(libraries),
        ..contest
    };
    for work in STEPPING {
        unstreamed.per_step(work.unstreamed())?;
    }
    let rounds = contest.measure(CONCURRENT)?;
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

/// The requests and bytes of one run, which are the same every time.
pub fn traffic(libraries: &[&str], model: &Model) -> Result<()> {
    let programs = build(libraries)?;
    heading(libraries);
    for steps in [1, 10, 100] {
        print!("| A run of {steps} steps |");
        for program in &programs {
            let used = Work::runs(1, steps).measure(program.command(), model)?;
            print!(" {} requests, {} bytes |", used.requests, used.sent_bytes);
        }
        println!();
    }
    Ok(())
}

/// Fellow's other protocols beside Chat Completions.
pub fn protocols(model: &Model) -> Result<()> {
    let names = ["chat", "anthropic", "gemini"];
    let program = Program::build("fellow", "variant")?;
    let command = |index: usize| {
        let mut command = program.command();
        command.args(["protocol", names[index]]);
        command
    };
    let contest = Contest {
        names: &names,
        command: &command,
        rounds: CLOSE_ROUNDS,
        model,
    };
    contest.streamed().map(drop)
}

/// This checkout beside `with-fellow` as it was built from another.
pub fn against(other: &str, model: &Model) -> Result<()> {
    let paths = [other.into(), Program::with("fellow")?.path];
    let contest = Contest {
        names: &["the other build", "this one"],
        command: &|index| Command::new(&paths[index]),
        rounds: CLOSE_ROUNDS,
        model,
    };
    contest.streamed().map(drop)
}

pub fn heading(names: &[&str]) {
    println!(
        "\n| | {} |\n|{}",
        names.join(" | "),
        " --- |".repeat(names.len() + 1)
    );
}

/// Prints the first's figure and each other's ratio to it within a round, and gives all medians.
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

/// Prints a row of figures that were measured once: the first as `floor`, and the others as ratios.
pub fn row_of_ratios(title: &str, floor: &str, figures: &[f64]) {
    let ratios: String = figures[1..]
        .iter()
        .map(|other| format!(" {:.2} |", other / figures[0]))
        .collect();
    println!("| {title} | {floor} |{ratios}");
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
        let figures: Vec<_> = measured.iter().map(|all| all[index]).collect();
        row_of_ratios(title, &format!("{:.digits$}{unit}", figures[0]), &figures);
    }
    Ok(())
}
