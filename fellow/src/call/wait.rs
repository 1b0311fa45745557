//! A handler's wait for a time or a signal. It is a nested call that no command serves.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    context::Context,
    frame::Handling,
    nest::Hold,
    nested::{GIVEN_UP, record_as_made},
    replay::{Replayed, Reserved},
    withdraw::abandon,
};
use crate::{
    conversation::check_signal_name,
    error::{Error, ErrorKind},
    journal::{CallNode, Entry, Facts, PendingCall, Remarks, SLEEP, Stage, Time, WAIT_FOR},
    message::Call,
    output::{CommandOutput, Failure},
};

/// Gives the signal's value, or `None` at the deadline.
///
/// The wait takes its place among the handler's now, and not when it is first polled. So each pass
/// finds the same ones, even if a `select!` does not poll them all.
pub(super) fn wait(
    signal: Option<&str>,
    until: Time,
    context: &Context,
) -> impl Future<Output = Result<Option<Value>, Error>> + Send + use<> {
    let wait = Wait::new(signal, until, context);
    async move { wait?.finish().await }
}

struct Wait {
    context: Context,
    signal: Option<String>,
    /// The deadline, unless an earlier pass has recorded one.
    until: Time,
    /// `None` if the run can record no more.
    node: Option<Arc<CallNode>>,
    /// Set if an earlier pass has made it.
    earlier: Option<Reserved>,
}

impl Wait {
    fn new(signal: Option<&str>, until: Time, context: &Context) -> Result<Self, Error> {
        signal.map_or(Ok(()), check_signal_name)?;
        let handler = handler_of(context)?;
        // The deadline is not among the arguments, since a later pass may work out another.
        let call = match signal {
            Some(name) => Call::new("", WAIT_FOR, json!({"signal": name}).to_string()),
            None => Call::new("", SLEEP, "{}"),
        };
        let earlier = handler
            .replay
            .as_ref()
            .and_then(|replay| replay.reserve_wait(&call));
        let parent = context.node().map(Arc::as_ref);
        let node = match &earlier {
            Some((_, node)) => Some(node.clone()),
            None => record_as_made(&call, parent, false, context, context).ok(),
        };
        Ok(Self {
            context: context.clone(),
            signal: signal.map(str::to_owned),
            until,
            node,
            earlier: earlier.map(|(reserved, _)| reserved),
        })
    }

    async fn finish(self) -> Result<Option<Value>, Error> {
        let handler = handler_of(&self.context)?;
        let mut counted = handler.nest.enter().ok_or_else(has_ended)?;
        if let (Some(replay), Some(earlier)) = (&handler.replay, self.earlier)
            && let Some(Replayed::Result(output)) = replay.hand_over(earlier).await
        {
            return value_of(&output);
        }
        // In a race, the wait that was over first wins, and not the one that is polled first.
        if self.pending(|facts, call| facts.is_beaten_by_another_wait(call)) == Some(true) {
            tokio::task::yield_now().await;
        }
        loop {
            let deadline = match self.advance() {
                Ok(Progress::Ended(output)) => return value_of(&output),
                Ok(Progress::WaitsUntil(deadline)) => deadline,
                Err(hold) => {
                    counted.hold(hold).await;
                    return Err(has_ended());
                }
            };
            // The handler is parked unless another of its calls is running. Until then it can go on here.
            tokio::select! {
                biased;
                () = counted.hold(Hold::Waits) => return Err(has_ended()),
                () = self.context.writer().until(|facts| self.has_news(facts)) => {}
                () = deadline.reached() => {}
            }
            counted = handler.nest.enter().ok_or_else(has_ended)?;
        }
    }

    fn pending<T>(&self, read: impl FnOnce(&Facts, &PendingCall) -> T) -> Option<T> {
        let index = self.node.as_ref()?.index;
        self.context
            .writer()
            .read(|facts| Some(read(facts, facts.calls.open(index)?.pending()?)))
    }

