//! An agent at work: the root agent of a run, or a sub-agent in one call.

use std::sync::{Arc, Mutex, MutexGuard};

use super::{budget::Charges, meter::Meter, model, settings::Settings};
use crate::{
    call::{Context, RunState},
    client::{Client, Request, Scratch},
    error::{Error, ErrorKind},
    event::{Event, EventTime, Feed, nest},
    journal::{CallNode, Entry, Spending, Stop, Thread, Writer},
    message::Message,
    output::Cause,
    sync::lock,
};

pub(crate) struct AgentState {
    pub(crate) settings: Arc<Settings>,
    pub(crate) run: Arc<RunState>,
    /// Where its thread is recorded.
    pub(crate) writer: Arc<Writer>,
    /// For a sub-agent, the call that it serves and the agent that made that call.
    caller: Option<(Arc<CallNode>, Arc<AgentState>)>,
    pub(super) scratch: Scratch,
    live: Mutex<Live>,
}

/// What changes while an agent works.
#[derive(Default)]
pub(super) struct Live {
    /// In this run, with its sub-agents.
    pub(super) spent: Spending,
    pub(super) charges: Charges,
    /// Which of the clients is in use.
    pub(super) client: usize,
    /// The client that the hooks chose for the last request, which is asked in place of those.
    pub(super) chosen_client: Option<Arc<dyn Client>>,
    /// Why its token was cancelled, if not by the host.
    pub(super) cancelled_for: Option<Stop>,
    fatal: Option<Error>,
    /// A sub-agent's fatal error, in case its call is cut short before it can pass that on.
    fatal_beneath: Option<Error>,
}

impl AgentState {
    pub(crate) fn of_run(settings: Arc<Settings>, run: Arc<RunState>) -> Self {
        Self {
            settings,
            writer: run.writer.clone(),
            run,
            caller: None,
            scratch: Scratch::default(),
            live: Mutex::default(),
        }
    }

    /// The sub-agent that serves the call whose handler has this context.
    pub(super) fn within(outer: &Context, mut settings: Settings) -> Self {
        settings.rules.inherit(outer.rules());
        let above = outer.agent();
        Self {
            writer: outer.writer().clone(),
            caller: outer.node().map(|call| (call.clone(), above.clone())),
            ..Self::of_run(Arc::new(settings), above.run.clone())
        }
    }

    /// The call that it serves, if it is a sub-agent.
    pub(crate) fn serves(&self) -> Option<&CallNode> {
        Some(&self.caller.as_ref()?.0)
    }

    /// This agent, and those above it up to the root.
    pub(crate) fn and_those_above(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |agent| Some(&agent.caller.as_ref()?.1))
    }

    pub(crate) fn root(&self) -> &Self {
        self.and_those_above().last().unwrap_or(self)
    }

    pub(super) fn live(&self) -> MutexGuard<'_, Live> {
        lock(&self.live)
    }

    pub(super) fn meter(&self) -> Meter<'_> {
        Meter(self)
    }

    /// The client that is in use.
    pub(crate) fn client(&self) -> Option<Arc<dyn Client>> {
        let live = self.live();
        let own = self.settings.clients.get(live.client);
        live.chosen_client.as_ref().or(own).cloned()
    }

    /// Asks a side question.
    pub(crate) async fn ask(&self, question: Message) -> Result<String, Error> {
        if self.settings.clients.is_empty() {
            return Err(Error::setup(
                "there is no model to ask: this context was built without a client",
            ));
        }
        model::aside(Request::new(&[question]), self).await
    }

    /// Reads what this agent has said and been told.
    pub(crate) fn thread<T>(&self, read: impl FnOnce(&Thread) -> T) -> T {
        self.writer.read(|facts| read(facts.thread(self.serves())))
    }

    /// Adds an entry to this agent's thread.
    pub(crate) fn add(&self, entry: Entry) -> Result<(), Error> {
        self.writer.add(self.serves(), entry)
    }

    /// The feed whose readers hear of this agent.
    pub(crate) fn feed(&self) -> Option<&Feed> {
        let is_aside = self.serves().is_some_and(|call| call.is_aside);
        self.run.feed.as_deref().filter(|_| !is_aside)
    }

    /// Reports a live event of this agent, which is made only if somebody can read it.
    pub(super) fn emit(&self, event: impl FnOnce(EventTime) -> Event) {
        if let Some(feed) = self.feed() {
            feed.emit(nest(event(EventTime::now()), self.serves()));
        }
    }

    /// Fails before the first request if a command lacks its state, or a model its price.
    pub(super) fn check_setup(&self) -> Result<(), Error> {
        let rules = &self.settings.rules;
        for command in rules.registry.iter() {
            command.check_needs(&rules.states)?;
        }
        #[cfg(feature = "prices")]
        for client in self.settings.all_clients() {
            self.meter().prepare_for(&**client);
        }
        if self.meter().limits_cost() {
            for client in self.settings.all_clients() {
                self.meter().check_price(&**client)?;
            }
        }
        Ok(())
    }

    /// Notes a fatal error, which ends the run even if the command that made the call ignores it.
    pub(crate) fn end_with(&self, command: &str, text: &str, cause: Cause) {
        let message = format!("the command `{command}` ended the run: {text}");
        let mut error = Error::new(ErrorKind::Command, message);
        if let Some(source) = cause.0 {
            error = error.with_source(source);
        }
        for agent in self.and_those_above().skip(1) {
            agent
                .live()
                .fatal_beneath
                .get_or_insert_with(|| error.duplicate());
        }
        self.live().fatal.get_or_insert(error);
    }

    /// Whether a run is ending on a fatal error, after which no effect may start.
    pub(crate) fn has_met_a_fatal_error(&self) -> bool {
        self.run.is_a_run()
            && self.and_those_above().any(|agent| {
                let live = agent.live();
                live.fatal.is_some() || live.fatal_beneath.is_some()
            })
    }

    pub(super) fn take_fatal(&self) -> Result<(), Error> {
        let mut live = self.live();
        let beneath = live.fatal_beneath.take();
        live.fatal.take().or(beneath).map_or(Ok(()), Err)
    }
}
