//! Records how a run has ended, and what it leaves due.

use crate::{
    call::{Rules, RunState},
    error::{Error, ErrorKind},
    journal::{DueWork, Ending, Entry, Halt, Stop},
};

/// Makes the ending say so if only a drain has ended the run.
pub(super) fn note_drain(ending: &mut Ending, run: &RunState) {
    let was_told_to = ending.was_cut_short() && ending.stop != Stop::TimeLimit;
    if was_told_to && run.reception.is_drained() {
        ending.stop = Stop::Drained;
    }
}

/// `leaves_background_work` says that a call there can go on, and that the run did not get to it.
pub(super) fn record_end(
    ended: &Result<Ending, Error>,
    leaves_background_work: bool,
    rules: &Rules,
    run: &RunState,
) -> Result<(), Error> {
    if let Err(error) = ended
        && (run.writer.check().is_err() || error.kind() == ErrorKind::Busy)
    {
        return Ok(());
    }
    // The host's filter must not run under the journal's lock.
    let words = ended.as_ref().err().map(|error| rules.words_of("", error));
    let has_new_message = run.reception.has_new_message();
    let stop = ended.as_ref().ok().map(|ending| ending.stop);
    let was_stopped = matches!(stop, Some(Stop::Stopped | Stop::Cancelled));

    let mut writing = run.writer.lock();
    let facts = writing.facts();
    // The next run goes on where this one was, and so can read the steering as such.
    let is_continued = matches!(stop, Some(Stop::Stepped | Stop::Drained)) && facts.halt.is_none();
    let mut prompts = Vec::new();
    if !is_continued && facts.halt != Some(Halt::Frozen) {
        prompts = facts.entries_for_unread_steering();
    }
    // A message that came before a stop is stopped too. A reminder stays unread while a call waits.
    let has_unread = !facts.root.unread_steering.is_empty() && stop != Some(Stop::Waiting);
    let has_to_answer = has_unread && has_new_message || !prompts.is_empty() && !was_stopped;
    writing.add_from_host(Ok(prompts), None)?;

    let mut due = None;
    if is_continued || has_to_answer {
        due = Some(DueWork::All);
    } else if leaves_background_work {
        due = Some(DueWork::Background);
    }
    let entry = match ended {
        Ok(ending) => Entry::RunEnded(Box::new(Ending {
            due,
            ..ending.clone()
        })),
        Err(error) => writing
            .facts()
            .entry_for_failure(error, words.unwrap_or_default(), due),
    };
    writing.add(None, None, entry)
}
