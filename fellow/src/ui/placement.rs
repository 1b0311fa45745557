//! What a page's prompt means for the conversation as it is stored. A prompt is found by its id.

use super::{
    message::{Ending, Part, UiMessage},
    request::{Intent, Prompt},
    transcript::{KEY_PREFIX, Transcript},
};
use crate::journal::{Entry, Halt, Journal};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Placement {
    /// It goes at the end.
    New,
    /// It is stored under this id, and the page only lacks its answer.
    Repeated(String),
    /// It is the last one, under this id, and its run has failed.
    Retried(String),
    /// It takes the place of all but so many of the user's messages.
    Replaces(usize),
    /// It would drop or bring back something that has changed since the page was loaded.
    Stale,
}

/// `earlier` is how many prompts the page has before this one, if that is known.
pub(super) fn place(
    prompt: &Prompt,
    earlier: Option<usize>,
    transcript: &Transcript,
    journal: &Journal,
) -> Placement {
    let prompts = transcript.prompts();
    let parts = Part::all_of(&prompt.message);
    let has_key = |id: &str| {
        journal
            .facts
            .prompt_keys
            .contains(&format!("{KEY_PREFIX}{id}"))
    };
    // A prompt that was stored without its page's id has another one here.
    let may_be_it = |stored: &UiMessage| prompt.id.is_none() || !has_key(&stored.id);

    let by_id = prompts
        .iter()
        .rposition(|(_, stored)| Some(&stored.id) == prompt.id.as_ref());
    let is_like_the_last = prompts
        .last()
        .is_some_and(|(_, last)| may_be_it(last) && last.parts == parts);
    let index = match (by_id, prompt.intent) {
        (Some(index), _) => index,
        (None, _) if prompt.id.as_deref().is_some_and(has_key) => return Placement::Stale,
        (None, Intent::Send) => return Placement::New,
        (None, Intent::Regenerate) if is_like_the_last => prompts.len() - 1,
        (None, _) => {
            let mut candidates = prompts.iter().skip(earlier.unwrap_or(0));
            if candidates.any(|(_, stored)| may_be_it(stored)) {
                return Placement::Stale;
            }
            // The request that first had it never arrived.
            return Placement::New;
        }
    };

    let (kept, stored) = prompts[index];
    let later = &prompts[index + 1..];
    let is_unchanged = stored.parts == parts;
    let can_be_retried =
        transcript.stop() == Some(Ending::Failed) && journal.facts.halt != Some(Halt::Frozen);
    if later.is_empty() && is_unchanged && can_be_retried {
        return Placement::Retried(stored.id.clone());
    }
    let drops_unseen = prompt
        .seen
        .as_ref()
        .is_some_and(|seen| later.iter().any(|(_, later)| !seen.contains(&later.id)));
    match prompt.intent {
        Intent::Send => Placement::Repeated(stored.id.clone()),
        Intent::Edit if is_unchanged && later.is_empty() => Placement::Repeated(stored.id.clone()),
        _ if drops_unseen => Placement::Stale,
        Intent::Regenerate if !is_unchanged && was_edited_away(stored, &parts, journal) => {
            Placement::Stale
        }
        _ => Placement::Replaces(kept),
    }
}

/// Whether this prompt once had these parts.
fn was_edited_away(stored: &UiMessage, parts: &[Part], journal: &Journal) -> bool {
    journal.records().any(|record| match &record.entry {
        Entry::Prompt {
            message,
            key: Some(key),
            ..
        }
        | Entry::Steering {
            message,
            key: Some(key),
        } => key.strip_prefix(KEY_PREFIX) == Some(&stored.id) && Part::all_of(message) == parts,
        _ => false,
    })
}
