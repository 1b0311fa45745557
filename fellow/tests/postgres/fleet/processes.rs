//! Starts, signals and kills the replicas, which are the test itself, started again.

use std::{
    env,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
};

use tokio::process::{Child, Command};

use super::{
    ledger::Fact,
    replica::{FOLDER, PLACE},
};
use crate::fixtures::{soon, until};

pub(super) struct Fleet {
    replica: Command,
    processes: Vec<Child>,
    ledger: BufReader<File>,
    unended_line: String,
    facts: Vec<Fact>,
    /// How many facts there were at the last signal.
    signalled_at: usize,
}

impl Fleet {
    pub(super) fn start(test: &str, size: usize, place: &str, folder: &Path) -> Self {
        let ledger = BufReader::new(File::create_new(folder.join("ledger")).unwrap());
        let mut replica = Command::new(env::current_exe().unwrap());
        replica
            .args([test, "--exact", "--ignored", "--nocapture"])
            .env(PLACE, place)
            .env(FOLDER, folder)
            .stdout(Stdio::null())
            .kill_on_drop(true);
        Self {
            processes: (0..size).map(|_| replica.spawn().unwrap()).collect(),
            replica,
            ledger,
            unended_line: String::new(),
            facts: Vec::new(),
            signalled_at: 0,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.processes.len()
    }

    fn id(&self, index: usize) -> u32 {
        self.processes[index].id().unwrap()
    }

    pub(super) async fn kill_and_replace(&mut self, indices: impl IntoIterator<Item = usize>) {
        for index in indices {
            self.processes[index].kill().await.unwrap();
            self.processes[index] = self.replica.spawn().unwrap();
        }
    }

    /// `let_calls_end` is called once the process has begun to drain.
    pub(super) async fn drain_and_replace(&mut self, index: usize, let_calls_end: impl Fn()) {
        let id = self.id(index);
        let is_ready = |fact: &Fact| matches!(fact, Fact::Ready { process } if *process == id);
        self.until("a replica to be ready", 0, is_ready).await;
        self.signal(index, "TERM").await;
        let mut old = std::mem::replace(&mut self.processes[index], self.replica.spawn().unwrap());
        let drains = |fact: &Fact| matches!(fact, Fact::Draining { process } if *process == id);
        self.until("a drain to begin", 0, drains).await;
        let_calls_end();
        assert!(soon("a drain to end", old.wait()).await.unwrap().success());
    }

    /// Lets a frozen process act on what it believed before, until it finds out.
    pub(super) async fn thaw(&mut self, index: usize) {
        let id = self.id(index);
        self.signal(index, "CONT").await;
        let is_loss = |fact: &Fact| matches!(fact, Fact::LostLease { process } if *process == id);
        self.until("a lease to be lost", self.signalled_at, is_loss)
            .await;
    }

    pub(super) async fn signal(&mut self, index: usize, name: &str) {
        self.read_ledger();
        self.signalled_at = self.facts.len();
        let kill = format!("kill -s {name} {}", self.id(index));
        let status = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    pub(super) async fn until_at_gate(&mut self, index: usize, this_wave: usize) {
        let id = self.id(index);
        let is_there = |fact: &Fact| matches!(fact, Fact::AtGate { wave, process } if *process == id && *wave == this_wave);
        self.until("the victim to be at work", 0, is_there).await;
    }

    /// Waits for such a fact, among those from `start` on.
    async fn until(&mut self, what: &str, start: usize, is_it: impl Fn(&Fact) -> bool) {
        until(what, || {
            for process in &mut self.processes {
                let ended = process.try_wait().unwrap();
                assert_eq!(ended, None, "a replica ended by itself");
            }
            self.read_ledger();
            self.facts[start..].iter().any(&is_it)
        })
        .await;
    }

    fn read_ledger(&mut self) {
        while self.ledger.read_line(&mut self.unended_line).unwrap() > 0 {
            if self.unended_line.ends_with('\n') {
                self.facts
                    .extend(serde_json::from_str(&self.unended_line).ok());
                self.unended_line.clear();
            }
        }
    }

    pub(super) async fn stop(mut self) -> Vec<Fact> {
        for process in &mut self.processes {
            process.kill().await.unwrap();
        }
        self.read_ledger();
        self.facts
    }
}
