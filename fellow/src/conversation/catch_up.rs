//! Brings a handle up to date with what others have written to its store.

use std::sync::atomic::Ordering::SeqCst;

use super::{handle::Conversation, session::Identity, stored::Stored};
use crate::error::{Error, ErrorKind};

impl Conversation {
    /// Several tasks may do this at once. It does nothing while a session writes through the handle,
    /// which then has all that there is.
    pub(crate) async fn catch_up_as(&self, identity: Identity) -> Result<(), Error> {
        let Some(Stored { store, id, format }) = &self.0.stored else {
            return Ok(());
        };
        // An entry's time tells it from any other conversation's, but format 1 has no times.
        let has_times = self.read(|facts| facts.updated_at.is_some());
        let mut must_read_all = identity == Identity::Same && !has_times;
        while !self.0.is_writing.load(SeqCst) {
            let overlap = self.journal().overlap();
            let from = if must_read_all { 0 } else { overlap };
            let lines = store.read(id, from as u64).await?;

            let mut journal = self.journal();
            if self.0.is_writing.load(SeqCst) || journal.overlap() != overlap {
                continue;
            }
            if must_read_all {
                let stored = (format.journal)(id, lines)?;
                if identity == Identity::Same
                    && journal.stored > 0
                    && journal.facts.uid != stored.facts.uid
                {
                    let message =
                        "the conversation was deleted after this handle was opened; open it again";
                    return Err(Error::new(ErrorKind::NotPending, message));
                }
                *journal = stored;
                break;
            }
            if (format.catch_up)(&mut journal, id, lines)? && !journal.entries.is_empty() {
                break;
            }
            must_read_all = true;
        }
        Ok(())
    }

    /// Keeps every other task from catching up.
    pub(super) fn begin_writing(&self) {
        let _journal = self.journal();
        self.0.is_writing.store(true, SeqCst);
    }

    pub(super) fn check_is_here(&self) -> Result<(), Error> {
        if self.read(|facts| facts.moved.is_none()) {
            return Ok(());
        }
        Err(Error::setup(
            "the conversation has been moved, and goes on only where `move_to` took it. If that \
             failed, call it again with the same store and id",
        ))
    }
}
