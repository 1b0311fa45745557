//! Finds what is due, by the [schedule](super::schedule) and the inboxes.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use super::{
    failure::{blocking, failure},
    folder::{Folder, Standing},
    inbox::{self, Inbox},
    locks::Look,
    name,
    schedule::{AT_ONCE, paths_in},
};
use crate::{
    error::Error,
    journal::Label,
    store::{
        ConversationInfo, DueQuery,
        backlog::{DueIndex, Survey},
    },
    sync::lock,
};

#[derive(Clone)]
pub(super) struct FileDue {
    folder: Arc<Folder>,
    /// Whether this store has checked the whole schedule.
    is_checked: Arc<Mutex<bool>>,
}

impl DueIndex for FileDue {
    async fn survey(&self, query: &DueQuery, few: usize, many: usize) -> Result<Survey, Error> {
        let this = self.clone();
        let longer = DueQuery {
            limit: many,
            ..query.clone()
        };
        blocking(move || {
            let candidates = this.candidates(longer.now);
            let candidates =
                candidates.map_err(|error| failure("list", &this.folder.path, error))?;
            let found = this.pick(&longer, candidates);
            if found.len() <= few {
                return Ok(Survey::Few(found));
            }
            let ids = found.iter().map(|info| info.id().to_owned());
            Ok(Survey::Many(ids.collect()))
        })
        .await
    }

    async fn among(
        &self,
        query: &DueQuery,
        ids: &[String],
    ) -> Result<Vec<ConversationInfo>, Error> {
        let this = self.clone();
        let all = DueQuery {
            limit: ids.len(),
            ..query.clone()
        };
        let candidates = ids.iter().map(|id| (id.clone(), Vec::new())).collect();
        blocking(move || Ok(this.pick(&all, candidates))).await
    }
}

/// The ids to look at, each with the entries of the schedule that say so.
type Candidates = HashMap<String, Vec<PathBuf>>;

impl FileDue {
    pub(super) fn new(folder: Arc<Folder>) -> Self {
        Self {
            folder,
            is_checked: Arc::default(),
        }
    }

    fn candidates(&self, now: SystemTime) -> io::Result<Candidates> {
        let mut candidates = Candidates::new();
        if !self.folder.path.try_exists()? {
            return Ok(candidates);
        }
        self.check_schedule()?;
        for (id, entry) in self.folder.schedule.until(now)? {
            candidates.entry(id).or_default().push(entry);
        }
        let inboxes = paths_in(&self.folder.path.join(inbox::FOLDER))?;
        for id in inboxes.iter().filter_map(|path| name::id_of_path(path)) {
            candidates.entry(id).or_default();
        }
        Ok(candidates)
    }

    /// Adds what the schedule lacks, once: after a power cut, and for journals that were written before
    /// there was a schedule, by an earlier release, or by hand.
    fn check_schedule(&self) -> io::Result<()> {
        let schedule = &self.folder.schedule;
        let mut is_checked = lock(&self.is_checked);
        if *is_checked && schedule.is_kept()? {
            return Ok(());
        }
        *is_checked = false;
        // From here on every new lease makes its own entry.
        schedule.keep()?;
        for journal in paths_in(&self.folder.path)? {
            let Some(id) = name::id_of_path(&journal).filter(|_| journal.is_file()) else {
                continue;
            };
            let due_at = match self.folder.standing(&id) {
                Ok(None) => None,
                Ok(Some(Standing { look, label })) if !look.is_leased() => {
                    label.and_then(|label| label.due_at())
                }
                Ok(Some(_)) | Err(_) => Some(AT_ONCE),
            };
            if let Some(time) = due_at {
                schedule.add(&journal, time)?;
            }
        }
        *is_checked = true;
        Ok(())
    }

    /// One file that cannot be read does not keep the others from their turn.
    fn pick(&self, query: &DueQuery, candidates: Candidates) -> Vec<ConversationInfo> {
        let mut found = Vec::new();
        for (id, entries) in candidates {
            match self.examine(&id, &entries, query.now) {
                Ok(info) => found.extend(info),
                Err(error) => {
                    tracing::warn!(%error, "a conversation that may be due is passed over")
                }
            }
        }
        query.pick(found)
    }

    /// How a conversation stands, unless it is leased. Entries that came too early are put right.
    fn examine(
        &self,
        id: &str,
        entries: &[PathBuf],
        now: SystemTime,
    ) -> Result<Option<ConversationInfo>, Error> {
        let Folder { schedule, .. } = &*self.folder;
        let journal = self.folder.journal(id)?;
        let fail = |error| failure("schedule", &journal, error);
        if Look::at(&journal)
            .map_err(fail)?
            .is_some_and(|look| look.is_leased())
        {
            return Ok(None);
        }
        let has_inbox = Inbox::of(&self.folder, &journal).is_filled()?;
        let without_records = || ConversationInfo::new(id, Label::default()).with_inbox(has_inbox);
        let Some(standing) = self.folder.standing(id)? else {
            schedule.replace(&journal, entries, None).map_err(fail)?;
            // There was no file to lock, so a lease may have begun, and may count on those entries.
            if journal.try_exists().map_err(fail)? {
                schedule.add(&journal, AT_ONCE).map_err(fail)?;
            }
            return Ok(Some(without_records()));
        };
        if standing.look.is_leased() {
            return Ok(None);
        }
        let due_at = standing.label.as_ref().and_then(Label::due_at);
        if due_at.is_none_or(|time| time > now) {
            schedule.replace(&journal, entries, due_at).map_err(fail)?;
        }
        let info = standing.describe(id).map(|info| info.with_inbox(has_inbox));
        Ok(Some(info.unwrap_or_else(without_records)))
    }
}
