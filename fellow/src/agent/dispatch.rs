//! Finds the call that a call to the dispatching command stands for.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    command::{Purpose, Registry},
    conversation::CallNode,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Dispatch {
    name: String,
    arguments: Option<Box<RawValue>>,
}

/// The call as it takes the path. One that names no call stays as it is, and fails as invalid.
pub(super) fn resolve(node: &Arc<CallNode>, commands: &Registry) -> Arc<CallNode> {
    let call = node.call();
    let command = commands.get(call.intended_name());
    if !node.is_in_a_reply()
        || command.is_none_or(|command| command.purpose() != Purpose::Dispatcher)
    {
        return node.clone();
    }
    let Ok(Dispatch { name, arguments }) = serde_json::from_str(call.arguments()) else {
        return node.clone();
    };
    let is_fellows = commands
        .get(&name)
        .is_some_and(|named| named.purpose() == Purpose::Answer);
    if is_fellows {
        return node.clone();
    }
    let arguments = arguments.as_deref().map_or("{}", RawValue::get);
    Arc::new(node.standing_for(&name, arguments))
}
