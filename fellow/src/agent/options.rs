//! What the host has set for one run, and how that meets what an earlier run recorded.

use std::{collections::HashMap, sync::Arc};

use futures_util::future::BoxFuture;

use super::{run_states::RunStates, settings::Settings, typed::TypedOutput};
use crate::{
    call::RunState,
    command::Registry,
    conversation::{Conversation, Session},
    error::Error,
    event::Feed,
    journal::{Overrides, Thread},
    message::Message,
};

/// All that the engine needs in order to carry out a run.
pub(super) struct RunOptions {
    /// The agent's settings, with the run's own in their place.
    pub(super) settings: Arc<Settings>,
    /// The part of the run's own that is recorded.
    pub(super) overrides: Overrides,
    pub(super) output: Option<TypedOutput>,
    pub(super) start: Start,
    pub(super) conversation: Conversation,
    /// Set for a worker's run, which is made under the lease.
    pub(super) session: Option<Box<Session>>,
    pub(super) cancel_on: Vec<BoxFuture<'static, ()>>,
    pub(super) answers: HashMap<String, Message>,
    /// A mistake in the set-up, which is reported when the run starts.
    pub(super) mistake: Option<Error>,
}

pub(super) enum Start {
    Prompt(Message),
    Resume,
    Step,
}

/// What this run can give a call that an earlier run made.
#[derive(Default)]
pub(super) struct EarlierCalls {
    /// The commands that the host has given this run, before any recorded subset.
    pub(super) commands: Registry,
    pub(super) states: RunStates,
}

impl RunOptions {
    pub(super) fn new(settings: &Arc<Settings>, start: Start, conversation: Conversation) -> Self {
        Self {
            settings: settings.clone(),
            overrides: Overrides::default(),
            output: None,
            start,
            conversation,
            session: None,
            cancel_on: Vec::new(),
            answers: HashMap::new(),
            mistake: None,
        }
    }

    /// The state of the run that these options describe.
    pub(super) fn run_state(&self, feed: Option<Arc<Feed>>) -> Arc<RunState> {
        Arc::new(RunState::new(
            &self.conversation,
            feed,
            self.answers.clone(),
        ))
    }

    pub(super) fn settings(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.settings)
    }

    pub(super) fn for_earlier_calls(&self) -> EarlierCalls {
        let rules = &self.settings.rules;
        EarlierCalls {
            commands: rules.registry.clone(),
            states: RunStates::new(rules, &self.overrides),
        }
    }

    /// Takes over what the run that this one continues had set, where the host has set nothing.
    pub(super) fn continue_from(&mut self, thread: &Thread) -> Result<(), Error> {
        let recorded = &*thread.overrides;
        for state in self.for_earlier_calls().states.check(recorded)? {
            self.overrides.states.push(state.clone());
            if recorded.replaced_states.contains(state) {
                self.overrides.replaced_states.push(state.clone());
            }
        }
        if let (None, Some(model)) = (&self.overrides.client, &recorded.client) {
            return Err(Error::setup(format!(
                "the run that this goes on from had a client of its own, for `{model}`. Say where the \
                 conversation may be sent with `.client(..)`"
            )));
        }
        if let (None, Some(name)) = (&self.output, &recorded.output)
            && !thread.has_finished
        {
            return Err(Error::setup(format!(
                "the run that this goes on from has a typed output: resume it with `.output::<{name}>()`"
            )));
        }
        if let (None, Some(names)) = (&self.overrides.only, &recorded.only) {
            let subset = self.settings.rules.registry.subset_serving(names)?;
            self.settings().rules.restrict_to(subset);
            self.overrides.only = Some(names.clone());
        }
        if let (None, Some(text)) = (&self.overrides.instructions, &recorded.instructions) {
            self.settings().set_instructions(text.clone());
            self.overrides.instructions = Some(text.clone());
        }
        if let (None, Some(dollars)) = (self.overrides.max_cost, recorded.max_cost) {
            self.settings().limits.max_cost = Some(dollars);
            self.overrides.max_cost = Some(dollars);
        }
        if let (None, Some(steps)) = (self.overrides.max_steps, recorded.max_steps) {
            self.settings().max_steps = steps;
            self.overrides.max_steps = Some(steps);
        }
        if let (None, Some(tokens)) = (self.overrides.max_tokens, recorded.max_tokens) {
            self.settings().limits.max_tokens = Some(tokens);
            self.overrides.max_tokens = Some(tokens);
        }
        if let (None, Some(time)) = (self.overrides.max_time, recorded.max_time) {
            self.settings().max_time = Some(time);
            self.overrides.max_time = Some(time);
        }
        if !recorded.settings.is_empty() {
            self.overrides.settings = self.overrides.settings.or(&recorded.settings);
            self.settings().model_settings = self.overrides.settings.clone();
        }
        Ok(())
    }
}
