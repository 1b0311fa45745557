//! Takes a conversation back to an earlier prompt, in a new one.

use indexmap::IndexMap;

use super::handle::Conversation;
use crate::{
    error::Error,
    journal::{
        CallNode, CallState, DoubtKind, Effect, Entry, Facts, Journal, LeftOutEffect,
        LeftOutOutcome, Promise, Record, is_users, new_uid, report::excused,
    },
    output::CommandOutput,
};

const LEFT_BEHIND: &str = "the conversation was forked before it had a result";
/// No agent is at hand to say how long a result may be.
const MAX_RESULT: usize = 32 << 10;
const SETTLED: &str = "(it was cut short, and the host found that it took effect)";

impl Conversation {
    /// A new conversation in memory, with the first `prompts` prompts of the user and all that
    /// followed from them. Run the next prompt in it again to regenerate an answer, or another one
    /// to edit it. A message that steered a run counts as a prompt only if it has a
    /// [key](Self::push_once), as those of a chat page have.
    ///
    /// A fork cannot undo a side effect. The model is told of those that ran after the cut, and
    /// [`effects_after_fork`](Self::effects_after_fork) lists them. A call that equals one of them gets
    /// its result, and does not run. Calls that were open at the cut do not run in the fork.
    ///
    /// The fork has idempotency keys of its own, and the metadata of its origin. Its
    /// [`cost`](Self::cost) and [`usage`](Self::usage) are its own, but
    /// [`max_cost`](crate::AgentBuilder::max_cost) counts the origin's too.
    ///
    /// ```
    /// # use fellow::{Agent, Conversation, testing::ScriptedClient};
    /// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
    /// # let agent = Agent::builder(ScriptedClient::new().text("Hi.").text("Paris.").text("Rome.")).build()?;
    /// let chat = Conversation::new();
    /// agent.run("Hello.").conversation(&chat).await?;
    /// agent.run("The capital of France?").conversation(&chat).await?;
    ///
    /// let edited = chat.fork(1)?;
    /// agent.run("The capital of Italy?").conversation(&edited).await?;
    /// assert_eq!(edited.history().len(), 4);
    /// # Ok(()) }
    /// ```
    pub fn fork(&self, prompts: usize) -> Result<Self, Error> {
        let journal = self.journal();
        let mut starts: Vec<_> = users_messages(&journal).into_iter().enumerate().collect();
        starts.retain(|(_, message)| message.is_a_prompt);
        if prompts > starts.len() {
            return Err(Error::setup(format!(
                "cannot fork after {prompts} prompts: the conversation has {}",
                starts.len()
            )));
        }
        let length = journal.entries.len();
        let (first_left_out, cut) = match starts.get(prompts) {
            // What the agent did until it read a steering message still follows from the prompt before.
            Some((index, start)) if start.has_steered => {
                let checkpoint = journal.facts.root.checkpoints.get(*index);
                let read_at = checkpoint.and_then(|checkpoint| checkpoint.position);
                (
                    start.position,
                    read_at.map_or(length, |read_at| read_at + 1),
                )
            }
            Some((_, start)) => (start.position, start.position),
            None => (length, length),
        };

        let records = journal.records().take(cut).enumerate();
        let kept = records.filter(|(position, record)| {
            *position < first_left_out || UsersMessage::of(record, *position).is_none()
        });
        let mut fork = Journal::of(kept.map(|(_, record)| record.clone()));
        end_open_calls(&mut fork, LEFT_BEHIND, |_| true)?;
        let effects = effects_after(&journal, cut, |_| true);
        let uid = new_uid();
        let left_out_cost =
            journal.facts.root.spending.known_cost - fork.facts.root.spending.known_cost;
        let left_out_cost = Some(left_out_cost);
        fork.add(
            None,
            Entry::Branched {
                uid,
                effects,
                left_out_cost,
            },
        )?;
        Ok(Self::in_memory(fork))
    }
}

/// A prompt of the user's, or a message with which the user steered a run.
pub(super) struct UsersMessage {
    position: usize,
    has_steered: bool,
    /// Whether a fork and a rewind count it.
    pub(super) is_a_prompt: bool,
}

impl UsersMessage {
    fn of(record: &Record, position: usize) -> Option<Self> {
        let (message, has_steered, is_a_prompt) = match &record.entry {
            Entry::Prompt { message, .. } => (message, false, true),
            Entry::Steering { message, key } => (message, true, key.is_some()),
            _ => return None,
        };
        if record.agent.is_some() || !is_users(message) {
            return None;
        }
        Some(Self {
            position,
            has_steered,
            is_a_prompt,
        })
    }
}

/// Those that no rewind has left behind, in the order of the root agent's checkpoints.
pub(super) fn users_messages(journal: &Journal) -> Vec<UsersMessage> {
    let mut messages = Vec::new();
    for (position, record) in journal.records().enumerate() {
        if let Entry::Rewound(rewind) = &record.entry {
            messages.truncate(rewind.kept);
        }
        messages.extend(UsersMessage::of(record, position));
    }
    messages
}

