//! The host's settings for calls.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::stand_in::StandIn;
use crate::{
    agent::{READ_RESULT, SMALLEST_PAGE},
    command::{Hook, MapOutput, Registry, States, policy::Approval},
    config::Config,
    error::{Error, ErrorKind, cause_chain},
    event::Progress,
    host_code::catch_panic,
    journal::PendingCall,
    message::Call,
    output::CommandOutput,
    scrub::scrub_error,
    text::head_and_tail,
};

const MAX_STORED_ERROR: usize = 4 << 10;

type Approver = dyn Fn(PendingCall) -> BoxFuture<'static, Approval> + Send + Sync;
type Listener<T> = dyn Fn(&T) + Send + Sync;

#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) registry: Registry,
    /// All of the agent's commands, if a run has left some out.
    pub(super) whole_registry: Option<Registry>,
    pub(crate) states: States,
    pub(crate) config: Arc<Config>,
    pub(crate) approver: Option<Arc<Approver>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) max_output: usize,
    pub(crate) max_kept_output: usize,
    pub(crate) timeout: Duration,
    pub(crate) trace_content: bool,
    /// Outside a run there are no events, so these hear logs and progress.
    pub(crate) on_log: Option<Arc<Listener<str>>>,
    pub(crate) on_progress: Option<Arc<Listener<Progress>>>,
    /// Hears of each recorded call that a resumable handler has ended without making again.
    pub(crate) on_call_left_behind: Option<Arc<Listener<Call>>>,
    /// Set in a rehearsal.
    pub(crate) stand_in: Option<Arc<dyn StandIn>>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            registry: Registry::new(),
            whole_registry: None,
            states: States::default(),
            config: Arc::default(),
            approver: None,
            hooks: Vec::new(),
            max_output: 32 << 10,
            max_kept_output: 8 << 20,
            timeout: Duration::from_secs(600),
            trace_content: false,
            on_log: None,
            on_progress: None,
            on_call_left_behind: None,
            stand_in: None,
        }
    }
}

impl Rules {
    /// The agent's commands, with those that a run has left out.
    pub(crate) fn all_commands(&self) -> &Registry {
        self.whole_registry.as_ref().unwrap_or(&self.registry)
    }

    /// Whether the model gets `read_result`, once there is something for it to read.
    pub(crate) fn offers_read_result(&self) -> bool {
        self.max_kept_output > 0
            && self.max_output >= SMALLEST_PAGE
            && self.all_commands().get(READ_RESULT).is_none()
    }

    /// Leaves a run only these of the commands.
    pub(crate) fn restrict_to(&mut self, subset: Registry) {
        let before = std::mem::replace(&mut self.registry, subset);
        self.whole_registry.get_or_insert(before);
    }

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

    /// What the hooks' `map_output` makes of a text about this command that is no result.
    pub(super) fn filtered(&self, command: &str, text: String) -> String {
        if self.hooks.is_empty() {
            return text;
        }
        let filtered = catch_panic(|| {
            let mut output = CommandOutput::success(text);
            for hook in &self.hooks {
                output = hook.map_output(command, output);
            }
            output.text().to_owned()
        });
        filtered.unwrap_or_else(|_| "(withheld, since the host's filter failed)".to_owned())
    }

    /// The words of an error and its causes, as they may be stored. `command` is empty unless the
    /// error is a call's.
    pub(crate) fn words_of(
        &self,
        command: &str,
        error: &(dyn std::error::Error + 'static),
    ) -> String {
        let words = scrub_error(&self.filtered(command, chain(error)));
        head_and_tail(&words, MAX_STORED_ERROR).into_owned()
    }

    /// Takes over what applies to a sub-agent from its caller.
    pub(crate) fn inherit(&mut self, outer: &Self) {
        self.registry.inherit_general_policies(&outer.registry);
        self.states.inherit(&outer.states);
        self.hooks.extend(outer.hooks.iter().cloned());
        self.trace_content |= outer.trace_content;
        self.on_log.clone_from(&outer.on_log);
        self.on_progress.clone_from(&outer.on_progress);
        if let Some(stand_in) = &outer.stand_in {
            self.stand_in = Some(stand_in.clone());
            // Nobody is to be asked about a rehearsal.
            self.approver = None;
        }
        self.approver = match (self.approver.take(), outer.approver.clone()) {
            (Some(own), Some(outer)) => Some(Arc::new(move |call| {
                Box::pin(ask_both(own.clone(), outer.clone(), call))
            })),
            (own, outer) => own.or(outer),
        };
    }
}

/// A sub-agent's own approver can deny or change a call. Its caller's has the last word on the rest.
async fn ask_both(own: Arc<Approver>, outer: Arc<Approver>, call: PendingCall) -> Approval {
    let first = own(call.clone()).await;
    let edited = match first.clone().split().0 {
        Approval::Deny(_) => return first,
        Approval::WithArguments(edited) => edited,
        _ => return outer(call).await,
    };
    let Ok(arguments) = serde_json::from_str(&edited) else {
        return Approval::deny("the approver's arguments could not be used");
    };
    let last = outer(call.with_arguments(arguments)).await;
    match last.clone().split() {
        (Approval::Approve, Some(by)) => Approval::WithArguments(edited).by(by),
        (Approval::Approve, None) => first,
        _ => last,
    }
}

/// The cause of a command's fatal error is stored with its call, under that command's own filters.
fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    match error.downcast_ref::<Error>() {
        Some(error) if error.kind() == ErrorKind::Command => error.to_string(),
        _ => cause_chain(error),
    }
}
