//! Sends a reply's calls along the path.

use futures_util::{StreamExt, stream};

use super::{
    decide::{Due, due},
    main_loop::MainLoop,
};
use crate::{
    call::{ActiveCall, Context, Hold, present},
    error::Error,
    journal::{CallIndex, Entry, NoticeCause, Overtaken},
    output::CommandOutput,
    text::excerpt,
};

const MAX_QUOTED: usize = 1_000;

/// Gives the call back if it is held.
async fn take((due, context): (Due, Context)) -> Option<(CallIndex, Hold)> {
    let index = due.node.index;
    let ended = ActiveCall::new(due.node, &context).run().await;
    Some((index, ended.err()?))
}

impl MainLoop {
    /// Runs one call, or several read-only ones together.
    pub(super) async fn run_calls(&mut self, batch: Vec<Due>) -> Result<(), Error> {
        let mut calls = Vec::with_capacity(batch.len());
        for due in batch {
            let context = self.context_for(&due)?;
            calls.push((due, context));
        }
        let held: Vec<_> = match <[_; 1]>::try_from(calls) {
            Ok([alone]) => take(alone).await.into_iter().collect(),
            Err(calls) => {
                let calls = stream::iter(calls).map(take);
                let ended = calls.buffer_unordered(self.settings().max_parallel_calls);
                ended
                    .collect::<Vec<_>>()
                    .await
                    .into_iter()
                    .flatten()
                    .collect()
            }
        };

        let mut turn_waits = false;
        for (index, hold) in held {
            let is_in_the_turn = self.agent().writer.read(|facts| {
                let call = facts.calls.open(index);
                call.is_some_and(|call| !call.in_background)
            });
            turn_waits |= is_in_the_turn && hold == Hold::Waits;
            self.held.insert(index);
        }
        if turn_waits && self.settings().rules.approver.is_none() {
            Box::pin(self.ask_ahead()).await;
        }
        Ok(())
    }

    /// The context from which the call is made: a call keeps the limits of the run that made it.
    fn context_for(&self, due: &Due) -> Result<Context, Error> {
        let Some(made_under) = &due.made_under else {
            return Ok(self.context.clone());
        };
        let given = &self.earlier_calls.commands;
        let may_run = self.agent().writer.read(|facts| {
            let call = facts.calls.open(due.node.index);
            call.is_some_and(|call| !call.is_denied() && call.overtaken != Overtaken::ForGood)
        });
        if !may_run {
            return Ok(self.context.clone());
        }
        if given.serving(due.node.call().intended_name()).is_some() {
            self.earlier_calls.states.check(made_under)?;
        }
        let commands = match &made_under.only {
            Some(names) => given.subset_serving(names)?,
            None => given.clone(),
        };
        Ok(self.context.with_registry(&commands))
    }

    /// Makes the later calls of a reply pending too, if they will need an approval.
    async fn ask_ahead(&self) {
        let agent = self.agent();
        let later: Vec<_> = agent.writer.read(|facts| {
            let unfinished = facts.unfinished(facts.thread(agent.serves()));
            let untouched = unfinished.filter(|call| !call.is_made());
            untouched.map(|call| due(call, self.settings())).collect()
        });
        for due in later {
            if ActiveCall::new(due.node, &self.context)
                .ask_ahead()
                .await
                .is_err()
            {
                return;
            }
        }
    }

    /// Tells the model how a call ended whose outcome it was told was unknown.
    pub(super) async fn tell_settled(&self) -> Result<(), Error> {
        let first = self
            .agent()
            .writer
            .read(|facts| facts.settled.first().cloned());
        let Some((call, result)) = first else {
            return Ok(());
        };
        let name = call.node.call().name();
        let outcome = match result {
            Some(result) => {
                let output = CommandOutput::from_host(&result);
                let output = present(name, output, true, &self.context).await;
                format!("it took effect. Its result was: {output}")
            }
            None => "it had no effect.".to_owned(),
        };
        let arguments = excerpt(call.arguments(), MAX_QUOTED);
        self.agent().add(Entry::Notice {
            cause: NoticeCause::SettledOutcome,
            text: format!("The outcome of the call `{name}` {arguments} is now known: {outcome}"),
        })
    }
}
