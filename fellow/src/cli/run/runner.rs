//! A run that this process has open: its agent, its conversation, its record and its output.

use super::{
    display::{Display, Spent},
    instructions::{self, GO_ON},
    log::Log,
    reports::Reports,
    waits,
};
use crate::{
    Agent, Config, Conversation, Error, ErrorKind, Event, Message, Outcome, PendingCall, Role,
    Stop,
    builtins::quote,
    cli::{
        approval::may_be_in_a_batch,
        args::Action,
        exit::{Ending, Exit},
        session::Session,
        stored::{Claim, Record, RunId},
        system::{files, terminal},
    },
    error::cause_chain,
};

const MAX_REMINDERS: usize = 3;

pub(super) struct Runner<'a> {
    session: &'a Session<'a>,
    id: RunId,
    record: Record,
    config: Config,
    instructions: String,
    /// For the user to read.
    model: String,
    agent: Agent,
    chat: Conversation,
    display: Display,
    log: Log,
    reports: Reports<'a>,
    _claim: Claim,
}

impl<'a> Runner<'a> {
    /// Changes nothing if the run is busy, or if a decision is for no pending call.
    pub(super) async fn open(session: &'a Session<'a>, task: Option<&str>) -> Result<Self, Error> {
        let project = session.project;
        let id = project.run_id.clone().unwrap_or_else(RunId::new);
        let runner = Self::open_run(session, id, project.earlier.as_ref(), task).await?;
        if !session.args.approve.is_empty() {
            runner.chat.approve_all(&session.args.approve).await?;
        }
        for call in &session.args.deny {
            runner.chat.deny(call, "the user declined").await?;
        }
        Ok(runner.with_log())
    }

    /// A new run, whichever the command line names.
    pub(super) async fn open_new(session: &'a Session<'a>) -> Result<Self, Error> {
        Ok(Self::open_run(session, RunId::new(), None, None)
            .await?
            .with_log())
    }

    async fn open_run(
        session: &'a Session<'a>,
        id: RunId,
        earlier: Option<&Record>,
        task: Option<&str>,
    ) -> Result<Self, Error> {
        let project = session.project;
        let redactor = session.redactor;
        let client = session.client()?;
        let model = session.describe(&*client);
        let mut config = session.config_with(&*client);
        config.task = task.map(String::from);
        config.task_id = Some(id.to_string());
        let surroundings = earlier
            .and_then(|record| record.first_surroundings.clone())
            .unwrap_or_else(|| redactor.text(&instructions::surroundings(project)));
        let introduction = instructions::instructions(&config, &project.root)?;
        let introduction = session.catalog.with_instructions(introduction);
        let instructions = redactor.text(&format!("{}\n\n{surroundings}", introduction.trim_end()));
        let agent = config
            .agent_with_client(client, session.catalog.clone())?
            .instructions(&instructions)
            .map_output(session.output_filter())
            .build()
            .map_err(naming_prices)?;

        let runs = project.runs();
        let claim = runs.claim(&id)?;
        let own_record = runs.record(&id);
        if own_record.is_none() && earlier.is_some() {
            runs.take_over(&id).await?;
        }
        let chat = runs.conversation(&id).await?;

        let mut record = own_record.or(earlier.cloned()).unwrap_or_default();
        record.first_surroundings = Some(surroundings);
        record.config_file.clone_from(&project.named_config);
        record.flags = project.flags.without_secrets(|text| redactor.text(text));
        let reports = Reports::new(project, redactor, id.clone());
        Ok(Self {
            display: Display::new(session.args.json, redactor.clone()),
            log: Log::new(None, &config, redactor.clone()),
            session,
            id,
            record,
            config,
            instructions,
            model,
            agent,
            chat,
            reports,
            _claim: claim,
        })
    }

    fn with_log(mut self) -> Self {
        self.log = Log::new(
            self.reports.open_log(),
            &self.config,
            self.session.redactor.clone(),
        );
        self
    }

    pub(super) fn is_new(&self) -> bool {
        self.chat.is_empty()
    }

    /// Whether the model has yet to give its answer to the latest task.
    pub(super) fn is_unfinished(&self) -> bool {
        let history = self.chat.history();
        let is_answer = |last: &Message| last.role() == Role::Assistant && last.calls().is_empty();
        history.last().is_some_and(|last| !is_answer(last))
            || self.record.stop == Some(Ending::Unfinished.name())
    }

