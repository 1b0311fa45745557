//! What the calls beneath a script share while it runs.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tokio::sync::{OwnedMutexGuard, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{
    concurrency::unless_stopped,
    context::Context,
    nest::{Hold, Nest},
};
use crate::{
    command::State,
    journal::{CallIndex, Caller},
    sync::{lock, until},
};

/// One pass of a script. The calls beneath it find it among their states.
pub(crate) struct ScriptPass {
    /// The context of the script's handler.
    script: Context,
    /// One permit for each of its calls that may run at once.
    pub(super) slots: Arc<Semaphore>,
    /// Cancelled when those of its calls that wait for a slot are not to start.
    pub(crate) given_up: CancellationToken,
    /// Its calls that wait for its others, each with the number of such waits at or beneath it.
    stalled: Mutex<HashMap<CallIndex, usize>>,
    turns: Arc<tokio::sync::Mutex<()>>,
}

/// Only one call asks about untaken results at a time, since its approval may clear the others.
pub(super) type Turn = OwnedMutexGuard<()>;

/// Counts a call as stalled, for as long as it lives.
pub(super) struct Stalled<'a>(&'a ScriptPass, CallIndex);

/// The script that has itself made the call of this context.
pub(crate) fn script_of(context: &Context) -> Option<State<ScriptPass>> {
    let node = context
        .node()
        .filter(|node| node.caller == Caller::Handler)?;
    let parent = node.parent.as_ref()?;
    let pass = context.state::<ScriptPass>();
    pass.filter(|pass| {
        pass.script
            .node()
            .is_some_and(|own| Arc::ptr_eq(own, parent))
    })
}

/// Waits until the call's script has nothing else to do, and gives the turn to ask if `must_wait`
/// still holds then.
pub(super) async fn await_script(
    context: &Context,
    must_wait: impl Fn() -> bool,
) -> Result<Option<Turn>, Hold> {
    let Some(pass) = context.state::<ScriptPass>() else {
        return Ok(None);
    };
    let _stalled = pass.stall(context);
    let waiting = async {
        let turn = pass.turns.clone().lock_owned().await;
        if must_wait() {
            pass.until_all_are_stalled().await;
        }
        Some(turn).filter(|_| must_wait())
    };
    unless_stopped(waiting, context).await
}

#[cfg_attr(not(feature = "scripts"), expect(dead_code))]
impl ScriptPass {
    /// Gives the context from which the script of this handler makes its calls.
    pub(crate) fn begin(script: &Context, max_parallel_calls: usize) -> (State<Self>, Context) {
        let pass = State::new(Self {
            script: script.clone(),
            slots: Arc::new(Semaphore::new(max_parallel_calls)),
            given_up: CancellationToken::new(),
            stalled: Mutex::default(),
            turns: Arc::default(),
        });
        let mut rules = script.rules().clone();
        rules.states.share(pass.clone());
        (pass, script.with_rules(rules))
    }

    /// Completes when each of its calls has a result, or is held.
    pub(crate) async fn until_none_is_running(&self) {
        if let Some(nest) = self.nest() {
            nest.idle().await;
        }
    }
}

impl ScriptPass {
    fn nest(&self) -> Option<&Nest> {
        Some(&self.script.handling()?.nest)
    }

    /// Counts the script's call at or above the call of this context as stalled.
    pub(super) fn stall(&self, context: &Context) -> Option<Stalled<'_>> {
        let script = self.script.node()?;
        let mut upwards = std::iter::successors(context.node(), |node| node.above());
        let own = upwards.find(|node| node.above().is_some_and(|it| it.index == script.index))?;
        *lock(&self.stalled).entry(own.index).or_default() += 1;
        self.nest()?.changed().notify_waiters();
        Some(Stalled(self, own.index))
    }

    async fn until_all_are_stalled(&self) {
        let Some(nest) = self.nest() else { return };
        let are_stalled = || Some(()).filter(|()| nest.running() <= lock(&self.stalled).len());
        loop {
            until(nest.changed(), are_stalled).await;
            // A call that has just been given a slot counts as stalled until it is polled.
            tokio::task::yield_now().await;
            if are_stalled().is_some() {
                return;
            }
        }
    }
}

impl Drop for Stalled<'_> {
    fn drop(&mut self) {
        let Self(pass, index) = self;
        let mut stalled = lock(&pass.stalled);
        if let Some(waits @ 2..) = stalled.remove(index) {
            stalled.insert(*index, waits - 1);
        }
    }
}
