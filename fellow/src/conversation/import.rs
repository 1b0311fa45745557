//! Turns messages that a host kept into a valid journal.

use std::collections::{HashMap, VecDeque};

use super::{Entry, journal::Journal, turn::INTERRUPTED};
use crate::{
    client::Reply,
    message::{ERROR_PREFIX, Message, Role},
};

pub(super) fn import(messages: impl IntoIterator<Item = Message>) -> Journal {
    let mut journal = Journal::new();
    // For each id as the host had it, the ids under which its unanswered calls were admitted.
    let mut open: HashMap<String, VecDeque<String>> = HashMap::new();
    for message in messages {
        let answered = message.call_id().filter(|_| message.role() == Role::Tool);
        if let Some(id) = answered.and_then(|id| open.get_mut(id)?.pop_front()) {
            let message = message.with_call_id(id).with_calls(Vec::new());
            journal.add(Entry::CallFinished { message });
            continue;
        }
        // A result without a call cannot be sent to a provider.
        if message.role() == Role::Tool {
            continue;
        }
        interrupt(&mut journal, &mut open);
        if message.role() == Role::Assistant {
            let admitted = journal.facts.admit(message.clone());
            for (had, has) in message.calls().iter().zip(admitted.calls()) {
                open.entry(had.id().to_owned())
                    .or_default()
                    .push_back(has.id().to_owned());
            }
            journal.add(Entry::Reply(Reply::new(admitted)));
        } else {
            journal.add(Entry::Prompt {
                message: message.with_calls(Vec::new()),
                key: None,
            });
        }
    }
    interrupt(&mut journal, &mut open);
    journal
}

/// Nothing says whether a call without a result has run, so it must not run now.
fn interrupt(journal: &mut Journal, open: &mut HashMap<String, VecDeque<String>>) {
    for id in std::mem::take(open).into_values().flatten() {
        let message = Message::result(id, format!("{ERROR_PREFIX} {INTERRUPTED}"));
        journal.add(Entry::CallFinished { message });
    }
}
