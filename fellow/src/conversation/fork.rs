//! Takes a conversation back to an earlier prompt, in a new one.

use super::{
    handle::Conversation,
    left_out::{calls_with_a_spent_signal, effects_after},
};
use crate::{
    error::Error,
    journal::{CallState, Entry, Journal, Record, is_users, new_uid, report::excused},
    output::CommandOutput,
};

const LEFT_BEHIND: &str = "the conversation was forked before it had a result";
/// No agent is at hand to say how long a result may be.
const MAX_RESULT: usize = 32 << 10;

impl Conversation {
    /// A new conversation in memory, with the first `prompts` prompts of the user and all that
    /// followed from them. Run the next prompt in it again to regenerate an answer, or another one
    /// to edit it. A message that steered a run counts as a prompt only if it has a
    /// [key](Self::push_once), as those of a chat page have.
    ///
    /// A fork cannot undo a side effect. The model is told of those that ran after the cut, and
    /// [`effects_after_fork`](Self::effects_after_fork) lists them. A call that equals one of them gets
    /// its result as the model read it, and does not run. Calls that were open at the cut do not run in the fork.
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
        let unrepeatable = calls_with_a_spent_signal(&journal);
        let effects = effects_after(&journal, cut, &unrepeatable, |_| true);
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
