//! Where the calls of a run, and of all its sub-agents, are written down.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use foldhash::HashSet;
use tokio_util::sync::CancellationToken;

use crate::{
    conversation::{Conversation, Writer},
    event::Feed,
    message::Message,
    sync::lock,
};

pub(crate) struct Ledger {
    pub(crate) writer: Writer,
    /// False outside a run, where only notes and the plan are kept.
    pub(crate) keeps_calls: bool,
    /// `None` if nobody can read the run's events, which then are not made.
    pub(crate) feed: Option<Arc<Feed>>,
    /// Cancelled when the run is to end after the calls under way.
    pub(crate) stop: CancellationToken,
    /// The host's results for pending calls, which only memory has.
    pub(crate) answers: HashMap<String, Message>,
    /// A person is asked one thing at a time.
    pub(in crate::call) approvers_turn: tokio::sync::Mutex<()>,
    under_way: Mutex<HashSet<String>>,
}

impl Ledger {
    pub(crate) fn for_run(writer: Writer) -> Self {
        Self {
            writer,
            keeps_calls: true,
            feed: None,
            stop: CancellationToken::new(),
            answers: HashMap::new(),
            approvers_turn: tokio::sync::Mutex::new(()),
            under_way: Mutex::default(),
        }
    }

    pub(super) fn outside_a_run(conversation: &Conversation) -> Self {
        Self {
            keeps_calls: false,
            ..Self::for_run(Writer::new(conversation))
        }
    }

    /// Notes that this call's handler runs, until the guard is dropped.
    pub(in crate::call) fn note_under_way(self: &Arc<Self>, id: &str) -> UnderWay {
        lock(&self.under_way).insert(id.to_owned());
        UnderWay {
            ledger: self.clone(),
            id: id.to_owned(),
        }
    }

    pub(in crate::call) fn is_under_way(&self, id: &str) -> bool {
        lock(&self.under_way).contains(id)
    }
}

pub(in crate::call) struct UnderWay {
    ledger: Arc<Ledger>,
    id: String,
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        lock(&self.ledger.under_way).remove(&self.id);
    }
}
