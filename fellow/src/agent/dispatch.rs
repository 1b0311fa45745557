//! Finds the call that a call to the dispatching command stands for.

use std::sync::Arc;

use crate::{
    command::{Purpose, Registry},
    journal::CallNode,
    message::arguments::{Tree, parse_arguments},
};

/// The call as it takes the path. One that names no call stays as it is, and fails as invalid.
pub(super) fn resolve(node: &Arc<CallNode>, commands: &Registry) -> Arc<CallNode> {
    let call = node.call();
    let purpose_of = |name: &str| commands.get(name).map(|command| command.purpose());
    if !node.is_in_a_reply() || purpose_of(call.intended_name()) != Some(Purpose::Dispatcher) {
        return node.clone();
    }
    match named_call(call.raw_arguments()) {
        Some((name, arguments)) if purpose_of(&name) != Some(Purpose::Answer) => {
            Arc::new(node.standing_for(&name, &arguments.to_string()))
        }
        _ => node.clone(),
    }
}

fn named_call(written: &str) -> Option<(String, Tree)> {
    let Tree::Object(mut fields) = parse_arguments(written).ok()?.tree else {
        return None;
    };
    let Tree::String(name) = fields.shift_remove("name")? else {
        return None;
    };
    let arguments = fields.shift_remove("arguments");
    // Whatever else was sent would be lost.
    if !fields.is_empty() {
        return None;
    }
    Some((name, arguments.unwrap_or_else(Tree::empty_object)))
}
