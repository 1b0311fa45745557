//! The program that uses Fellow. It takes the steps of a scenario.

use std::{sync::Arc, time::Duration};

use fellow::{
    Agent, Conversation, ConversationQuery, Error, Message, Run, SideEffect, Stop, Store,
    WaitingFor, policy::Approval,
};
use tokio::time::sleep;

use super::{
    agents::root_agent,
    attend::{Attendant, RunEnd},
    judge::Rule,
    model::prompt,
    order::job_of,
    people,
    scenario::{Change, JobId, Payer, RunPlan, Start, Step, Storage, Verdict},
    store::FaultyStore,
    triggers::Trigger,
    watcher::Watcher,
    world::{Counted, World},
};

pub(super) struct Host {
    world: Arc<World>,
    store: FaultyStore,
    payers: Vec<Payer>,
    agent: Agent,
    chat: Conversation,
    watcher: Watcher,
    forks: usize,
    /// How many of the conversation's entries are in the trace.
    traced_entries: usize,
    /// Set from a crash until the restart, to whether the power was lost.
    crash: Option<bool>,
    /// Whether the handle may know more than the store, after a run that could not end well.
    is_ahead_of_store: bool,
    has_finished: bool,
}

impl Host {
    pub(super) async fn new(world: &Arc<World>) -> Result<Self, Error> {
        let payers = world.scenario.payers.clone();
        let chat = Conversation::new();
        let mut host = Self {
            world: world.clone(),
            store: FaultyStore::new(world),
            agent: root_agent(world, &payers),
            payers,
            watcher: Watcher::new(&chat),
            chat,
            forks: 0,
            traced_entries: 0,
            crash: None,
            is_ahead_of_store: false,
            has_finished: false,
        };
        host.reopen().await?;
        host.watch_from_the_start().await?;
        Ok(host)
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.crash.is_some()
    }

    /// Whether the last run has finished, and has left nothing pending.
    pub(super) fn is_done(&self) -> bool {
        self.has_finished && self.chat.pending().is_empty()
    }

    pub(super) fn has_pending_calls(&self) -> bool {
        !self.chat.pending().is_empty()
    }

    pub(super) async fn take(&mut self, step: &Step) -> Result<(), Error> {
        let describe = || format!("{step:?}");
        self.world.state().trace.add("step", "host", describe);
        self.has_finished = false;
        match step {
            Step::Run(plan) => self.run(plan).await,
            Step::Push(last_job) => self.chat.push(prompt(*last_job)).await?,
            Step::Decide(verdicts) => self.decide(verdicts).await?,
            Step::Settle => self.settle().await?,
            Step::Reopen => self.reopen().await?,
            Step::Fork(prompts) => self.fork(*prompts).await?,
            Step::Deploy(payer, change) => self.deploy(*payer, *change).await?,
        }
        if self.has_crashed() {
            return Ok(());
        }
        self.observe().await
    }

    /// Begins a new process after a crash.
    pub(super) async fn restart(&mut self) -> Result<(), Error> {
        if self.crash.take() == Some(true) {
            self.store.lose_what_is_not_synced();
            self.watch_from_the_start().await?;
        }
        self.reopen().await?;
        self.observe().await
    }

    async fn run(&mut self, plan: &RunPlan) {
        self.world.state().judge.sees_run_begin();
        let run = self.prepare(plan);
        let mut attendant = Attendant::new(&self.world, &self.store);
        let end = attendant.attend(run, plan).await;
        let events = attendant.events;
        self.store.plan(Vec::new());

        let has_ended_well = matches!(&end, RunEnd::Returned(ended) if ended.is_ok());
        // A handle that was ahead of the store first writes entries that are not this run's.
        if let Some(events) = &events
            && !(self.is_ahead_of_store && self.is_stored())
        {
            self.watcher.compare(events, has_ended_well, &self.world);
        }
        self.is_ahead_of_store = !has_ended_well;
        let mut state = self.world.state();
        if !has_ended_well {
            state.judge.sees_accident();
        }
        match end {
            RunEnd::Returned(ended) => {
                for event in events.iter().flatten() {
                    state.trace.add_event("streamed", event);
                }
                state.judge.sees_run_end(&ended);
                let stop = ended.map(|outcome| outcome.stop());
                self.has_finished = matches!(stop, Ok(Stop::Finished));
                let describe = || format!("{:?}", stop.map_err(|error| error.to_string()));
                state.trace.add("end", "host", describe);
            }
            RunEnd::Dropped => {}
            RunEnd::Crashed { loses_power } => self.crash = Some(loses_power),
        }
    }

    fn prepare(&self, plan: &RunPlan) -> Run {
        let mut run = match plan.start {
            Start::Prompt(last_job) => self.agent.run(prompt(last_job)).conversation(&self.chat),
            _ if self.has_no_prompt() => {
                let run = self.agent.run(prompt(JobId::MAX));
                run.conversation(&self.chat)
            }
            Start::Resume => self.agent.resume(&self.chat),
            Start::OneStep => {
                self.world.state().judge.expects_stop(Stop::Stepped);
                self.agent.step(&self.chat)
            }
        };
        if let Some(max_steps) = plan.max_steps {
            self.world.state().judge.expects_stop(Stop::StepLimit);
            run = run.max_steps(max_steps);
        }
        if plan.approver.is_empty() {
            return run;
        }
        let world = self.world.clone();
        let verdicts = plan.approver.clone();
        run.approver(move |call| {
            let world = world.clone();
            let verdicts = verdicts.clone();
            async move {
                sleep(Duration::from_millis(70)).await;
                people::answer(&call, &verdicts, false, &world)
            }
        })
    }

    fn has_no_prompt(&self) -> bool {
        self.chat.history().iter().all(Message::is_from_fellow)
    }

