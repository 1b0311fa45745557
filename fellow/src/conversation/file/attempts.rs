//! Attempts to take a lease, which go on in the blocking pool even if their run is dropped.

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
};

use tokio::{sync::oneshot, task::JoinHandle};

use super::{FileStore, cut_short, lease::FileLease};
use crate::{error::Error, sync::lock};

/// Attempts that nobody waits for. Each holds its file for a moment, so the next attempt waits for
/// it rather than be told that the conversation is busy.
static ABANDONED: Mutex<Vec<(PathBuf, JoinHandle<()>)>> = Mutex::new(Vec::new());

/// Leaves its task to the next attempt, unless that task has been seen to end.
struct Watch<'a> {
    path: &'a Path,
    task: Option<JoinHandle<()>>,
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            let mut abandoned = lock(&ABANDONED);
            abandoned.retain(|(_, task)| !task.is_finished());
            abandoned.push((self.path.to_owned(), task));
        }
    }
}

pub(super) async fn acquire(store: FileStore, path: &Path) -> Result<FileLease, Error> {
    let take_abandoned = || {
        lock(&ABANDONED)
            .extract_if(.., |(other, _)| other == path)
            .next()
    };
    let mut watch = Watch { path, task: None };
    while let Some((_, task)) = take_abandoned() {
        // However it ended, it holds nothing now.
        let _ = watch.task.insert(task).await;
    }
    let ((sender, lease), owned) = (oneshot::channel(), path.to_owned());
    let attempt = move || drop(sender.send(FileLease::acquire(store, owned)));
    watch.task = Some(tokio::task::spawn_blocking(attempt));
    let lease = lease.await;
    watch.task = None;
    lease.map_err(cut_short)?
}
