//! A record of all that a scenario did, which is the same whenever it is played.
//!
//! A line has a kind, a lane and a text, with tabs between them. A lane is one call or one agent, so
//! two traces can be compared lane by lane, whatever the order of calls that run side by side.

use std::fmt::Write;

use fellow::Event;
use serde_json::{Value, json};

const UID_LENGTH: usize = 32;
/// In microseconds since 1970. No other number of a scenario is as large.
const EARLIEST_TIME: u64 = 1 << 50;

/// The default records nothing.
#[derive(Default)]
pub(super) struct Trace(Option<String>);

impl Trace {
    pub(super) fn recording() -> Self {
        Self(Some(String::new()))
    }

    fn is_recording(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn add(&mut self, kind: &str, lane: &str, text: impl FnOnce() -> String) {
        if let Some(lines) = &mut self.0 {
            writeln!(lines, "{kind}\t{lane}\t{}", text()).unwrap();
        }
    }

    pub(super) fn add_entry(&mut self, record: &str) {
        if !self.is_recording() {
            return;
        }
        let entry = without_times(serde_json::from_str(record).unwrap());
        let names = [
            &entry["id"],
            &entry["message"]["call_id"],
            &entry["call"],
            &entry["agent"],
        ];
        let lane = names.into_iter().find_map(Value::as_str);
        self.add("entry", lane.unwrap_or("root"), || entry.to_string());
    }

    pub(super) fn add_event(&mut self, kind: &str, event: &Event) {
        if !self.is_recording() {
            return;
        }
        let event = without_times(json!(event));
        let mut lane = "root";
        let mut level = &event;
        while !level.is_null() {
            let names = [
                &level["id"],
                &level["call"]["id"],
                &level["decision"]["call"]["id"],
            ];
            lane = names.into_iter().find_map(Value::as_str).unwrap_or(lane);
            level = &level["event"];
        }
        self.add(kind, lane, || event.to_string());
    }

    /// The lines, with a number in place of each conversation's random uid.
    pub(super) fn text(&self) -> String {
        let mut text = self.0.clone().unwrap_or_default();
        for number in 1.. {
            let mut words = text.split(|c: char| !c.is_ascii_hexdigit());
            let Some(uid) = words.find(|word| word.len() == UID_LENGTH) else {
                break;
            };
            text = text.replace(uid, &format!("uid{number}"));
        }
        text
    }
}

pub(super) fn without_times(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(name, _)| {
                !["time", "since", "until", "sent", "item"].contains(&name.as_str())
            });
            kept.map(|(name, value)| (name, without_times(value)))
                .collect()
        }
        Value::Array(items) => items.into_iter().map(without_times).collect(),
        Value::Number(number) if number.as_u64() > Some(EARLIEST_TIME) => Value::Null,
        value => value,
    }
}