    async fn decide(&mut self, verdicts: &[Verdict]) -> Result<(), Error> {
        self.catch_up().await?;
        for call in self.chat.pending() {
            let id = call.id();
            match people::answer(&call, verdicts, true, &self.world) {
                Approval::Later => {}
                Approval::Deny(reason) => self.chat.deny(id, reason).await?,
                _ if call.waiting_for() == WaitingFor::Result => {
                    self.chat.answer(id, "The form is filled in.").await?;
                }
                Approval::WithArguments(json) => self.chat.approve(id).with_arguments(json).await?,
                _ => self.chat.approve(id).by("sam").await?,
            }
        }
        Ok(())
    }

    async fn settle(&mut self) -> Result<(), Error> {
        self.catch_up().await?;
        for effect in self.chat.unknown_outcomes() {
            if let Some(outcome) = self.find_out(&effect) {
                self.chat.settle(effect.id(), outcome.as_deref()).await?;
            }
        }
        Ok(())
    }

    /// What the bank says became of a call, unless it cannot say.
    fn find_out(&self, effect: &SideEffect) -> Option<Option<String>> {
        let job = self.world.scenario.job(job_of(&effect.arguments())?)?;
        let state = self.world.state();
        let is_retried = state.counted(Counted::CallsByModels, job.id) > 1;
        if is_retried && !Trigger::SettledDuringRetry.is_on() {
            return None;
        }
        let mut parts = job.with_all_parts().into_iter().skip(1);
        if parts.any(|part| state.bank.times_paid(part.id) > 0) {
            return None;
        }
        Some(state.bank.find(effect.idempotency_key(), None))
    }

    async fn fork(&mut self, prompts: usize) -> Result<(), Error> {
        self.catch_up().await?;
        // A conversation refuses to keep more prompts than it has.
        let longest = (1..=prompts)
            .rev()
            .find_map(|kept| self.chat.fork(kept).ok());
        let fork = longest.map_or_else(|| self.chat.fork(0), Ok)?;
        if !fork.effects_after_fork().is_empty() {
            let warning = fork.messages().pop().filter(Message::is_from_fellow);
            let warning = warning.map(|message| message.text().into_owned());
            self.world.state().fork_warnings.extend(warning);
        }
        self.world.state().judge.sees_fork();
        self.forks += 1;
        self.chat = match self.world.scenario.storage {
            Storage::None => fork,
            _ => fork.copy_to(self.store.clone(), self.id()).await?,
        };
        self.watch_from_the_start().await
    }

    async fn deploy(&mut self, payer: usize, change: Change) -> Result<(), Error> {
        let payer = &mut self.payers[payer];
        match change {
            Change::Rename => payer.renames += 1,
            Change::ToggleIdempotent => payer.is_idempotent = !payer.is_idempotent,
            Change::ToggleReconcile => payer.reconciles = !payer.reconciles,
            Change::Guard(guard) => payer.guard = guard,
        }
        self.agent = root_agent(&self.world, &self.payers);
        self.reopen().await
    }

    fn id(&self) -> String {
        format!("chat {}", self.forks)
    }

    fn is_stored(&self) -> bool {
        self.world.scenario.storage != Storage::None
    }

    /// Makes the handle show what the store has, before the host acts on what it shows.
    async fn catch_up(&mut self) -> Result<(), Error> {
        if self.is_ahead_of_store {
            self.reopen().await?;
        }
        Ok(())
    }

    async fn reopen(&mut self) -> Result<(), Error> {
        if !self.is_stored() {
            return Ok(());
        }
        let opened = Conversation::open(self.store.clone(), self.id()).await?;
        let kept = std::mem::replace(&mut self.chat, opened);
        let was_ahead = std::mem::take(&mut self.is_ahead_of_store);
        let view = |chat: &Conversation| (chat.messages(), chat.pending(), chat.unknown_outcomes());
        if !was_ahead && view(&kept) != view(&self.chat) {
            let details = format!("{:#?} opens as {:#?}", view(&kept), view(&self.chat));
            self.world.state().judge.fail(Rule::JournalReopens, details);
        }
        Ok(())
    }

    async fn watch_from_the_start(&mut self) -> Result<(), Error> {
        self.traced_entries = 0;
        self.watcher = match self.world.scenario.storage {
            Storage::None => Watcher::new(&self.chat),
            _ => Watcher::new(&Conversation::open(self.store.without_yields(), self.id()).await?),
        };
        Ok(())
    }

    /// Shows the judge and the trace what the last step has recorded.
    async fn observe(&mut self) -> Result<(), Error> {
        self.watcher.catch_up(&self.world);
        if !self.world.state().trace.is_recording() {
            return Ok(());
        }
        let page = self.store.find(&ConversationQuery::new()).await?;
        let mut found = page.conversations().iter();
        let status = found.find(|it| it.id() == self.id()).map(|it| it.status());
        let unknown = self.chat.unknown_outcomes();
        let trace = &mut self.world.state().trace;
        for record in self.store.records(&self.id(), self.traced_entries) {
            trace.add_entry(&record);
            self.traced_entries += 1;
        }
        trace.add("status", "host", || format!("{status:?}"));
        for effect in unknown {
            let describe = || format!("{} {}", effect.name(), effect.idempotency_key());
            trace.add("unknown", effect.id(), describe);
        }
        Ok(())
    }

    /// Ends the scenario. The journal of a conversation in memory can be read only from a copy.
    pub(super) async fn finish(&mut self) -> Result<(), Error> {
        if self.is_stored() {
            return self.reopen().await;
        }
        self.chat.copy_to(self.store.clone(), self.id()).await?;
        self.observe().await
    }
}
