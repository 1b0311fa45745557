//! What one agent keeps while it runs: the root agent, or a sub-agent in one call.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use super::{compaction, decide::Standing, model::Model, settings::Settings};
use crate::{
    call::{Context, Scope},
    command::Registry,
    error::Error,
    journal::{Ending, Stop},
};

pub(super) struct Driver {
    pub(super) settings: Arc<Settings>,
    pub(super) model: Arc<Model>,
    pub(super) context: Context,
    pub(super) earlier_calls: EarlierCalls,
    /// Why the run's token was cancelled, if not by the host.
    pub(super) cancelled_for: Arc<OnceLock<Stop>>,
    /// How many replies the run may get, and how it stops then.
    pub(super) step_limit: (usize, Stop),
    pub(super) steps: usize,
    /// The calls that have gone as far as they can in this run.
    pub(super) held: HashSet<String>,
    /// The provider's refusal of the last request as too large.
    pub(super) overflow: Option<Error>,
    pub(super) cannot_summarize: bool,
    /// Why a hook has stopped the run.
    pub(super) hooks_reason: Option<String>,
    /// What had arrived of a reply when the run was cancelled.
    pub(super) partial_text: String,
    overhead: usize,
}

/// What this run can give a call that an earlier run made.
#[derive(Default)]
pub(super) struct EarlierCalls {
    /// The commands that the host has given this run, before any recorded subset.
    pub(super) commands: Registry,
    /// The types of state that only the agent has, and not this run.
    pub(super) agents_states: Vec<&'static str>,
}

impl EarlierCalls {
    /// Fails if an earlier run had replaced a state of the agent's, and this one does not.
    pub(super) fn check_states(&self, needed: &[String]) -> Result<(), Error> {
        match needed
            .iter()
            .find(|name| self.agents_states.contains(&name.as_str()))
        {
            Some(name) => Err(Error::setup(format!(
                "the run that this goes on from had its own State<{name}>: supply one with `.state(..)`"
            ))),
            None => Ok(()),
        }
    }
}

impl Driver {
    pub(super) fn new(settings: Arc<Settings>, model: Arc<Model>, context: Context) -> Self {
        let overhead = match settings.context_budget {
            Some(_) => compaction::overhead(&settings),
            None => 0,
        };
        Self {
            earlier_calls: EarlierCalls::default(),
            cancelled_for: Arc::default(),
            step_limit: (settings.max_steps, Stop::StepLimit),
            steps: 0,
            held: HashSet::new(),
            overflow: None,
            cannot_summarize: false,
            hooks_reason: None,
            partial_text: String::new(),
            overhead,
            settings,
            model,
            context,
        }
    }

    pub(super) fn scope(&self) -> &Scope {
        self.context.scope()
    }

    /// Fails before the first request if a command lacks its state, or a model its price.
    pub(super) fn check_setup(&self) -> Result<(), Error> {
        let rules = &self.settings.rules;
        for command in rules.registry.iter() {
            command.check_needs(&rules.states)?;
        }
        let meter = &self.scope().meter;
        if meter.limits_cost() {
            for client in self.settings.all_clients() {
                meter.check_price(&**client)?;
            }
        }
        Ok(())
    }

    pub(super) fn standing(&self) -> Result<Standing<'_>, Error> {
        let scope = self.scope();
        scope.ledger.writer.check()?;
        scope.take_fatal()?;
        let halt = if self.context.is_cancelled() {
            Some(*self.cancelled_for.get().unwrap_or(&Stop::Cancelled))
        } else if self.context.is_stopping() || self.hooks_reason.is_some() {
            Some(Stop::Stopped)
        } else {
            None
        };
        let (max_steps, at_step_limit) = self.step_limit;
        let mut limit = scope.meter.reached_limit()?;
        if self.steps >= max_steps {
            limit.get_or_insert(at_step_limit);
        }
        Ok(Standing {
            agent: scope.agent_id(),
            halt,
            limit,
            has_replied: self.steps > 0,
            held: &self.held,
            answers: &scope.ledger.answers,
            overflowed: self.overflow.is_some(),
            cannot_summarize: self.cannot_summarize,
            overhead: self.overhead,
        })
    }

    pub(super) fn too_large(&self, overflow: Error) -> Error {
        self.scope()
            .thread(|thread| compaction::too_large(overflow, thread, &self.settings))
    }

    /// The record of how the run has ended.
    pub(super) fn ending(&self, stop: Stop, answer: Option<String>) -> Ending {
        let text = self.scope().thread(|thread| {
            let unfinished = thread.text_so_far() + &self.partial_text;
            let text = match answer.or_else(|| self.hooks_reason.clone()) {
                Some(text) => text,
                None if unfinished.is_empty() => return None,
                None => unfinished,
            };
            let last_reply = thread.last_reply.as_ref();
            if last_reply.is_some_and(|reply| reply.message().text() == text) {
                return None;
            }
            Some(text)
        });
        let spent = self.scope().meter.spent();
        Ending {
            stop,
            text,
            steps: self.steps,
            cost: spent.cost(),
            usage: spent.by_model,
        }
    }
}
