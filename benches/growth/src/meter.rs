//! What this process has used.

use std::time::Instant;

use anyhow::{Context, Result};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

/// Times in seconds.
#[derive(Clone, Copy)]
pub struct Used {
    pub cpu: f64,
    pub wall: f64,
}

/// Counts the CPU time of all threads of this process, or else of its children.
pub struct Meter {
    who: UsageWho,
    start: Instant,
    cpu_before: f64,
    at_stop: Option<Used>,
}

impl Meter {
    pub fn start() -> Result<Self> {
        Self::of(UsageWho::RUSAGE_SELF)
    }

    fn of(who: UsageWho) -> Result<Self> {
        Ok(Self {
            who,
            start: Instant::now(),
            cpu_before: cpu_seconds_so_far(who)?,
            at_stop: None,
        })
    }

    /// Leaves out what a job has done to set itself up.
    pub fn restart(&mut self) -> Result<()> {
        *self = Self::start()?;
        Ok(())
    }

    /// The same, and from now on counts the child processes that end.
    pub fn restart_for_children(&mut self) -> Result<()> {
        *self = Self::of(UsageWho::RUSAGE_CHILDREN)?;
        Ok(())
    }

    /// Leaves out what it does to clear up.
    pub fn stop(&mut self) -> Result<()> {
        self.at_stop = Some(self.used()?);
        Ok(())
    }

    pub fn used(&self) -> Result<Used> {
        Ok(self.at_stop.unwrap_or(Used {
            cpu: cpu_seconds_so_far(self.who)? - self.cpu_before,
            wall: self.start.elapsed().as_secs_f64(),
        }))
    }
}

fn cpu_seconds_so_far(who: UsageWho) -> Result<f64> {
    let used = getrusage(who)?;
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
