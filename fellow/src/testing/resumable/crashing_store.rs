//! One conversation in memory, which takes no more entries from a chosen point until a restart.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use crate::{
    error::{Error, ErrorKind},
    journal::{Entry, Record},
    store::{Lease, Store},
    sync::lock,
};

#[derive(Clone, Copy)]
pub(super) struct Crash {
    /// At which result, counted from 0.
    pub(super) result: usize,
    /// Whether that result is the last entry to be stored, or the first to be lost.
    pub(super) is_stored: bool,
}

#[derive(Clone)]
pub(super) struct CrashingStore(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    lines: Vec<String>,
    results: usize,
    crash: Option<Crash>,
    is_down: bool,
}

impl CrashingStore {
    pub(super) fn new(crash: Option<Crash>) -> Self {
        Self(Arc::new(Mutex::new(Contents {
            crash,
            ..Contents::default()
        })))
    }

    /// Says whether it had crashed.
    pub(super) fn restart(&self) -> bool {
        let mut contents = lock(&self.0);
        contents.crash = None;
        std::mem::take(&mut contents.is_down)
    }
}

impl Contents {
    fn add(&mut self, line: String) {
        let entry = Record::from_line(&line).map(|record| record.entry);
        if let Ok(Entry::CallFinished { .. }) = entry {
            let crash = self.crash.take_if(|crash| crash.result == self.results);
            self.results += 1;
            self.is_down = crash.is_some();
            if crash.is_some_and(|crash| !crash.is_stored) {
                return;
            }
        }
        self.lines.push(line);
    }
}

#[async_trait]
impl Store for CrashingStore {
    async fn read(&self, _: &str, from: u64) -> Result<Vec<String>, Error> {
        let from = usize::try_from(from).unwrap_or(usize::MAX);
        Ok(lock(&self.0).lines.iter().skip(from).cloned().collect())
    }

    async fn acquire(&self, _: &str) -> Result<Box<dyn Lease>, Error> {
        Ok(Box::new(self.clone()))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        Err(Error::setup("this store has one conversation, with no id"))
    }

    async fn delete(&self, _: &str) -> Result<(), Error> {
        lock(&self.0).lines.clear();
        Ok(())
    }
}

#[async_trait]
impl Lease for CrashingStore {
    async fn append(&self, _: u64, lines: Vec<String>) -> Result<(), Error> {
        let mut contents = lock(&self.0);
        for line in lines {
            if !contents.is_down {
                contents.add(line);
            }
        }
        if contents.is_down {
            return Err(Error::new(ErrorKind::Store, "the process has crashed"));
        }
        Ok(())
    }
}
