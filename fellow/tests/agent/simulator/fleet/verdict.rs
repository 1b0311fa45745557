//! Holds a finished conversation against what its hosts were told.

use std::{collections::BTreeSet, fmt::Write, ops::Range};

use fellow::Conversation;
use serde_json::Value;

use super::{
    plan::CHATS,
    service::{World, place_in, prompt},
};
use crate::{service::store::SharedStore, simulator::trace::without_times};

#[derive(Default)]
pub(super) struct Told {
    jobs: Vec<usize>,
    pub(super) signals: Vec<u64>,
    /// Whether a stop or a cancellation has come after the last message.
    pub(super) may_be_halted: bool,
    /// The entries that were stored between the return of a cancellation and the next message.
    cancelled: Vec<Range<usize>>,
}

impl Told {
    pub(super) fn note_message(&mut self, job: usize, entries: usize) {
        self.jobs.push(job);
        self.may_be_halted = false;
        for range in &mut self.cancelled {
            range.end = range.end.min(entries);
        }
    }

    pub(super) fn note_cancellation(&mut self, entries: usize) {
        self.may_be_halted = true;
        self.cancelled.push(entries..usize::MAX);
    }
}

pub(super) fn judge(chat: &Conversation, store: &SharedStore, told: &Told, world: &World) {
    let id = chat.id().unwrap();
    let entries = store.entries(id);
    let history = chat.history();
    let asked = history.iter().map(|message| message.text());
    let asked: Vec<_> = asked.filter(|text| text.starts_with("Do job")).collect();
    let sent: Vec<_> = told.jobs.iter().map(|job| prompt(*job)).collect();
    world.check(asked == sent, || {
        format!("messages: {sent:?} came as {asked:?}")
    });

    let is_clear = store.inbox_length(id) == 0 && chat.pending().is_empty();
    world.check(is_clear, || format!("stranded: {:?}", chat.pending()));
    for range in &told.cancelled {
        let mut after = entries.iter().take(range.end).skip(range.start);
        let start = after.find(|entry| entry["type"] == "call_started");
        world.check(start.is_none(), || {
            format!("started after a cancellation: {start:?}")
        });
    }
    judge_signals(&entries, told, world);
    judge_deadlines(&entries, world);
}

fn of_type<'a>(entries: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    entries.iter().filter(move |entry| entry["type"] == kind)
}

fn judge_signals(entries: &[Value], told: &Told, world: &World) {
    let kept = of_type(entries, "signal").count();
    let taken = entries
        .iter()
        .filter(|entry| entry["remarks"]["takes_signal"].is_string())
        .count();
    let sent = told.signals.len();
    world.check(kept == sent && taken == sent, || {
        format!("signals: {sent} sent, {kept} kept, {taken} taken")
    });

    let mut places = BTreeSet::new();
    let mut values = BTreeSet::new();
    for made in of_type(entries, "call_made").filter(|entry| entry["call"]["name"] == "note") {
        let arguments: Value =
            serde_json::from_str(made["call"]["arguments"].as_str().unwrap()).unwrap();
        world.check(places.insert(place_in(&arguments)), || {
            format!("a wait has two winners: {arguments}")
        });
        if let Some(value) = arguments["value"].as_u64() {
            let is_new = told.signals.contains(&value) && values.insert(value);
            world.check(is_new, || format!("a signal is taken twice: {arguments}"));
        }
    }
}

fn judge_deadlines(entries: &[Value], world: &World) {
    for asked in of_type(entries, "approval_asked") {
        let Some(seconds) = asked["expires_in"]["secs"].as_u64() else {
            continue;
        };
        let deadline = asked["time"].as_u64().unwrap() + seconds * 1_000_000;
        let mut starts =
            of_type(entries, "call_started").filter(|start| start["id"] == asked["id"]);
        let late = starts.find(|start| start["time"].as_u64().unwrap() > deadline);
        world.check(late.is_none(), || {
            format!("started after its approval expired: {late:?}")
        });
    }
}

/// The entries of all conversations, without what differs from one play of a seed to the next.
pub(super) fn journals(store: &SharedStore) -> String {
    let mut text = String::new();
    for chat in 0..CHATS {
        let entries = store.entries(&chat.to_string());
        let start = entries
            .first()
            .and_then(|entry| entry["time"].as_u64())
            .unwrap_or(0);
        for mut entry in entries {
            let millisecond = entry["time"].as_u64().unwrap().saturating_sub(start) / 1000;
            entry.get_mut("uid").map(Value::take);
            let _ = writeln!(text, "{chat}\t{millisecond}\t{}", without_times(entry));
        }
    }
    text
}
