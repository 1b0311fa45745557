//! Takes a conversation back to an earlier prompt, under its own id.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    fork::{end_open_calls, users_messages},
    handle::Conversation,
    left_out::{calls_with_a_spent_signal, effects_after, successors},
    session::{Identity, Session},
};
use crate::{
    error::Error,
    journal::{CallNode, CallState, Doubt, DoubtKind, Entry, Facts, Journal, Rewind, late_result},
    message::{Message, Role},
};

const LEFT_BEHIND: &str = "the user went back to an earlier message";

impl Conversation {
    /// Keeps the first `prompts` prompts of the user and all that followed from them, and puts
    /// `prompt` in place of the rest. The next run answers it. Prompts count as in
    /// [`fork`](Self::fork). It fails with [`Busy`](crate::ErrorKind::Busy) while a run is under way.
    ///
    /// The model no longer reads the part that is left behind, but the journal keeps it. Side effects
    /// in that part are treated as a fork treats them, and its open calls never run. Calls that wait
    /// in the background for an earlier prompt go on waiting.
    ///
    /// The notes and the plan go back to what they were at the cut. The host's system messages
    /// stay.
    ///
    /// ```
    /// # use fellow::{Agent, Conversation, testing::ScriptedClient};
    /// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
    /// # let agent = Agent::builder(ScriptedClient::new().text("Paris.").text("Rome.")).build()?;
    /// let chat = Conversation::new();
    /// agent.run("The capital of France?").conversation(&chat).await?;
    ///
    /// chat.rewind(0, "The capital of Italy?").await?;
    /// agent.resume(&chat).await?;
    /// assert_eq!(chat.history().len(), 2);
    /// # Ok(()) }
    /// ```
    pub async fn rewind(&self, prompts: usize, prompt: impl Into<Message>) -> Result<(), Error> {
        let prompt = prompt.into();
        if prompt.role() != Role::User || !prompt.calls().is_empty() {
            return Err(Error::setup(
                "only a user's message without calls can take the place of a prompt",
            ));
        }
        let session = Session::open_as(self, self.writer(), Identity::Same).await?;
        let entries = {
            let journal = self.journal();
            let messages = users_messages(&journal).into_iter().enumerate();
            match messages
                .filter(|(_, message)| message.is_a_prompt)
                .nth(prompts)
            {
                Some((kept, _)) => entries_to_rewind(&journal, kept, prompt, None),
                None => Err(Error::setup(format!(
                    "cannot rewind: the conversation has no more than {prompts} prompts"
                ))),
            }
        };
        session.finish_with(|_| entries).await
    }
}

/// The entries that leave behind all but `kept` of the user's messages, and add the prompt.
pub(crate) fn entries_to_rewind(
    journal: &Journal,
    kept: usize,
    prompt: Message,
    key: Option<String>,
) -> Result<Vec<Entry>, Error> {
    let mut draft = Journal::of(journal.records().cloned());
    if !draft.facts.root.unread_steering.is_empty() {
        draft.add(None, Entry::SteeringRead)?;
    }
    // A message that waits for the end of a turn enters the view when its calls have ended.
    let entered = cut_at(&draft.facts, kept).unwrap_or(usize::MAX);
    let is_left_behind = |call: &CallState| !call.in_background || call.made_at >= entered;
    end_open_calls(&mut draft, LEFT_BEHIND, is_left_behind)?;

    let cut = cut_at(&draft.facts, kept)
        .ok_or_else(|| Error::setup("cannot rewind: the conversation has no such message"))?;
    let rewind = describe(&draft, kept, cut);
    draft.add(None, Entry::Rewound(Box::new(rewind)))?;

    let added = draft.records().skip(journal.entries.len());
    let mut entries: Vec<Entry> = added.map(|record| record.entry.clone()).collect();
    entries.retain(|entry| !matches!(entry, Entry::Format { .. }));
    entries.extend(draft.facts.entries_for_prompt(prompt, key, None));
    Ok(entries)
}

/// How many entries there were once the message after the kept ones had entered the view.
fn cut_at(facts: &Facts, kept: usize) -> Option<usize> {
    Some(facts.root.checkpoints.get(kept)?.position? + 1)
}

fn describe(journal: &Journal, kept: usize, cut: usize) -> Rewind {
    let then = Journal::of(journal.records().take(cut).cloned()).facts;
    let now = &journal.facts;

    // A call that still waits in the background will report the effects beneath it.
    let has_ended = |node: &CallNode| now.calls.open(node.outermost().index).is_none();
    let has_happened = |doubt: &&Doubt| {
        let as_it_stands = now.account.get(doubt.effect.node.index);
        as_it_stands.is_some_and(|doubt| matches!(doubt.kind, DoubtKind::Untold(_)))
    };
    let happened = then.account.open_doubts().filter(has_happened);
    let (untaken, untold): (Vec<_>, Vec<_>) = happened.partition(|doubt| doubt.is_untaken);
    let ids = |doubts: Vec<&Doubt>| doubts.iter().map(|doubt| doubt.id().to_owned()).collect();

    // The earlier call of a successor is no longer in doubt, though the model reads only its failure.
    let mut unrepeatable = calls_with_a_spent_signal(journal);
    unrepeatable.extend(successors(journal));

    let instructions = now
        .root
        .view
        .standing_since(&now.root.checkpoints[kept].mark);
    let instructions = instructions.filter(|message| message.role() == Role::System);
    // These had waited behind the message for the end of a turn.
    let queued = then
        .root
        .view
        .since(&then.root.checkpoints[kept].mark)
        .iter();
    let queued = queued.filter(|message| message.role() == Role::User && message.is_from_fellow());
    let late_results = journal.entries[cut..]
        .iter()
        .filter_map(|(record, subject)| {
            let Entry::CallFinished { message, .. } = &record.entry else {
                return None;
            };
            let node = subject.call.as_ref()?;
            let waited = then.calls.open(node.index);
            let waited = waited.filter(|call| call.in_background)?;
            Some(late_result(waited.node.call(), message).written_by_fellow())
        });
    Rewind {
        kept,
        effects: effects_after(journal, cut, &unrepeatable, has_ended),
        untold: ids(untold),
        untaken: ids(untaken),
        messages: instructions
            .chain(queued)
            .cloned()
            .chain(late_results)
            .collect(),
        notes: notes_to_restore(&then, now),
        plan: then.root.plan.clone(),
    }
}

fn notes_to_restore(then: &Facts, now: &Facts) -> BTreeMap<String, Value> {
    let keys = then.root.notes.keys().chain(now.root.notes.keys());
    keys.filter(|key| then.root.notes.get(*key) != now.root.notes.get(*key))
        .map(|key| (key.clone(), (*then.root.read_note(Some(key))).clone()))
        .collect()
}
