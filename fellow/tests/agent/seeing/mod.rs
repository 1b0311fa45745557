//! Timelines, rehearsals, budgets and metrics.

mod budgets;
mod metrics;
mod recorded;
mod rehearsals;
mod timelines;

use fellow::{
    Conversation,
    timeline::{Item, Timeline},
};
use serde_json::{Value, json};

/// Each item as JSON, before its children, with its `depth`.
fn flattened(timeline: &Timeline) -> Vec<Value> {
    fn add(items: &[Item], depth: usize, to: &mut Vec<Value>) {
        for item in items {
            let mut value = json!(item);
            value["depth"] = depth.into();
            to.push(value);
            add(item.children(), depth + 1, to);
        }
    }
    let mut items = Vec::new();
    add(timeline.items(), 0, &mut items);
    items
}

fn items_of(chat: &Conversation, kind: &str) -> Vec<Value> {
    let mut items = flattened(&chat.timeline());
    items.retain(|item| item["type"] == kind);
    items
}
