//! The program that uses Fellow. It takes the steps of a scenario.

use std::{sync::Arc, time::Duration};

use fellow::{
    Agent, Conversation, Error, ErrorKind, Event, Message, Outcome, Run, SideEffect, Stop,
    WaitingFor, policy::Approval,
};
use tokio::time::sleep;

use super::{
    agents::root_agent,
    attend::{Attendant, RunEnd},
    history::PastCall,
    judge::Rule,
    model::prompt,
    order::{SUB_AGENT, job_of},
    people::{self, SECOND_THOUGHTS},
    rehearsal::rehearse,
    scenario::{Change, JobId, Kind, Name, Payer, RunPlan, Start, Step, Storage, Verdict},
    store::FaultyStore,
    watcher::Watcher,
    world::World,
};

pub(super) struct Host {
    world: Arc<World>,
    store: FaultyStore,
    payers: Vec<Payer>,
    agent: Agent,
    chat: Conversation,
    watcher: Watcher,
    /// How many forks, copies and moves there have been.
    branches: usize,
    /// Set from a crash until the restart, to whether the power was lost.
    crash: Option<bool>,
    /// Whether the handle may know more than the store, after a run that could not end well.
    is_ahead_of_store: bool,
    /// Whether the last deploy cannot serve a call that was open.
    is_blocked: bool,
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
            branches: 0,
            crash: None,
            is_ahead_of_store: false,
            is_blocked: false,
            has_finished: false,
        };
        host.reopen().await?;
        host.watch_anew().await?;
        Ok(host)
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.crash.is_some()
    }

    /// Whether the last run has finished, and has left nothing pending.
    pub(super) fn is_done(&self) -> bool {
        self.has_finished && !self.has_pending_calls()
    }

    pub(super) fn has_pending_calls(&self) -> bool {
        !self.chat.pending().is_empty()
    }

    pub(super) fn payers_without_their_first_name(&self) -> Vec<usize> {
        let has_lost_it = |index: &usize| self.payers[*index].name == Name::Second;
        (0..self.payers.len()).filter(has_lost_it).collect()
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
            Step::WaitADay => self.wait_a_day().await?,
            Step::Reopen => self.reopen().await?,
            Step::Fork(prompts) => self.fork(*prompts).await?,
            Step::Rewind(prompts) => self.rewind(*prompts).await?,
            Step::Copy if self.is_stored() => self.copy().await?,
            Step::Move if self.is_stored() => self.relocate().await?,
            Step::Copy | Step::Move => {}
            Step::Deploy(payer, change) => self.deploy(*payer, *change).await?,
        }
        self.observe();
        Ok(())
    }

    pub(super) async fn rehearse(&self) {
        rehearse(&self.chat, &self.payers, &self.world).await;
    }

    /// Begins a new process after a crash.
    pub(super) async fn restart(&mut self) -> Result<(), Error> {
        if self.crash.take() == Some(true) {
            self.store.lose_what_is_not_synced();
            self.watcher.history.start_over();
            self.watch_anew().await?;
        }
        self.reopen().await
    }

    async fn run(&mut self, plan: &RunPlan) {
        let run = self.prepare(plan);
        let mut attendant = Attendant::new(&self.world, &self.store);
        let end = attendant.attend(run, plan).await;
        let streamed = attendant.events;
        self.store.plan(Vec::new());

        let has_ended_well = matches!(&end, RunEnd::Returned(ended) if ended.is_ok());
        let watched = self.watcher.recorded(&self.world);
        // A handle that was ahead of the store first writes entries that are not this run's.
        if let Some(streamed) = &streamed
            && !(self.is_ahead_of_store && self.is_stored())
        {
            self.watcher
                .compare(streamed, &watched, has_ended_well, &self.world);
        }
        self.show_the_judge(&watched);
        self.is_ahead_of_store = !has_ended_well;
        if !has_ended_well {
            self.world.state().judge.sees_accident();
        }
        match end {
            RunEnd::Returned(ended) => self.note_end(*ended, streamed.unwrap_or_default()),
            RunEnd::Dropped => self.watcher.history.mark_as_dropped(),
            RunEnd::Crashed { loses_power } => self.crash = Some(loses_power),
        }
    }

    fn note_end(&mut self, ended: Result<Outcome, Error>, streamed: Vec<Event>) {
        let mut state = self.world.state();
        for event in &streamed {
            state.trace.add_event("streamed", event);
        }
        state.judge.sees_run_end(&ended);
        let stop = ended.map(|outcome| outcome.stop());
        let status = self.store.status(&self.id());
        // A call in the background that no command serves is work that is left.
        if let (Ok(stop), Some(status)) = (&stop, status)
            && !self.is_blocked
        {
            state.judge.sees_status(*stop, status);
        }
        self.has_finished = matches!(stop, Ok(Stop::Finished));
        let describe = || format!("{:?}, {status:?}", stop.map_err(|it| it.to_string()));
        state.trace.add("end", "host", describe);
    }

    /// Makes the run, and tells the judge for which reasons it may end early.
    fn prepare(&self, plan: &RunPlan) -> Run {
        let mut state = self.world.state();
        // A question that the last run could not store comes to light in this one.
        if !self.is_ahead_of_store {
            state.failed_lookups.clear();
        }
        state.judge.sees_run_begin();
        if self.is_blocked {
            state.judge.expects(ErrorKind::Setup);
        }
        let with_prompt = |last_job| self.agent.run(prompt(last_job)).conversation(&self.chat);
        let mut run = match plan.start {
            Start::Prompt(last_job) => with_prompt(last_job),
            _ if self.chat.history().iter().all(Message::is_from_fellow) => with_prompt(JobId::MAX),
            Start::Resume => self.agent.resume(&self.chat),
            Start::OneStep => {
                state.judge.expects_stop(Stop::Stepped);
                self.agent.step(&self.chat)
            }
        };
        // A resume would keep the limit of the run before it.
        run = run.max_steps(plan.max_steps.unwrap_or(100));
        if plan.max_steps.is_some() {
            state.judge.expects_stop(Stop::StepLimit);
        }
        if plan.approver.is_empty() {
            return run;
        }
        let asked = Arc::new((
            self.world.clone(),
            plan.approver.clone(),
            self.payers.clone(),
        ));
        run.approver(move |call| {
            let asked = asked.clone();
            async move {
                sleep(Duration::from_millis(70)).await;
                let (world, verdicts, payers) = &*asked;
                people::answer(&call, verdicts, false, payers, world)
            }
        })
    }

    async fn decide(&mut self, verdicts: &[Verdict]) -> Result<(), Error> {
        self.catch_up().await?;
        for call in self.chat.pending() {
            let id = call.id();
            match people::answer(&call, verdicts, true, &self.payers, &self.world) {
                Approval::Later => {}
                Approval::Deny(reason)
                    if reason == SECOND_THOUGHTS && call.waiting_for() == WaitingFor::Approval =>
                {
                    self.chat.approve(id).await?;
                    self.chat.withdraw(call.call_id(), reason).await?;
                }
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
            if let Some((job, outcome)) = self.find_out(&effect) {
                self.chat.settle(effect.id(), outcome.as_deref()).await?;
                let history = &mut self.watcher.history;
                let settled = (outcome.is_some(), history.position);
                // A call that is still open takes the outcome as its result, or runs again.
                if history
                    .find(effect.id())
                    .is_some_and(|index| history.calls[index].result.is_some())
                {
                    history
                        .settled
                        .insert((effect.id().to_owned(), job), settled);
                }
            }
        }
        Ok(())
    }

    /// The job of a call, and what the bank says became of it. It cannot say that of a batch in
    /// which something has begun.
    fn find_out(&self, effect: &SideEffect) -> Option<(JobId, Option<String>)> {
        let job = job_of(&effect.arguments())?;
        let history = &self.watcher.history;
        let parts = self.world.scenario.job(job)?.with_all_parts();
        let is_part = |job| parts[1..].iter().any(|part| part.id == job);
        let has_started = history.starts.contains_key(&(effect.id().to_owned(), job));
        if !has_started || history.calls.iter().any(|call| is_part(call.job)) {
            return None;
        }
        let bank = &self.world.state().bank;
        let mut parts = parts[1..].iter();
        if parts.any(|part| bank.times_paid(part.id) > 0) {
            return None;
        }
        Some((job, bank.find(effect.idempotency_key(), None)))
    }

    async fn wait_a_day(&mut self) -> Result<(), Error> {
        self.catch_up().await?;
        sleep(Duration::from_hours(25)).await;
        let history = &mut self.watcher.history;
        history.day_passed_at = history.position;
        let open = history.calls.iter().filter(|call| call.result.is_none());
        let open = open.map(|call| call.id.clone()).collect();
        self.world.state().bank.forget_keys(open);
        Ok(())
    }

    async fn fork(&mut self, prompts: usize) -> Result<(), Error> {
        self.catch_up().await?;
        // A conversation refuses to keep more prompts than it has.
        let longest = (1..=prompts)
            .rev()
            .find_map(|kept| self.chat.fork(kept).ok());
        let fork = longest.map_or_else(|| self.chat.fork(0), Ok)?;
        self.world.state().judge.sees_fork();
        self.branches += 1;
        self.chat = match self.world.scenario.storage {
            Storage::None => fork,
            _ => fork.copy_to(self.store.clone(), self.id()).await?,
        };
        self.note_warnings();
        self.watcher.history.fork();
        self.watch_anew().await?;
        self.watcher.history.drop_doubles();
        Ok(())
    }

    async fn rewind(&mut self, prompts: usize) -> Result<(), Error> {
        self.catch_up().await?;
        for kept in (0..=prompts).rev() {
            match self.chat.rewind(kept, prompt(JobId::MAX)).await {
                // It does not have so many prompts.
                Err(error) if error.kind() == ErrorKind::Setup => continue,
                rewound => rewound?,
            }
            self.note_warnings();
            self.observe();
            self.watcher.history.mark_as_rewound();
            break;
        }
        Ok(())
    }

    /// Lets the model know which messages tell of a part that is left out.
    fn note_warnings(&self) {
        let messages = self.chat.messages();
        let texts = messages.iter().map(|message| message.text().into_owned());
        let warnings = texts.filter(|text| text.starts_with("This conversation was taken back"));
        self.world.state().fork_warnings.extend(warnings);
    }

    async fn copy(&mut self) -> Result<(), Error> {
        self.catch_up().await?;
        self.branches += 1;
        let copy = self.chat.copy_to(self.store.clone(), self.id()).await?;
        let original = std::mem::replace(&mut self.chat, copy);
        let history = &mut self.watcher.history;
        history.copied_at.push(history.position);
        // Its model is not asked, since two models that both do the jobs would both pay.
        let carrying_out = self.agent.resume(&original).max_steps(0);
        self.world.state().judge.sees_original_begin();
        let _ = carrying_out.await;
        self.world.state().judge.sees_original_end();
        self.watch_anew().await
    }

    async fn relocate(&mut self) -> Result<(), Error> {
        self.catch_up().await?;
        self.branches += 1;
        let moved = self.chat.move_to(self.store.clone(), self.id()).await?;
        let left = std::mem::replace(&mut self.chat, moved);
        if self.agent.resume(&left).await.is_ok() || left.push("Hello?").await.is_ok() {
            let details = "a conversation goes on where it was moved from".to_owned();
            self.world.fail(Rule::Consent, details);
        }
        self.watch_anew().await
    }

    async fn deploy(&mut self, payer: usize, change: Change) -> Result<(), Error> {
        let payer = &mut self.payers[payer];
        match (change, payer.kind) {
            (Change::Rename(name), _) => payer.name = name,
            (Change::ToggleIdempotent, Kind::Plain) => payer.kind = Kind::Idempotent,
            (Change::ToggleIdempotent, Kind::Idempotent) => payer.kind = Kind::Plain,
            (Change::ToggleIdempotent, Kind::Repeatable) => {}
            (Change::ToggleReconcile, _) => payer.reconciles = !payer.reconciles,
            (Change::Guard(guard), _) => payer.guard = guard,
        }
        self.agent = root_agent(&self.world, &self.payers);
        let started = self.watcher.history.starts.keys().cloned();
        self.world.state().judge.sees_deploy(started);
        let serves_all = self.payers_without_their_first_name().is_empty();
        self.is_blocked = !serves_all;
        if self.is_stored() {
            let blocked = self.agent.check(&self.store).await?;
            let history = &self.watcher.history;
            let own = blocked
                .iter()
                .filter(|it| it.conversation_id() == self.id());
            // The history has no garbled calls, which are blocked in any build.
            let own: Vec<_> = own.filter_map(|it| history.find(it.call_id())).collect();
            self.is_blocked = !own.is_empty();
            let is_new = |index: &usize| !history.has_started(&history.calls[*index]);
            if serves_all && own.iter().any(is_new) {
                self.world
                    .fail(Rule::StatedReasons, format!("{blocked:?} can be served"));
            }
        }
        self.reopen().await
    }

    fn id(&self) -> String {
        format!("chat {}", self.branches)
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

    pub(super) async fn reopen(&mut self) -> Result<(), Error> {
        if !self.is_stored() {
            return Ok(());
        }
        let opened = Conversation::open(self.store.clone(), self.id()).await?;
        let kept = std::mem::replace(&mut self.chat, opened);
        let was_ahead = std::mem::take(&mut self.is_ahead_of_store);
        let view = |chat: &Conversation| (chat.messages(), chat.pending(), chat.unknown_outcomes());
        if !was_ahead && view(&kept) != view(&self.chat) {
            let details = format!("{:#?} opens as {:#?}", view(&kept), view(&self.chat));
            self.world.fail(Rule::JournalReopens, details);
        }
        Ok(())
    }

    async fn watch_anew(&mut self) -> Result<(), Error> {
        let mut watched = self.chat.clone();
        if self.is_stored() {
            watched = Conversation::open(self.store.without_yields(), self.id()).await?;
        }
        self.watcher.switch_to(&watched, &self.world);
        Ok(())
    }

    /// Shows the judge what the last step has recorded.
    fn observe(&mut self) {
        let watched = self.watcher.recorded(&self.world);
        if !watched.is_empty() {
            self.show_the_judge(&watched);
        }
    }

    fn show_the_judge(&mut self, watched: &[Event]) {
        let started = self.store.started_calls(&self.id());
        let is_stored = self.is_stored();
        let world = &self.world;
        // Without a store, nothing comes between a start and its handler.
        let has_started = |call: &PastCall| {
            if is_stored {
                return started.contains(&call.id);
            }
            call.name == SUB_AGENT || world.state().judge.was_handled(&call.key())
        };
        self.watcher
            .judge(watched, has_started, &self.payers, world);
    }
}
