//! What the journal has of a script: its start, its calls, and their results in order.
//!
//! A script gets its results from here alone, in its first pass as in a later one. So each pass sees
//! the same results in the same order and at the same times, and makes the same calls.

use std::{sync::Arc, time::SystemTime};

use super::engine::Settled;
use crate::{
    Context,
    command::Registry,
    journal::{CallNode, CallState, Facts, Time},
    output::Shape,
};

pub(super) struct Record<'a>(pub(super) &'a Context);

/// A call that an earlier pass has made.
pub(super) struct RecordedCall {
    pub(super) node: Arc<CallNode>,
    pub(super) has_result: bool,
}

impl Record<'_> {
    fn read<T: Default>(&self, read: impl FnOnce(&CallState, &Facts) -> T) -> T {
        self.0.writer().read(|facts| {
            let script = self.0.node().and_then(|node| facts.calls.open(node.index));
            script.map(|script| read(script, facts)).unwrap_or_default()
        })
    }

    pub(super) fn started_at(&self) -> f64 {
        self.read(|script, _| milliseconds(script.started_at))
    }

    pub(super) fn calls(&self) -> Vec<RecordedCall> {
        self.read(|script, facts| {
            let calls = facts.calls.children(script).map(|call| RecordedCall {
                node: call.node.clone(),
                has_result: call.result().is_some(),
            });
            calls.collect()
        })
    }

    /// The results after the first `skipped`.
    pub(super) fn results(&self, skipped: usize) -> Vec<Settled> {
        let commands = &self.0.rules().registry;
        self.read(|script, facts| {
            let finished = script.finished_children.iter().skip(skipped);
            let results = finished.filter_map(|&(index, time)| {
                let call = facts.calls.get(index)?;
                let output = call.result()?.value.to_output();
                Some(Settled {
                    number: script.children.binary_search(&index).ok()?,
                    is_json: is_json(output.text(), &call.node, commands),
                    output,
                    time: milliseconds(time),
                })
            });
            results.collect()
        })
    }

    /// How many of its calls have taken the result of an earlier one.
    pub(super) fn earlier_results(&self) -> usize {
        self.read(|script, facts| {
            let calls = facts.calls.children(script);
            calls.filter(|call| call.has_earlier_result).count()
        })
    }
}

fn is_json(text: &str, call: &CallNode, commands: &Registry) -> bool {
    let command = commands.serving(call.call().intended_name());
    match command.map(|command| &command.0.shape) {
        Some(Shape::Text) => false,
        Some(Shape::Number | Shape::Boolean | Shape::Json | Shape::Described(_)) => true,
        Some(Shape::Unknown) | None => text.trim_start().starts_with(['{', '[']),
    }
}

fn milliseconds(time: Option<Time>) -> f64 {
    let time = time.map(SystemTime::from);
    let since = time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    since.unwrap_or_default().as_millis() as f64
}
