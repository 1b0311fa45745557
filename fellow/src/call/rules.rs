//! The host's settings for calls.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use crate::{
    command::{Hook, MapOutput, Registry, States, policy::Approval},
    config::Config,
    event::Progress,
    journal::PendingCall,
    message::Call,
    output::CommandOutput,
};

type Approver = dyn Fn(PendingCall) -> BoxFuture<'static, Approval> + Send + Sync;
type Listener<T> = dyn Fn(&T) + Send + Sync;

#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) registry: Registry,
    pub(crate) states: States,
    pub(crate) config: Arc<Config>,
    pub(crate) approver: Option<Arc<Approver>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) max_output: usize,
    pub(crate) timeout: Duration,
    pub(crate) trace_content: bool,
    /// Outside a run there are no events, so these hear logs and progress.
    pub(crate) on_log: Option<Arc<Listener<str>>>,
    pub(crate) on_progress: Option<Arc<Listener<Progress>>>,
    /// Hears of each recorded call that a resumable handler has ended without making again.
    pub(crate) on_call_left_behind: Option<Arc<Listener<Call>>>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            registry: Registry::new(),
            states: States::default(),
            config: Arc::default(),
            approver: None,
            hooks: Vec::new(),
            max_output: 32 << 10,
            timeout: Duration::from_secs(600),
            trace_content: false,
            on_log: None,
            on_progress: None,
            on_call_left_behind: None,
        }
    }
}

impl Rules {
    pub(crate) fn set_approver<F, Fut>(&mut self, approver: F)
    where
        F: Fn(PendingCall) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: Into<Approval>> + Send + 'static,
    {
        self.approver = Some(Arc::new(move |call| {
            let answer = approver(call);
            Box::pin(async move { answer.await.into() })
        }));
    }

    pub(crate) fn map_output(
        &mut self,
        map: impl Fn(&str, CommandOutput) -> CommandOutput + Send + Sync + 'static,
    ) {
        self.hooks.push(Arc::new(MapOutput(map)));
    }

    /// Takes over what applies to a sub-agent from its caller.
    pub(crate) fn inherit(&mut self, outer: &Self) {
        self.registry.inherit_general_policies(&outer.registry);
        self.states.inherit(&outer.states);
        self.hooks.extend(outer.hooks.iter().cloned());
        self.trace_content |= outer.trace_content;
        self.on_log.clone_from(&outer.on_log);
        self.on_progress.clone_from(&outer.on_progress);
        if outer.approver.is_some() {
            self.approver.clone_from(&outer.approver);
        }
    }
}
