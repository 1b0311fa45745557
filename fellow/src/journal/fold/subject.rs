//! What an entry is about.

use std::sync::Arc;

use crate::{
    journal::{decision::DecisionRecord, node::CallNode, pending::PendingCall},
    message::Message,
};

/// Why an entry cannot follow those before it.
pub(in crate::journal) type Misplaced = &'static str;

/// What an entry's events need that the entry does not say itself.
#[derive(Clone, Default)]
pub(crate) struct Subject {
    /// The call that it is about, or the call of the sub-agent whose entry it is.
    pub(crate) call: Option<Arc<CallNode>>,
    /// Whether it is the first entry about that call, or in that sub-agent's thread.
    pub(crate) is_first: bool,
    pub(crate) detail: Option<Box<Detail>>,
}

#[derive(Clone)]
pub(crate) enum Detail {
    Pending(PendingCall),
    Decided(DecisionRecord),
    Ended {
        last_reply: Option<Message>,
        pending: Vec<PendingCall>,
    },
}
