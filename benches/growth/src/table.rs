//! Measures a job at two sizes, and prints its row.

use anyhow::{Context, Result, ensure};

use crate::meter::{Meter, Used};

const ROUNDS: usize = 5;
const MOST_GROWTH: f64 = 15.0;

#[derive(Default)]
pub struct Table {
    part: String,
    too_steep: Vec<String>,
}

impl Table {
    pub fn begin(&mut self, part: &str) {
        self.part = part.into();
        println!("\n| {part} | Size | CPU | Wall time | CPU at ten times the size | Wall time |");
        println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    }

    /// Each figure is a median, and each ratio is taken within a round.
    pub async fn row(
        &mut self,
        name: &str,
        size: usize,
        job: impl AsyncFn(usize, &mut Meter) -> Result<()>,
    ) -> Result<()> {
        let used_at = async |size: usize| -> Result<Used> {
            let mut meter = Meter::start()?;
            let done = job(size, &mut meter).await;
            done.with_context(|| format!("{name}: {size}"))?;
            meter.used()
        };
        let mut rounds: Vec<[f64; 4]> = Vec::new();
        for _ in 0..ROUNDS {
            let small = used_at(size).await?;
            let large = used_at(size * 10).await?;
            rounds.push([
                small.cpu * 1e3,
                small.wall * 1e3,
                large.cpu / small.cpu,
                large.wall / small.wall,
            ]);
        }
        let [cpu, wall, cpu_growth, wall_growth] = std::array::from_fn(|column| {
            rounds.sort_by(|one, other| one[column].total_cmp(&other[column]));
            rounds[ROUNDS / 2][column]
        });
        println!(
            "| {name} | {size} | {cpu:.1} ms | {wall:.1} ms | {cpu_growth:.1} | {wall_growth:.1} |"
        );
        if cpu_growth > MOST_GROWTH {
            self.too_steep.push(format!("{}: {name}", self.part));
        }
        Ok(())
    }

    pub fn check(self) -> Result<()> {
        let jobs = self.too_steep;
        ensure!(
            jobs.is_empty(),
            "over {MOST_GROWTH} times the CPU: {jobs:?}"
        );
        Ok(())
    }
}
