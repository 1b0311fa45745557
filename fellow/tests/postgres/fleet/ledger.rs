//! What really happened, in a file that all replicas append to.

use std::{fs::File, io::Write, path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Fact {
    Ready {
        process: u32,
    },
    AtGate {
        wave: usize,
        process: u32,
    },
    Draining {
        process: u32,
    },
    Effect {
        id: String,
        number: usize,
    },
    /// The store has said that an append succeeded.
    Acknowledged {
        id: String,
        position: usize,
        records: Vec<String>,
    },
    LostLease {
        process: u32,
    },
}

#[derive(Clone)]
pub(super) struct Ledger(Arc<File>);

impl Ledger {
    pub(super) fn in_folder(folder: &Path) -> Self {
        let file = File::options().append(true).open(folder.join("ledger"));
        Self(Arc::new(file.unwrap()))
    }

    pub(super) fn note(&self, fact: Fact) {
        // The line end comes first too, in case a process was killed halfway through a line.
        let line = format!("\n{}\n", serde_json::to_string(&fact).unwrap());
        (&*self.0).write_all(line.as_bytes()).unwrap();
    }
}