    /// What was piped in follows the task in its message, but is never a part of the instructions.
    pub(super) async fn prompt(&mut self, task: &str, piped: Option<&str>) -> Result<(), Error> {
        if self.is_new() {
            self.log.block("Instructions", &self.instructions);
        } else if self.record.is_task_unsaid {
            self.chat
                .push(format!("The task so far was:\n{}", self.record.task))
                .await?;
        }
        self.record.is_task_unsaid = false;
        task.clone_into(&mut self.record.task);
        self.record.piped = piped.map(|text| files::digest([text]));
        // A journal without a record could not be found again.
        if self.is_new() {
            self.save(None)?;
        }
        let message = match piped {
            Some(piped) => format!("{task}\n\n{piped}"),
            None => task.to_owned(),
        };
        self.log.block("Prompt", &message);
        self.chat.push(message).await?;
        self.tell_surroundings().await
    }

    /// A new date or branch comes as a message. In the instructions, it would void the provider's cache.
    async fn tell_surroundings(&mut self) -> Result<(), Error> {
        let now = instructions::surroundings(self.session.project);
        let now = self.session.redactor.text(&now);
        let record = &mut self.record;
        if record
            .latest_surroundings
            .as_ref()
            .or(record.first_surroundings.as_ref())
            == Some(&now)
        {
            return Ok(());
        }
        self.log.block("Notice", &now);
        self.chat.remind(&now).await?;
        record.latest_surroundings = Some(now);
        Ok(())
    }

    pub(super) fn show_total(&mut self) {
        self.display.total(&self.chat, self.config.max_cost);
    }

    pub(super) async fn add_opening(&mut self) -> Result<(), Error> {
        let opening = self
            .session
            .redactor
            .text(instructions::opening(&self.config));
        if opening.trim().is_empty() {
            return Ok(());
        }
        self.log.block("Prompt", &opening);
        self.chat.remind(opening).await
    }

    pub(super) fn announce(&mut self, is_new: bool) {
        let enabled = &self.session.enabled;
        let project = self.session.project;
        if project.root != project.started_in {
            terminal::note(&format!(
                "The project is {}, where its config is.",
                project.root.display()
            ));
        }
        self.display.start(&self.id, is_new, &self.model, enabled);
        for (server, tools) in &self.session.catalog.servers {
            let is_disabled = self
                .config
                .mcp_servers
                .get(server)
                .is_some_and(|keys| keys.disabled);
            if !is_disabled && !tools.iter().any(|tool| enabled.get(tool).is_some()) {
                terminal::note(&format!(
                    "No tool of the MCP server `{server}` is enabled: list `{server}` under `commands`."
                ));
            }
        }
    }

    /// Lets the agent work until it stops, and shows and records how that went.
    pub(super) async fn work(&mut self) -> Result<Exit, Error> {
        self.save(None)?;
        self.reports.write_metadata(&self.config);
        let mut spent = Spent::default();
        let ended = self.until_done(&mut spent).await;
        self.reports.write_memory(&self.instructions, &self.chat);
        let outcome = match ended {
            Ok(outcome) => outcome,
            Err(error) => {
                self.log.block("Stopped", &cause_chain(&error));
                self.save(Some("failed"))?;
                spent.usage += error.usage();
                self.display.failure(&spent);
                self.display.repeat_warnings();
                if !self.is_chat() {
                    self.say_how_to_go_on();
                }
                return Err(naming_prices(error));
            }
        };
        let ending = if self.lacks_end(&outcome) {
            Ending::Unfinished
        } else {
            Ending::Stopped(outcome.stop())
        };
        self.log.block("Stopped", &ending.to_string());
        self.save(Some(&ending.name()))?;
        self.display.end(&outcome, ending, &spent);
        self.display.repeat_warnings();
        if outcome.stop() == Stop::CostLimit {
            self.display
                .advise("The limit holds for the whole run: to go on, give a higher --max_cost.");
        }
        self.say_how_to_decide(outcome.pending());
        if !matches!(ending, Ending::Stopped(Stop::Finished | Stop::Waiting)) && !self.is_chat() {
            self.say_how_to_go_on();
        }
        if outcome.stop() == Stop::Waiting && self.session.signals.interrupted().is_cancelled() {
            return Ok(Exit::Interrupted);
        }
        Ok(ending.into())
    }

