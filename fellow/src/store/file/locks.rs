//! The lock on a journal: exclusive for its one writer, and shared for a brief look.

use std::{
    fs::{File, Metadata},
    io,
    path::Path,
    time::{Duration, Instant},
};

use super::{
    failure::{failure, unless_missing},
    os,
};
use crate::error::{Error, ErrorKind};

/// A look takes microseconds, so only a process that is frozen in one uses this up.
const LOOK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) const RETRY_PAUSE: Duration = Duration::from_micros(200);

/// Opens or creates a journal for its one writer. Another writer makes it busy, and a look does not.
pub(super) fn lock_for_writing(path: &Path) -> Result<File, Error> {
    let fail = |error| failure("open", path, error);
    let deadline = Instant::now() + LOOK_PATIENCE;
    loop {
        if let Some(file) = os::open_locked(path).map_err(fail)? {
            return Ok(file);
        }
        let look = Look::at(path).map_err(fail)?;
        let is_leased = look.is_some_and(|look| look.is_leased());
        if is_leased || Instant::now() > deadline {
            let path = path.display();
            let message = format!("the conversation in {path} is busy with another run");
            return Err(Error::new(ErrorKind::Busy, message));
        }
        std::thread::sleep(RETRY_PAUSE);
    }
}

/// How a journal stands. If it is not leased, no lease begins until this is dropped.
pub(super) struct Look {
    pub(super) metadata: Metadata,
    shared: Option<File>,
}

impl Look {
    /// `None` if there is no such file.
    pub(super) fn at(path: &Path) -> io::Result<Option<Self>> {
        let look = || {
            let shared = os::open_shared(path)?;
            let metadata = match &shared {
                Some(file) => file.metadata()?,
                None => path.metadata()?,
            };
            Ok(Self { metadata, shared })
        };
        unless_missing(look())
    }

    pub(super) fn is_leased(&self) -> bool {
        self.shared.is_none()
    }
}

impl Drop for Look {
    fn drop(&mut self) {
        if let Some(file) = &self.shared {
            os::unlock(file);
        }
    }
}
