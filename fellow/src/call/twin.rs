//! Keeps a call from repeating one that waits in the background.

use super::{context::Context, likeness::are_equal};
use crate::{
    command::policy::Invocation,
    journal::{CallState, PendingCall},
    output::CommandOutput,
};

/// The other call may be at any depth.
pub(super) fn refuse_twin(call: &Invocation, context: &Context) -> Result<(), CommandOutput> {
    let command = call.command();
    let alike = context.recorded(|own, facts| {
        // Of two equal calls that both wait there, neither must refuse the other.
        if own.stage.shown().is_some() && facts.calls.is_in_the_background(&own.node) {
            return Vec::new();
        }
        let own_tree = own.node.outermost().index;
        let trees = facts
            .calls
            .background()
            .filter(|other| other.node.index != own_tree);
        let others = trees.flat_map(|tree| facts.calls.to_withdraw(tree));
        let alike = others.filter(|other| {
            let has_its_name = command
                .names()
                .any(|name| name == other.node.call().intended_name());
            has_its_name && !other.is_denied()
        });
        alike.map(Twin::of).collect()
    });
    let mut alike = alike.iter().flatten();
    if !alike.any(|other| other.equals(call)) {
        return Ok(());
    }
    Err(CommandOutput::error(
        "not run: the same call already waits in the background, as for a person's approval. You \
         will be told its result.",
    ))
}

/// The arguments of a call that waits in the background.
enum Twin {
    Shown(PendingCall),
    Written(String),
}

impl Twin {
    fn of(call: &CallState) -> Self {
        match call.stage.shown() {
            Some(shown) => Self::Shown(shown.clone()),
            None => Self::Written(call.node.call().raw_arguments().to_owned()),
        }
    }

    fn equals(&self, call: &Invocation) -> bool {
        match self {
            Self::Shown(shown) => are_equal(shown.arguments(), call.arguments()),
            Self::Written(json) => call.command().reader().read(json).is_ok_and(|accepted| {
                let earlier = Invocation::accepted(call.command(), accepted);
                are_equal(earlier.arguments(), call.arguments())
            }),
        }
    }
}