    fn say_how_to_decide(&mut self, pending: &[PendingCall]) {
        let go_on = self.command_to_go_on();
        let mut batch = Vec::new();
        for call in pending {
            let id = quote(call.id());
            if waits::is_a_wait(call) {
                self.display.advise(&format!(
                    "{}\n  To go on then:   {go_on}\n  To stop waiting: {go_on} --deny {id}",
                    waits::describe(call)
                ));
                continue;
            }
            let question = self.session.approver.question(call);
            self.display.advise(&format!(
                "{question}\n  To approve: {go_on} --approve {id}\n  To deny:    {go_on} --deny {id}"
            ));
            if may_be_in_a_batch(call) {
                batch.push(format!("--approve {id}"));
            }
        }
        if let count @ 2.. = batch.len() {
            self.display.advise(&format!(
                "To approve {count} calls at once: {go_on} {}",
                batch.join(" ")
            ));
        }
    }

    pub(super) fn say_how_to_go_on(&mut self) {
        if !self.is_new() {
            let chat = if self.is_chat() { " chat" } else { "" };
            self.display
                .advise(&format!("To go on: {}{chat}", self.command_to_go_on()));
        }
    }

    /// A model that stops without the `END` that it was asked for is told to go on.
    async fn until_done(&mut self, spent: &mut Spent) -> Result<Outcome, Error> {
        let mut reminders = 0;
        let mut waited_until = None;
        loop {
            terminal::check_output()?;
            let outcome = self
                .resume(self.config.max_steps().saturating_sub(spent.steps))
                .await?;
            spent.add(&outcome);
            // A wait that the run has left although its time is up would be left again.
            if outcome.stop() == Stop::Waiting
                && let Some((wait, deadline)) = waits::to_wait_out(outcome.pending())
                && waited_until.replace(deadline) != Some(deadline)
            {
                self.display.advise(&waits::describe(wait));
                let interrupted = self.session.signals.interrupted();
                let sleeping = interrupted.run_until_cancelled(waits::sleep_until(deadline));
                if sleeping.await.is_some() {
                    continue;
                }
            }
            let made_calls = outcome.steps() > 1;
            if made_calls {
                reminders = 0;
            }
            if !self.lacks_end(&outcome) || reminders == MAX_REMINDERS {
                return Ok(outcome);
            }
            reminders += 1;
            self.display.notice(GO_ON);
            self.log.block("Notice", GO_ON);
            self.chat.remind(GO_ON).await?;
        }
    }

    fn lacks_end(&self, outcome: &Outcome) -> bool {
        outcome.stop() == Stop::Finished && instructions::lacks_end(&self.config, outcome.text())
    }

    async fn resume(&mut self, steps_left: usize) -> Result<Outcome, Error> {
        let interrupted = self.session.signals.interrupted();
        let mut run = self.agent.resume(&self.chat).max_steps(steps_left);
        if self.session.approver.can_answer() {
            let approver = self.session.approver.clone();
            let chat = self.chat.clone();
            run = run.approver(move |call| approver.clone().decide(call, chat.clone()));
        }
        let mut events = run
            .cancel_on(interrupted.clone().cancelled_owned())
            .stream();
        while let Some(event) = events.next().await {
            match event? {
                Event::End { outcome, .. } => return Ok(*outcome),
                event => {
                    self.display.event(&event);
                    self.log.event(&event);
                }
            }
            if !interrupted.is_cancelled() {
                terminal::check_output()?;
            }
        }
        Err(Error::new(
            ErrorKind::Cancelled,
            "the run ended without an outcome",
        ))
    }

    fn save(&mut self, stop: Option<&str>) -> Result<(), Error> {
        self.record.stop = stop.map(String::from);
        self.session.project.runs().save(&self.id, &mut self.record)
    }

    fn is_chat(&self) -> bool {
        matches!(self.session.args.action, Some(Action::Chat { .. }))
    }

    /// The run keeps the other flags.
    fn command_to_go_on(&self) -> String {
        let args = self.session.args;
        let mut line = "fellow".to_owned();
        if let Some(file) = &args.config {
            line += &format!(" --config {}", quote(&file.to_string_lossy()));
        }
        if args.json {
            line += " --json";
        }
        if args.yes {
            line += " --yes";
        }
        format!("{line} --task_id {}", self.id)
    }
}

/// The library's advice for a missing price names a method, where the user has a config.
fn naming_prices(error: Error) -> Error {
    match error.message().split_once("`.price(") {
        Some((problem, _)) => Error::setup(format!("{problem}`prices` in the config")),
        None => error,
    }
}
