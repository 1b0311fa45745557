//! A call, and its place in the tree of calls.

use std::{borrow::Cow, sync::Arc};

use crate::{
    client::Reply,
    message::{Call, Message},
};

/// The names under which a handler's waits are recorded as calls. No command can have them.
pub(crate) const SLEEP: &str = "ctx.sleep";
pub(crate) const WAIT_FOR: &str = "ctx.wait_for";

/// A call's place among all the calls of its journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CallIndex(pub(super) usize);

pub(crate) struct CallNode {
    pub(crate) index: CallIndex,
    /// Unique in the conversation. A nested call's id extends its parent's.
    pub(crate) id: String,
    /// The call whose handler or sub-agent made this one.
    pub(crate) parent: Option<Arc<CallNode>>,
    pub(crate) caller: Caller,
    /// Whether the token limit fell between its name and its arguments.
    pub(crate) lost_arguments: bool,
    /// Whether it, or a call above it, was made aside. No event tells of such a call.
    pub(crate) is_aside: bool,
    /// The conversation's uid when the call was made.
    uid: Arc<str>,
    source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// A model, as the call at this place in its reply.
    Model(usize),
    /// A handler.
    Handler,
    /// The host's own code, as a policy or a hook. The call is beneath no other, and cannot wait.
    Aside,
}

enum Source {
    /// The reply is shared, so that large arguments are not held twice.
    Reply(Message, usize),
    Own(Call),
}

impl CallNode {
    /// The call at `place` in the reply of the root agent, or of the sub-agent that serves `agent`.
    pub(super) fn of_reply(
        index: CallIndex,
        reply: &Reply,
        place: usize,
        agent: Option<&Arc<Self>>,
        uid: &Arc<str>,
    ) -> Self {
        let message = reply.message();
        Self {
            index,
            id: full_id(agent.map(Arc::as_ref), message.calls()[place].id()).into_owned(),
            parent: agent.cloned(),
            caller: Caller::Model(place),
            lost_arguments: reply.lost_arguments_of(place),
            is_aside: agent.is_some_and(|agent| agent.is_aside),
            uid: uid.clone(),
            source: Source::Reply(message.clone(), place),
        }
    }

    /// A call that is in no reply.
    pub(super) fn of_code(
        index: CallIndex,
        call: Call,
        caller: Caller,
        parent: Option<Arc<Self>>,
        uid: &Arc<str>,
    ) -> Self {
        Self {
            index,
            id: call.id().to_owned(),
            is_aside: caller == Caller::Aside
                || parent.as_ref().is_some_and(|parent| parent.is_aside),
            parent,
            caller,
            lost_arguments: false,
            uid: uid.clone(),
            source: Source::Own(call),
        }
    }

    /// Another call in this one's place.
    pub(crate) fn standing_for(&self, name: &str, arguments: &str) -> Self {
        let call = Call::new(&self.id, name, arguments);
        Self {
            lost_arguments: self.lost_arguments,
            ..Self::of_code(
                self.index,
                call,
                self.caller,
                self.parent.clone(),
                &self.uid,
            )
        }
    }

    pub(crate) fn call(&self) -> &Call {
        match &self.source {
            Source::Reply(reply, index) => &reply.calls()[*index],
            Source::Own(call) => call,
        }
    }

    /// The name by which a host knows the call.
    pub(crate) fn name(&self) -> &str {
        if self.is_a_wait() {
            return self.call().intended_name();
        }
        self.call().name()
    }

    pub(crate) fn is_a_wait(&self) -> bool {
        self.caller == Caller::Handler && [SLEEP, WAIT_FOR].contains(&self.call().intended_name())
    }

    /// The id by which its model knows it, if a model has made it.
    pub(crate) fn id_in_reply(&self) -> Option<&str> {
        match (self.caller, &self.parent) {
            (Caller::Model(_), Some(agent)) => self.id.get(agent.id.len() + 1..),
            (Caller::Model(_), None) => Some(&self.id),
            _ => None,
        }
    }

    pub(crate) fn is_in_a_reply(&self) -> bool {
        matches!(self.source, Source::Reply(..))
    }

    /// The call that this one is beneath.
    pub(crate) fn above(&self) -> Option<&Arc<Self>> {
        self.parent
            .as_ref()
            .filter(|_| self.caller != Caller::Aside)
    }

    /// The handlers above this call with no model between, from its parent up.
    pub(crate) fn handlers_above(&self) -> impl Iterator<Item = &Self> {
        fn maker(node: &CallNode) -> Option<&CallNode> {
            node.parent
                .as_deref()
                .filter(|_| node.caller == Caller::Handler)
        }
        std::iter::successors(maker(self), |node| maker(node))
    }

    /// The names of the sub-agents above this call, outermost first. The last one made the call.
    pub(crate) fn agents(&self) -> Vec<String> {
        let chain = std::iter::once(self).chain(self.ancestors());
        let of_agents = chain.filter(|node| node.caller != Caller::Handler);
        let agents = of_agents.filter_map(|node| node.parent.as_deref());
        let mut names: Vec<_> = agents
            .map(|agent| agent.call().intended_name().to_owned())
            .collect();
        names.reverse();
        names
    }

    /// The call to the sub-agent whose model made this call, or made the handler's call above it.
    pub(crate) fn agent_above(&self) -> Option<CallIndex> {
        let outermost = self.handlers_above().last().unwrap_or(self);
        Some(outermost.parent.as_ref()?.index)
    }

    pub(crate) fn idempotency_key(&self) -> String {
        format!("{}-{}", self.uid, self.id)
    }

    /// The calls above this one, from its parent up.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(self.parent.as_deref(), |node| node.parent.as_deref())
    }

    /// The call at the top of this one's tree, which may be itself.
    pub(crate) fn outermost(&self) -> &Self {
        self.ancestors().last().unwrap_or(self)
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
pub(super) fn full_id<'a>(agent: Option<&CallNode>, id: &'a str) -> Cow<'a, str> {
    match agent {
        Some(agent) => format!("{}/{id}", agent.id).into(),
        None => id.into(),
    }
}