/// Ends the outermost calls that `is_chosen` picks, with all beneath them. A call that stayed open
/// in a fork would run in both conversations.
pub(super) fn end_open_calls(
    journal: &mut Journal,
    why: &str,
    is_chosen: impl Fn(&CallState) -> bool,
) -> Result<(), Error> {
    for entry in journal.facts.end_calls_left_aside() {
        journal.add(None, entry)?;
    }
    let facts = &journal.facts;
    let outermost = facts
        .calls
        .background()
        .chain(facts.unfinished(&facts.root))
        .filter(|call| is_chosen(call));
    let open = outermost.flat_map(|call| facts.calls.to_withdraw(call));
    for index in open.map(|call| call.node.index).collect::<Vec<_>>() {
        let Some(call) = journal.facts.calls.open(index) else {
            continue;
        };
        let entry = if call.start.is_none() && call.node.parent.is_none() {
            let output = CommandOutput::error(format!("not run here: {why}"));
            Entry::finished(&call.node.id, output)
        } else {
            excused(call, why, &journal.facts.account, MAX_RESULT)
        };
        journal.add(None, entry)?;
    }
    Ok(())
}

/// The effects that had no result before the cut, of the calls that `is_chosen` picks.
pub(super) fn effects_after(
    journal: &Journal,
    cut: usize,
    is_chosen: impl Fn(&CallNode) -> bool,
) -> Vec<LeftOutEffect> {
    let mut effects: IndexMap<&str, LeftOutEffect> = IndexMap::new();
    for (position, (record, subject)) in journal.entries.iter().enumerate() {
        match (&record.entry, &subject.call) {
            // The effects of a resumable command are those of its calls.
            (Entry::CallStarted { id, start }, Some(node))
                if start.promise != Some(Promise::Resumable) && is_chosen(node) =>
            {
                let effect = Effect {
                    node: node.clone(),
                    start: start.clone(),
                };
                effects.entry(id).or_insert(LeftOutEffect {
                    effect: effect.to_public(),
                    outcome: Some(LeftOutOutcome::Lost),
                    agents: node.agents(),
                    private: start.private,
                    repeatable: start.repeatable,
                    promise: start.promise.zip(record.time),
                });
            }
            (Entry::CallNotStarted { id } | Entry::OutcomeSupplied { id, message: None }, _) => {
                effects.shift_remove(id.as_str());
            }
            (Entry::CallFinished { .. }, Some(node)) if position < cut => {
                effects.shift_remove(node.id.as_str());
            }
            (
                Entry::CallFinished {
                    message,
                    failure,
                    remarks,
                    ..
                },
                Some(node),
            ) => {
                if let Some(left_out) = effects.get_mut(node.id.as_str()) {
                    let took_effect = remarks.as_ref().and_then(|remarks| remarks.took_effect);
                    left_out.effect.result = Some(message.text().into_owned());
                    left_out.outcome = Some(LeftOutOutcome::Harmless);
                    if took_effect.unwrap_or(failure.is_none()) {
                        left_out.outcome = Some(LeftOutOutcome::Happened);
                    }
                }
            }
            (Entry::Branched { effects: older, .. }, _) if position >= cut => {
                effects.extend(older.iter().map(|older| (&*older.effect.id, older.clone())));
            }
            _ => {}
        }
    }
    let effects = effects.into_values();
    effects
        .filter_map(|effect| as_it_stands(effect, &journal.facts))
        .collect()
}

/// The effect with what the origin's account knows of it. `None` if it did not happen.
fn as_it_stands(mut left_out: LeftOutEffect, origin: &Facts) -> Option<LeftOutEffect> {
    let index = origin.calls.index_of(&left_out.effect.id)?;
    let Some(doubt) = origin.account.get(index) else {
        let open = origin.calls.open(index);
        if open.is_some_and(|call| !call.children.is_empty()) {
            left_out.promise = None;
        }
        return Some(left_out);
    };
    // The fork does not have the recorded calls over which a continuation would go.
    if doubt.continuable_since.is_none() || origin.account.has_any_beneath(doubt) {
        left_out.promise = None;
    }
    let mut outcome = match &doubt.kind {
        DoubtKind::Void => return None,
        DoubtKind::Lost => {
            left_out.effect.result = None;
            LeftOutOutcome::Lost
        }
        DoubtKind::Partial => LeftOutOutcome::Partial,
        DoubtKind::Untold(found) => {
            // The host's words have not passed the hooks, so they cannot be quoted.
            let text = if found.is_raw {
                SETTLED.into()
            } else {
                found.message.text()
            };
            left_out.effect.result = Some(text.into_owned());
            LeftOutOutcome::Happened
        }
    };
    if outcome != LeftOutOutcome::Happened && doubt.has_successor() {
        outcome = LeftOutOutcome::Harmless;
    }
    left_out.outcome = Some(outcome);
    Some(left_out)
}
