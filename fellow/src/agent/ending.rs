//! Records how a run has ended, and what it leaves due.

use crate::{
    call::RunState,
    conversation::Arrivals,
    error::{Error, ErrorKind},
    journal::{DueWork, Ending, Entry, Halt, Stop, Time},
};

/// Makes the ending say so if only a drain has ended the run.
pub(super) fn note_drain(ending: &mut Ending, run: &RunState) {
    let was_told_to = ending.was_cut_short() && ending.stop != Stop::TimeLimit;
    if was_told_to && run.reception.is_drained() {
        ending.stop = Stop::Drained;
    }
}

/// `seen` is what had arrived when the run last looked at its calls. Nothing more can arrive now.
pub(super) fn record_end(
    ended: &Result<Ending, Error>,
    seen: Arrivals,
    run: &RunState,
) -> Result<(), Error> {
    if let Err(error) = ended
        && (run.writer.check().is_err() || error.kind() == ErrorKind::Busy)
    {
        return Ok(());
    }
    let has_unseen_answer = run.reception.arrivals().answers != seen.answers;
    let has_late_prompt = run.reception.has_prompt_after_the_end();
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
    // A message that came before a stop is stopped too.
    let has_new_prompt = !prompts.is_empty() && (!was_stopped || has_late_prompt);
    writing.add_from_host(Ok(prompts), None)?;

    let mut due = None;
    if is_continued || has_new_prompt {
        due = Some(DueWork::All);
    } else if has_unseen_answer && writing.facts().has_background_work(Time::now()) {
        due = Some(DueWork::Background);
    }
    let entry = match ended {
        Ok(ending) => Entry::RunEnded(Box::new(Ending {
            due,
            ..ending.clone()
        })),
        Err(error) => writing.facts().entry_for_failure(error, due),
    };
    writing.add(None, None, entry)
}
