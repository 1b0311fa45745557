//! What this process has used.

use anyhow::{Context, Result};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

/// Counts the CPU time of all threads, in seconds.
pub struct Meter {
    start: f64,
    end: Option<f64>,
}

impl Meter {
    pub fn start() -> Result<Self> {
        let start = cpu_seconds_so_far()?;
        Ok(Self { start, end: None })
    }

    /// Leaves out what a job has done to set itself up.
    pub fn restart(&mut self) -> Result<()> {
        *self = Self::start()?;
        Ok(())
    }

    /// Leaves out what it does to clear up.
    pub fn stop(&mut self) -> Result<()> {
        self.end = Some(cpu_seconds_so_far()?);
        Ok(())
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        Ok(self.end.map_or_else(cpu_seconds_so_far, Ok)? - self.start)
    }
}

fn cpu_seconds_so_far() -> Result<f64> {
    let used = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((used.user_time() + used.system_time()).num_microseconds() as f64 / 1e6)
}

/// `getrusage` would give cargo's peak, if `cargo run` has just built this program.
pub fn peak_megabytes() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kilobytes: f64 = peak
        .context("no VmHWM")?
        .trim_end_matches("kB")
        .trim()
        .parse()?;
    Ok(kilobytes / 1024.0)
}
