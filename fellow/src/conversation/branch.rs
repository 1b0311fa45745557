//! Copies and forks.

use indexmap::IndexMap;

use super::{handle::Conversation, session::Session};
use crate::{
    error::Error,
    journal::{Entry, Journal, Label, Promise, Record, SideEffect, Unsettled, new_uid},
    message::Role,
    output::CommandOutput,
    store::{Lease, Store},
};

const LEFT_BEHIND: &str = "the conversation was forked before it had a result";
const SETTLED: &str = "(it was cut short, and the host found that it took effect)";

impl Conversation {
    /// Copies the whole conversation, pending calls included, to `id` in `store`, and opens the
    /// copy. The id must be unused, or hold the start of this conversation from a failed attempt.
    ///
    /// Calls that are made in the copy have idempotency keys of their own. Earlier ones keep
    /// theirs, so decide a pending call in only one of the two.
    pub async fn copy_to(&self, store: impl Store, id: impl Into<String>) -> Result<Self, Error> {
        let id = id.into();
        let session = Session::open(self, self.writer()).await?;
        let copied = self.copy(&store, &id).await;
        session.close(copied).await?;
        Self::open(store, id).await
    }

    async fn copy(&self, store: &impl Store, id: &str) -> Result<(), Error> {
        // What a store holds is copied as it is, whichever format it has.
        let mut lines = match self.stored_as() {
            Some((source, id)) => source.read(id, 0).await?,
            None => Vec::new(),
        };
        let mut copy = Journal::of(self.journal().records().cloned());
        let shared = copy.entries.len();
        let effects = Vec::new();
        let uid = new_uid();
        copy.add(None, Entry::Branched { uid, effects })?;
        for record in copy.records().skip(lines.len()) {
            lines.push(record.to_line()?);
        }

        let lease = store.acquire(id).await?;
        let written = write_copy(store, id, &*lease, lines, shared).await;
        lease.release().await;
        written
    }

    /// A new conversation in memory, with the first `prompts` prompts of the user and all that
    /// followed from them. Run the next prompt in it again to regenerate an answer, or another one
    /// to edit it. Steering messages do not count as prompts.
    ///
    /// A fork cannot undo a side effect. The model is told of those that ran after the cut, and
    /// [`effects_after_fork`](Self::effects_after_fork) lists them. Calls that were open at the cut
    /// do not run in the fork.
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
        fork.add(None, Entry::Branched { uid, effects })?;
        Ok(Self::in_memory(fork))
    }
}

/// Makes the store hold `lines`, of which the first `shared` are the original's.
async fn write_copy(
    store: &impl Store,
    id: &str,
    lease: &dyn Lease,
    lines: Vec<String>,
    shared: usize,
) -> Result<(), Error> {
    let there = store.read(id, 0).await?;
    let compared = there.len().min(shared);
    let is_an_attempt = there.len() <= lines.len()
        && there[..compared] == lines[..compared]
        && there[compared..].iter().all(|line| marks_a_copy(line));
    if !is_an_attempt {
        return Err(Error::setup(format!(
            "another conversation is stored as {id:?}"
        )));
    }
    let missing = lines[there.len()..].to_vec();
    if !missing.is_empty() {
        let label = Label::of(&Journal::load(id, lines)?.facts);
        let position = there.len() as u64;
        lease.append_labelled(position, missing, &label).await?;
    }
    lease.sync().await
}

fn marks_a_copy(line: &str) -> bool {
    let entry = Record::from_line(line).map(|record| record.entry);
    matches!(entry, Ok(Entry::Format { .. } | Entry::Branched { .. }))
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
    let facts = &fork.facts;
    let mut entries = Vec::new();
    for state in facts
        .calls
        .background()
        .chain(facts.unfinished(&facts.root))
    {
        entries.extend(facts.calls.withdraw_below(state, LEFT_BEHIND));
        let output = match state.start {
            Some(_) => state.excuse(LEFT_BEHIND),
            None => CommandOutput::error(format!("not run here: {LEFT_BEHIND}")),
        };
        entries.push(Entry::finished(&state.node.id, output));
    }
    entries
        .into_iter()
        .try_for_each(|entry| fork.add(None, entry))
}

/// The calls with side effects that have started, and had no result before the cut.
fn effects_after(journal: &Journal, cut: usize) -> Vec<SideEffect> {
    let mut effects: IndexMap<String, SideEffect> = IndexMap::new();
    for (position, (record, subject)) in journal.entries.iter().enumerate() {
        match (&record.entry, &subject.call) {
            // The effects of a resumable command are those of its calls.
            (Entry::CallStarted { id, start }, Some(node))
                if start.promise != Some(Promise::Resumable) =>
            {
                let started = Unsettled {
                    node: node.clone(),
                    start: start.clone(),
                };
                effects.insert(id.clone(), started.to_effect());
            }
            (Entry::CallNotStarted { id } | Entry::OutcomeSupplied { id, message: None }, _) => {
                effects.shift_remove(id);
            }
            (Entry::CallFinished { .. }, Some(node)) if position < cut => {
                effects.shift_remove(&node.id);
            }
            (Entry::CallFinished { message, .. }, Some(node)) => {
                if let Some(effect) = effects.get_mut(&node.id)
                    && !journal.facts.calls.unsettled.contains_key(&node.id)
                {
                    effect.result = Some(message.text().into_owned());
                }
            }
            // The host's words have not passed the hooks, so they cannot be quoted.
            (Entry::OutcomeSupplied { id, .. }, _) => {
                if let Some(effect) = effects.get_mut(id) {
                    effect.result = Some(SETTLED.to_owned());
                }
            }
            (Entry::Branched { effects: older, .. }, _) if position >= cut => {
                effects.extend(older.iter().map(|older| (older.id.clone(), older.clone())));
            }
            _ => {}
        }
    }
    effects.into_values().collect()
}
