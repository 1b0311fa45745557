//! A call, and its place in the tree of calls.

use std::sync::Arc;

use crate::message::{Call, Message};

pub(crate) struct CallNode {
    /// Unique in the conversation. A nested call's id extends its parent's.
    pub(crate) id: String,
    /// The call whose handler or sub-agent made this one.
    pub(crate) parent: Option<Arc<CallNode>>,
    pub(crate) caller: Caller,
    /// The conversation's uid when the call was made.
    uid: Arc<str>,
    source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// A model, as the call at this place in its reply.
    Model(usize),
    /// A handler or the host's own code, which reads the whole result.
    Code,
    /// The host, on behalf of a model that Fellow does not see.
    OutsideModel,
}

enum Source {
    /// The reply is shared, so that large arguments are not held twice.
    Reply(Message, usize),
    Own(Call),
}

impl CallNode {
    /// The call at `index` in the reply of the root agent, or of the sub-agent that serves `agent`.
    pub(super) fn of_reply(
        reply: &Message,
        index: usize,
        agent: Option<&Arc<Self>>,
        uid: &Arc<str>,
    ) -> Self {
        Self {
            id: full_id(agent.map(|agent| &*agent.id), reply.calls()[index].id()),
            parent: agent.cloned(),
            caller: Caller::Model(index),
            uid: uid.clone(),
            source: Source::Reply(reply.clone(), index),
        }
    }

    pub(crate) fn new(
        call: Call,
        caller: Caller,
        parent: Option<&Arc<Self>>,
        uid: &Arc<str>,
    ) -> Self {
        Self {
            id: call.id().to_owned(),
            parent: parent.cloned(),
            caller,
            uid: uid.clone(),
            source: Source::Own(call),
        }
    }

    /// Another call in this one's place.
    pub(crate) fn standing_for(&self, name: &str, arguments: &str) -> Self {
        let call = Call::new(&self.id, name, arguments);
        Self::new(call, self.caller, self.parent.as_ref(), &self.uid)
    }

    pub(crate) fn call(&self) -> &Call {
        match &self.source {
            Source::Reply(reply, index) => &reply.calls()[*index],
            Source::Own(call) => call,
        }
    }

    pub(crate) fn is_in_a_reply(&self) -> bool {
        matches!(self.source, Source::Reply(..))
    }

    pub(crate) fn idempotency_key(&self) -> String {
        format!("{}-{}", self.uid, self.id)
    }

    /// The calls above this one, from its parent up.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(self.parent.as_deref(), |node| node.parent.as_deref())
    }

    /// The names of the commands above this one, outermost first.
    pub(crate) fn within(&self) -> Vec<String> {
        let names = self.ancestors().map(|node| node.call().name().to_owned());
        let mut names: Vec<_> = names.collect();
        names.reverse();
        names
    }
}

/// The id in the conversation of a call that a model made under `id`.
pub(super) fn full_id(agent: Option<&str>, id: &str) -> String {
    match agent {
        Some(agent) => format!("{agent}/{id}"),
        None => id.to_owned(),
    }
}
