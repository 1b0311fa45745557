//! Sends a reply's calls along the path.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::{
    decide::{Due, due},
    driver::Driver,
};
use crate::{
    call::{self, Context, Hold},
    error::Error,
    journal::{CallNode, Entry, NoticeCause},
    output::CommandOutput,
    text::excerpt,
};

const MAX_QUOTED: usize = 1_000;

/// Gives the call back if it is held.
async fn take((node, context): (Arc<CallNode>, Context)) -> Option<(Arc<CallNode>, Hold)> {
    let ended = call::take(node.clone(), &context).await;
    Some((node, ended.err()?))
}

impl Driver {
    /// Runs one call, or several read-only ones together.
    pub(super) async fn run_calls(&mut self, batch: Vec<Due>) -> Result<(), Error> {
        let mut calls = Vec::with_capacity(batch.len());
        for due in batch {
            match self.context_for(&due)? {
                Some(context) => calls.push((due.node, context)),
                None => drop(self.held.insert(due.node.id.clone())),
            }
        }
        let held: Vec<_> = match <[_; 1]>::try_from(calls) {
            Ok([alone]) => take(alone).await.into_iter().collect(),
            Err(calls) => {
                let calls = stream::iter(calls).map(take);
                let ended = calls.buffer_unordered(self.settings.max_parallel_calls);
                ended
                    .collect::<Vec<_>>()
                    .await
                    .into_iter()
                    .flatten()
                    .collect()
            }
        };

        let mut turn_waits = false;
        for (node, hold) in held {
            let is_in_the_turn = self.scope().conversation().read(|facts| {
                let call = facts.calls.open(&node.id);
                call.is_some_and(|call| !call.progress.in_background)
            });
            turn_waits |= is_in_the_turn && hold == Hold::Waits;
            self.held.insert(node.id.clone());
        }
        if turn_waits && self.settings.rules.approver.is_none() {
            Box::pin(self.ask_ahead()).await;
        }
        Ok(())
    }

    /// The context from which the call is made: a call keeps the limits of the run that made it.
    /// `None` if it is in the background, and must be left to a run that has its command.
    fn context_for(&self, due: &Due) -> Result<Option<Context>, Error> {
        let Some(made_under) = &due.made_under else {
            return Ok(Some(self.context.clone()));
        };
        let given = &self.earlier_calls.commands;
        let is_left_out = given.get(due.node.call().intended_name()).is_none();
        let (is_in_background, is_denied) = self.scope().conversation().read(|facts| {
            let progress = facts.calls.open(&due.node.id).map(|call| &call.progress);
            progress.map_or((false, false), |call| {
                (call.in_background, call.is_denied())
            })
        });
        if is_denied {
            return Ok(Some(self.context.clone()));
        }
        if is_left_out && is_in_background {
            return Ok(None);
        }
        self.earlier_calls.check_states(&made_under.states)?;
        let commands = match &made_under.only {
            Some(names) => given.subset(names.iter().filter(|name| given.get(name).is_some()))?,
            None => given.clone(),
        };
        Ok(Some(self.context.with_registry(&commands)))
    }

    /// Makes the later calls of a reply pending too, if they will need an approval.
    async fn ask_ahead(&self) {
        let scope = self.scope();
        let later: Vec<_> = scope.conversation().read(|facts| {
            let unfinished = facts.unfinished(facts.thread(scope.agent_id()));
            let untouched = unfinished.filter(|call| !call.progress.is_made);
            untouched.map(|call| due(call, &self.settings)).collect()
        });
        for due in later {
            if call::ask_ahead(due.node, &self.context).await.is_err() {
                return;
            }
        }
    }

    /// Tells the model how a call ended whose outcome it was told was unknown.
    pub(super) async fn tell_settled(&self) -> Result<(), Error> {
        let first = self
            .scope()
            .conversation()
            .read(|facts| facts.settled.first().cloned());
        let Some((call, result)) = first else {
            return Ok(());
        };
        let name = call.node.call().name();
        let outcome = match result {
            Some(result) => {
                let output = CommandOutput::from_host(&result);
                let output = call::present(name, output, true, &self.context).await;
                format!("it took effect. Its result was: {output}")
            }
            None => "it had no effect.".to_owned(),
        };
        let arguments = excerpt(call.arguments(), MAX_QUOTED);
        self.scope().add(Entry::Notice {
            cause: NoticeCause::SettledOutcome,
            text: format!("The outcome of the call `{name}` {arguments} is now known: {outcome}"),
        })
    }
}
