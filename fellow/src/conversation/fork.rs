//! Takes a conversation back to an earlier prompt, in a new one.

use indexmap::IndexMap;

use super::handle::Conversation;
use crate::{
    error::Error,
    journal::{
        DoubtKind, Effect, Entry, Facts, Journal, LeftOutEffect, LeftOutOutcome, Promise, Record,
        new_uid, report::excused,
    },
    message::Role,
    output::CommandOutput,
};

const LEFT_BEHIND: &str = "the conversation was forked before it had a result";
/// No agent is at hand to say how long a result may be.
const MAX_RESULT: usize = 32 << 10;
const SETTLED: &str = "(it was cut short, and the host found that it took effect)";

impl Conversation {
    /// A new conversation in memory, with the first `prompts` prompts of the user and all that
    /// followed from them. Run the next prompt in it again to regenerate an answer, or another one
    /// to edit it. Steering messages do not count as prompts.
    ///
    /// A fork cannot undo a side effect. The model is told of those that ran after the cut, and
    /// [`effects_after_fork`](Self::effects_after_fork) lists them. A call that equals one of them gets
    /// its result, and does not run. Calls that were open at the cut do not run in the fork.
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
        let starts: Vec<usize> = (0..journal.entries.len())
            .filter(|&position| is_users_prompt(&journal.entries[position].0))
            .collect();
        if prompts > starts.len() {
            return Err(Error::setup(format!(
                "cannot fork after {prompts} prompts: the conversation has {}",
                starts.len()
            )));
        }
        let cut = starts
            .get(prompts)
            .copied()
            .unwrap_or(journal.entries.len());

        let mut fork = Journal::of(journal.records().take(cut).cloned());
        end_open_calls(&mut fork)?;
        let effects = effects_after(&journal, cut);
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

fn is_users_prompt(record: &Record) -> bool {
    match &record.entry {
        Entry::Prompt { message, .. } => {
            record.agent.is_none() && message.role() == Role::User && !message.is_from_fellow()
        }
        _ => false,
    }
}

/// A call that is open in both would run in both.
fn end_open_calls(fork: &mut Journal) -> Result<(), Error> {
    for entry in fork.facts.end_calls_left_aside() {
        fork.add(None, entry)?;
    }
    let facts = &fork.facts;
    let outermost = facts
        .calls
        .background()
        .chain(facts.unfinished(&facts.root));
    let open = outermost.flat_map(|call| facts.calls.to_withdraw(call));
    for index in open.map(|call| call.node.index).collect::<Vec<_>>() {
        let Some(call) = fork.facts.calls.open(index) else {
            continue;
        };
        let entry = if call.start.is_none() && call.node.parent.is_none() {
            let output = CommandOutput::error(format!("not run here: {LEFT_BEHIND}"));
            Entry::finished(&call.node.id, output)
        } else {
            excused(call, LEFT_BEHIND, &fork.facts.account, MAX_RESULT)
        };
        fork.add(None, entry)?;
    }
    Ok(())
}

/// The effects that had no result before the cut.
fn effects_after(journal: &Journal, cut: usize) -> Vec<LeftOutEffect> {
    let mut effects: IndexMap<&str, LeftOutEffect> = IndexMap::new();
    for (position, (record, subject)) in journal.entries.iter().enumerate() {
        match (&record.entry, &subject.call) {
            // The effects of a resumable command are those of its calls.
            (Entry::CallStarted { id, start }, Some(node))
                if start.promise != Some(Promise::Resumable) =>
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
