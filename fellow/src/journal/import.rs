//! Turns messages that a host kept into a valid journal.

use std::collections::{HashMap, VecDeque};

use super::{
    call_state::INTERRUPTED,
    entry::{Entry, Start},
    log::Journal,
    record::failure_in_text,
};
use crate::{
    client::Reply,
    message::{Message, Role},
    output::{CommandOutput, Failure},
};

#[derive(Default)]
struct Import {
    journal: Journal,
    /// For each id as the host had it, the ids under which its unanswered calls were admitted.
    open: HashMap<String, VecDeque<String>>,
}

pub(crate) fn import(messages: impl IntoIterator<Item = Message>) -> Journal {
    let mut import = Import {
        journal: Journal::new(),
        ..Import::default()
    };
    for message in messages {
        match message.role() {
            Role::Tool => import.result(&message),
            Role::Assistant if !message.calls().is_empty() => import.calls(message),
            _ => import.other(message),
        }
    }
    import.interrupt();
    import.journal
}

impl Import {
    fn result(&mut self, result: &Message) {
        let waiting = result.call_id().and_then(|id| self.open.get_mut(id));
        // A result without a call cannot be sent to a provider.
        let Some(id) = waiting.and_then(VecDeque::pop_front) else {
            return;
        };
        let mut failure = failure_in_text(&result.text());
        if result.is_error() {
            failure.get_or_insert(Failure::Error);
        }
        self.finish(id, CommandOutput::from_message(result, failure));
    }

    fn calls(&mut self, reply: Message) {
        self.interrupt();
        let admitted = self.journal.facts.admit(None, reply.clone());
        for (had, has) in reply.calls().iter().zip(admitted.calls()) {
            let waiting = self.open.entry(had.id().to_owned()).or_default();
            waiting.push_back(has.id().to_owned());
        }
        self.add(Entry::Reply(Reply::new(admitted)));
    }

    fn other(&mut self, message: Message) {
        self.interrupt();
        if message.role() == Role::Assistant {
            self.add(Entry::Reply(Reply::new(message)));
            return;
        }
        self.add(Entry::Prompt {
            message: message.with_calls(Vec::new()),
            key: None,
            run: None,
        });
    }

    /// Nothing says whether a call without a result has run, so it must not run now.
    fn interrupt(&mut self) {
        for id in std::mem::take(&mut self.open).into_values().flatten() {
            self.finish(id, CommandOutput::failed(Failure::Unknown, INTERRUPTED));
        }
    }

    fn finish(&mut self, id: String, output: CommandOutput) {
        if output.is_outcome_unknown() {
            let start = Start::default();
            self.add(Entry::CallStarted {
                id: id.clone(),
                start,
            });
        }
        self.add(Entry::finished(&id, output));
    }

    fn add(&mut self, entry: Entry) {
        let added = self.journal.add(None, entry);
        debug_assert!(added.is_ok(), "an import makes only entries that fit");
    }
}
