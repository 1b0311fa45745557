//! A call on its way along the path.

use std::sync::Arc;

use super::context::{Context, Hold, UnderWay};
use crate::{
    journal::{CallNode, CallProgress, Caller, Entry, NamedCall},
    output::CommandOutput,
};

/// How a call leaves the path early.
pub(super) enum Exit {
    Result(CommandOutput),
    Held(Hold),
}

impl From<CommandOutput> for Exit {
    fn from(output: CommandOutput) -> Self {
        Self::Result(output)
    }
}

impl From<Hold> for Exit {
    fn from(hold: Hold) -> Self {
        Self::Held(hold)
    }
}

pub(super) struct Ticket {
    pub(super) node: Arc<CallNode>,
    pub(super) context: Context,
    /// How far the call had come when it was taken up, and what has been decided since.
    pub(super) progress: CallProgress,
    /// Earlier calls with an unknown outcome, whose place this one takes.
    pub(super) replaces: Vec<String>,
    /// Whether one of those was found to have taken effect, so that its result is this call's.
    pub(super) is_answered_by_earlier_call: bool,
    /// Whether its handler has run to its end in this run.
    pub(super) has_returned: bool,
    /// The earlier call's idempotency key with which it had started, if it starts afresh.
    pub(super) inherited_key: Option<String>,
    /// Set from its start until its result is recorded, or turns out to be unknown.
    pub(super) under_way: Option<UnderWay>,
}

impl Ticket {
    pub(super) fn new(node: Arc<CallNode>, from: &Context, is_recorded: bool) -> Self {
        let context = from.for_call(node.clone(), is_recorded);
        let progress = context.recorded(|state, _| state.progress.clone());
        Self {
            node,
            context,
            progress: progress.unwrap_or_default(),
            replaces: Vec::new(),
            is_answered_by_earlier_call: false,
            has_returned: false,
            inherited_key: None,
            under_way: None,
        }
    }

    pub(super) fn id(&self) -> String {
        self.node.id.clone()
    }

    /// Gives the call its first entry, unless it has one.
    pub(super) fn record_as_made(&self) -> Result<(), Hold> {
        if self.progress.is_made || !self.context.is_recorded() {
            return Ok(());
        }
        let node = &self.node;
        let above = node.parent.as_ref().map(|parent| parent.id.as_str());
        let mut parent = None;
        let mut call = None;
        if !matches!(node.caller, Caller::Model(_)) {
            parent = above.map(str::to_owned);
        }
        if !node.is_in_a_reply() {
            call = Some(Box::new(NamedCall {
                name: node.call().intended_name().to_owned(),
                arguments: node.call().raw_arguments().to_owned(),
            }));
        }
        let id = self.id();
        let writer = &self.context.scope().ledger.writer;
        let added = writer.add_within(above, None, Entry::CallMade { id, parent, call });
        added.map_err(|_| Hold::Stopped)
    }

    /// Takes back the start of a call that had no effect, so that it needs its consent as any other.
    pub(super) fn start_afresh(&mut self) -> Result<(), Hold> {
        self.inherited_key = self.progress.start.take().and_then(|start| start.key);
        let id = self.id();
        self.context.record(|| Entry::CallNotStarted { id })
    }

    /// Lets a stream's reader see what came before, and cancel.
    pub(super) async fn wait_for_reader(&self) -> Result<(), Hold> {
        let ledger = &self.context.scope().ledger;
        if let Some(feed) = &ledger.feed
            && self.context.is_recorded()
        {
            self.flush().await?;
            tokio::select! {
                biased;
                () = feed.reader_is_ready_for(&self.node) => {}
                () = self.context.cancelled() => {}
            }
        }
        self.check_may_begin()
    }

    pub(super) fn check_may_begin(&self) -> Result<(), Hold> {
        if self.context.is_cancelled() || self.context.is_stopping() {
            return Err(Hold::Stopped);
        }
        Ok(())
    }

    pub(super) async fn flush(&self) -> Result<(), Hold> {
        if !self.context.is_recorded() {
            return Ok(());
        }
        let flushed = self.context.scope().ledger.writer.flush().await;
        flushed.map_err(|_| Hold::Stopped)
    }

    /// Runs a stage that a cancellation may cut short.
    pub(super) async fn unless_cancelled<T>(
        &self,
        stage: impl Future<Output = T>,
    ) -> Result<T, Hold> {
        let ended = self.context.token().run_until_cancelled(stage).await;
        ended.ok_or(Hold::Stopped)
    }
}