    fn has_news(&self, facts: &Facts) -> bool {
        let call = self
            .node
            .as_ref()
            .and_then(|node| facts.calls.open(node.index));
        let pending = call.and_then(|call| call.pending());
        pending.is_none_or(|call| facts.has_signal_for(call))
    }

    /// Records its beginning or its end, if either is due. One lock makes sure that it has one winner.
    fn advance(&self) -> Result<Progress, Hold> {
        let node = self.node.as_deref().ok_or(Hold::Stopped)?;
        let mut writing = self.context.writer().lock();
        self.context.check_may_begin()?;
        loop {
            let facts = writing.facts();
            let call = facts.calls.get(node.index).ok_or(Hold::Stopped)?;
            let entry = match &call.stage {
                Stage::Finished(result) => return Ok(Progress::Ended(result.value.to_output())),
                Stage::Denied(reason) => Entry::finished(&node.id, CommandOutput::denied(reason)),
                Stage::Asked(pending) if facts.has_signal_for(pending) => self.end_by_signal(node),
                Stage::Asked(pending) => match pending.deadline() {
                    Some(deadline) if Time::now() < deadline => {
                        return Ok(Progress::WaitsUntil(deadline));
                    }
                    _ => self.end_by_time(node),
                },
                _ => match &self.signal {
                    // Nobody needs to hear of a wait that is over before it has begun.
                    Some(name) if facts.signals.has_one(name, self.until) => {
                        self.end_by_signal(node)
                    }
                    _ if self.until <= Time::now() => self.end_by_time(node),
                    signal => Entry::WaitBegan {
                        id: node.id.clone(),
                        signal: signal.clone(),
                        until: self.until,
                    },
                },
            };
            writing
                .add(Some(node), None, entry)
                .map_err(|_| Hold::Stopped)?;
        }
    }

    /// The fold gives the handler the signal's value in place of these words. No hook has seen that
    /// value, so no event has it.
    fn end_by_signal(&self, node: &CallNode) -> Entry {
        let remarks = Remarks {
            takes_signal: self.signal.clone(),
            ..Remarks::default()
        };
        Entry::finished_with(
            &node.id,
            CommandOutput::success("The signal has come."),
            remarks,
        )
    }

    /// The lack of a signal is a failure, so that a call which continues this handler waits anew.
    fn end_by_time(&self, node: &CallNode) -> Entry {
        let output = match self.signal {
            Some(_) => CommandOutput::error("no signal came in time"),
            None => CommandOutput::success("The time has come."),
        };
        Entry::finished(&node.id, output)
    }
}

enum Progress {
    Ended(CommandOutput),
    WaitsUntil(Time),
}

impl Drop for Wait {
    fn drop(&mut self) {
        let Some(handler) = self.context.handling() else {
            return;
        };
        if let (Some(replay), Some(earlier)) = (&handler.replay, self.earlier) {
            replay.give_up(earlier);
        }
        // A handler that is parked or cancelled takes its wait up again in its next pass.
        let is_given_up = !handler.nest.is_closed() && !self.context.is_cancelled();
        if let Some(node) = self.node.as_ref().filter(|_| is_given_up) {
            abandon(node, GIVEN_UP, &self.context);
        }
    }
}

fn handler_of(context: &Context) -> Result<&Handling, Error> {
    let handler = context.replayed_handler().filter(|_| context.can_wait());
    handler.ok_or_else(|| {
        Error::setup(
            "this call cannot wait. A handler can wait only in an agent's run, and only if its own \
             command and every command above it is `resumable` or a sub-agent",
        )
    })
}

fn value_of(output: &CommandOutput) -> Result<Option<Value>, Error> {
    match output.failure {
        None => Ok(serde_json::from_str(output.text()).ok()),
        Some(Failure::Denied) => {
            let message = format!("the wait was ended: {}", output.error_message());
            Err(Error::new(ErrorKind::Cancelled, message))
        }
        Some(_) => Ok(None),
    }
}

fn has_ended() -> Error {
    Error::new(ErrorKind::Cancelled, "the call that waits has ended")
}
