//! Runs a program, and reads what it used between its two checkpoints. This needs Linux.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::{time::clock_getcpuclockid, unistd::Pid};

use crate::model::Model;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/root.pem");

#[derive(Clone, Copy)]
pub struct Work {
    pub tasks: usize,
    pub runs: usize,
    pub steps: usize,
    pub deltas: usize,
    pub latency: Duration,
    pub is_streamed: bool,
}

impl Work {
    pub const fn runs(runs: usize, steps: usize) -> Self {
        Self {
            tasks: 1,
            runs,
            steps,
            deltas: 1,
            latency: Duration::ZERO,
            is_streamed: true,
        }
    }

    pub fn unstreamed(self) -> Self {
        Self {
            is_streamed: false,
            ..self
        }
    }

    pub fn all_steps(self) -> usize {
        self.tasks * self.runs * self.steps
    }

    /// What the program uses for this work, once the model has confirmed that it was all done.
    pub fn measure(self, mut program: Command, model: &Model) -> Result<Used> {
        let sizes = [
            ("TASKS", self.tasks),
            ("RUNS", self.runs),
            ("STEPS", self.steps),
            ("DELTAS", self.deltas),
        ];
        program.envs(sizes.map(|(name, size)| (name, size.to_string())));
        program
            .env("OPENAI_BASE_URL", model.url(self.latency))
            .env("OPENAI_API_KEY", "none");
        // yoagent loads the root certificates for each request. With only one, which nothing has been
        // signed by, its figures do not depend on how many the machine has.
        program
            .env("SSL_CERT_FILE", ROOT)
            .env_remove("SSL_CERT_DIR");
        if !self.is_streamed {
            program.env("UNSTREAMED", "1");
        }
        let used = between_checkpoints(program.env("NO_PROXY", "127.0.0.1"), model)?;
        ensure!(
            used.requests == self.all_steps(),
            "{program:?} did other work"
        );
        Ok(used)
    }
}

#[derive(Clone, Copy)]
pub struct Used {
    /// User and system time of all threads, in microseconds.
    pub cpu: f64,
    /// In microseconds.
    pub wall: f64,
    /// The process's peak resident memory, in MB.
    pub peak: f64,
    /// How much of the peak came after the first checkpoint.
    pub growth: f64,
    pub requests: usize,
    /// The size of all request bodies.
    pub sent_bytes: usize,
}

/// The totals at one checkpoint.
struct Reading {
    cpu: Duration,
    time: Instant,
    peak: f64,
    requests: usize,
    sent_bytes: usize,
}

pub fn between_checkpoints(program: &mut Command, model: &Model) -> Result<Used> {
    let mut child = program
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut go_on, reports) = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .context("no pipes")?;
    let mut reports = BufReader::new(reports).lines();
    let id = child.id();
    let clock = clock_getcpuclockid(Pid::from_raw(id.try_into()?))?;
    let mut reading = || -> Result<_> {
        reports
            .next()
            .with_context(|| format!("{program:?} failed"))??;
        let reading = Reading {
            cpu: clock.now()?.into(),
            time: Instant::now(),
            peak: peak_memory(id)?,
            requests: model.requests(),
            sent_bytes: model.body_bytes(),
        };
        go_on.write_all(b"\n")?;
        Ok(reading)
    };
    let before = reading()?;
    let after = reading()?;
    ensure!(child.wait()?.success(), "{program:?} failed");
    let micros = |time: Duration| time.as_secs_f64() * 1e6;
    Ok(Used {
        cpu: micros(after.cpu - before.cpu),
        wall: micros(after.time - before.time),
        peak: after.peak,
        growth: after.peak - before.peak,
        requests: after.requests - before.requests,
        sent_bytes: after.sent_bytes - before.sent_bytes,
    })
}

fn peak_memory(id: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
