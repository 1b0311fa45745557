//! Attempts to take a lease, which go on in the blocking pool even if their run is dropped.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use tokio::{sync::oneshot, task::JoinHandle};

use super::{failure::cut_short, folder::Folder, writer::Writer};
use crate::{error::Error, sync::lock};

/// Attempts that nobody waits for. Each holds its file for a moment, so the next attempt waits for
/// it rather than be told that the conversation is busy.
static ABANDONED: Mutex<Vec<(PathBuf, JoinHandle<()>)>> = Mutex::new(Vec::new());

/// Leaves its task to the next attempt, unless that task has been seen to end.
struct Attempt<'a> {
    path: &'a Path,
    task: Option<JoinHandle<()>>,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            let mut abandoned = lock(&ABANDONED);
            abandoned.retain(|(_, task)| !task.is_finished());
            abandoned.push((self.path.to_owned(), task));
        }
    }
}

pub(super) async fn acquire(folder: Arc<Folder>, path: &Path) -> Result<Writer, Error> {
    let take_abandoned = || {
        lock(&ABANDONED)
            .extract_if(.., |(other, _)| other == path)
            .next()
    };
    let mut attempt = Attempt { path, task: None };
    while let Some((_, task)) = take_abandoned() {
        // However it ended, it holds nothing now.
        let _ = attempt.task.insert(task).await;
    }
    let (sender, lease) = oneshot::channel();
    let owned = path.to_owned();
    let work = move || drop(sender.send(Writer::open(folder, owned)));
    attempt.task = Some(tokio::task::spawn_blocking(work));
    let lease = lease.await;
    attempt.task = None;
    lease.map_err(cut_short)?
}
