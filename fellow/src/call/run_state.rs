//! What all the agents and calls of one run share, and through which its host reaches it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, atomic::AtomicU64},
};

use super::clock::Clock;
use crate::{
    conversation::{Conversation, Reception},
    error::Error,
    event::Feed,
    journal::{CallNode, Effect, Writer},
    message::Message,
    sync::lock,
};

pub(crate) struct RunState {
    pub(crate) conversation: Conversation,
    pub(crate) writer: Arc<Writer>,
    /// `None` if nobody can read the run's events, which then are not made.
    pub(crate) feed: Option<Arc<Feed>>,
    pub(crate) reception: Arc<Reception>,
    pub(crate) clock: Clock,
    /// The host's results for pending calls, which only memory has.
    pub(crate) answers: HashMap<String, Message>,
    /// A person is asked one thing at a time. Outside a run, calls know nothing of each other.
    pub(super) approvers_turn: Option<tokio::sync::Mutex<()>>,
    /// Numbers the calls that are made from outside any call.
    pub(super) direct_calls: Arc<AtomicU64>,
    live: Mutex<Traffic>,
}

#[derive(Default)]
struct Traffic {
    /// The calls with side effects whose handlers are running.
    under_way: Vec<Arc<CallNode>>,
    /// The earlier effects whose results some call is taking. Only one call can.
    claimed: Vec<Arc<Effect>>,
    /// Why the run must fail, as when an approved call in the foreground cannot be served.
    failure: Option<Error>,
}

impl RunState {
    pub(crate) fn new(
        conversation: &Conversation,
        feed: Option<Arc<Feed>>,
        answers: HashMap<String, Message>,
    ) -> Self {
        // A conversation has many runs, and a number must not come up in two of them.
        let first_direct_call = fastrand::u64(..1 << 62);
        Self {
            feed,
            answers,
            approvers_turn: Some(tokio::sync::Mutex::new(())),
            ..Self::outside_a_run(conversation, Arc::new(first_direct_call.into()))
        }
    }

    /// The state for calls that the host makes without an agent.
    pub(super) fn outside_a_run(conversation: &Conversation, direct_calls: Arc<AtomicU64>) -> Self {
        let writer = conversation.writer();
        Self {
            conversation: conversation.clone(),
            reception: Reception::new(writer.clone()),
            writer,
            feed: None,
            clock: Clock::new(),
            answers: HashMap::new(),
            approvers_turn: None,
            direct_calls,
            live: Mutex::default(),
        }
    }

    /// The uid of the conversation.
    pub(super) fn uid(&self) -> Arc<str> {
        self.conversation.read(|facts| facts.uid.clone())
    }

    /// Whether these are the calls of a run, and not a host's own.
    pub(crate) fn is_a_run(&self) -> bool {
        self.approvers_turn.is_some()
    }

    /// Says whether the claim is the first.
    pub(super) fn claim(&self, effect: &Arc<Effect>) -> bool {
        let claimed = &mut lock(&self.live).claimed;
        let is_first = !claimed.iter().any(|other| Arc::ptr_eq(other, effect));
        if is_first {
            claimed.push(effect.clone());
        }
        is_first
    }

    pub(super) fn release(&self, effect: &Arc<Effect>) {
        lock(&self.live)
            .claimed
            .retain(|other| !Arc::ptr_eq(other, effect));
    }

    /// Makes the run fail, since it cannot serve this approved call or one beneath it.
    pub(crate) fn block(&self, call: &CallNode, reason: &str) {
        let id = &call.id;
        self.fail_with(Error::setup(format!(
            "the call {id:?} has an approval, but cannot be carried out: {reason}. It stays open: \
             resume with an agent that can serve it, as through `was`, or `withdraw` the approval"
        )));
    }

    /// Makes the run fail at the root agent's next step, and leaves its calls as they are.
    pub(crate) fn fail_with(&self, error: Error) {
        let failure = &mut lock(&self.live).failure;
        // A worker must not try again on account of the first, and lose a graver one.
        if failure.as_ref().is_none_or(Error::is_retryable) {
            *failure = Some(error);
        }
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        lock(&self.live).failure.as_ref().map(Error::duplicate)
    }

    pub(crate) fn take_failure(&self) -> Result<(), Error> {
        lock(&self.live).failure.take().map_or(Ok(()), Err)
    }

    pub(super) fn set_under_way(&self, call: &Arc<CallNode>, is_under_way: bool) {
        let under_way = &mut lock(&self.live).under_way;
        under_way.retain(|other| !Arc::ptr_eq(other, call));
        if is_under_way {
            under_way.push(call.clone());
        }
    }

    pub(super) fn is_under_way(&self, call: &Arc<CallNode>) -> bool {
        let under_way = &lock(&self.live).under_way;
        under_way.iter().any(|other| Arc::ptr_eq(other, call))
    }
}
