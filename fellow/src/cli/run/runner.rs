//! A run that this process has open: its agent, its conversation, its record and its output.

use serde_json::json;

use super::{
    display::{Display, Spent},
    instructions::{self, GO_ON},
    log::Log,
    reports::Reports,
};
use crate::{
    Agent, Config, Conversation, Error, ErrorKind, Event, Outcome, Role, Stop,
    builtins::quote,
    cli::{
        args::Action,
        exit::Exit,
        session::Session,
        stored::{Claim, Record, RunId},
        system::terminal,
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
        let redactor = session.redactor;
        let id = project.run_id.clone().unwrap_or_else(RunId::new);
        let client = session.client()?;
        let mut config = session.config_with(&*client);
        config.task = task.map(String::from);
        config.task_id = Some(id.to_string());
        let instructions = redactor.text(&instructions::instructions(&config, &project.root)?);
        let mut builder = config
            .agent_with_client(client, session.catalog.clone())?
            .instructions(&instructions)
            .map_output(session.output_filter());
        if session.approver.can_answer() {
            let approver = session.approver.clone();
            builder = builder.approver(move |call| approver.clone().decide(call));
        }
        let agent = builder.build()?;

        let runs = project.runs();
        let claim = runs.claim(&id)?;
        let own_record = runs.record(&id);
        if own_record.is_none() && project.earlier.is_some() {
            runs.take_over(&id).await?;
        }
        let chat = runs.conversation(&id).await?;
        for call in &session.args.approve {
            chat.approve(call).await?;
        }
        for call in &session.args.deny {
            chat.deny(call, "the user declined").await?;
        }

        let mut record = own_record.or(project.earlier.clone()).unwrap_or_default();
        record.config_file.clone_from(&project.named_config);
        record.flags = project.flags.without_secrets(|text| redactor.text(text));
        let reports = Reports::new(project, redactor, id.clone());
        Ok(Self {
            display: Display::new(session.args.json, redactor.clone()),
            log: Log::new(reports.open_log(), &config, redactor.clone()),
            session,
            id,
            record,
            config,
            instructions,
            agent,
            chat,
            reports,
            _claim: claim,
        })
    }

    pub(super) fn is_new(&self) -> bool {
        self.chat.is_empty()
    }

    /// Whether the model has yet to give its answer to the latest task.
    pub(super) fn is_unfinished(&self) -> bool {
        let history = self.chat.history();
        history
            .last()
            .is_some_and(|last| last.role() != Role::Assistant || !last.calls().is_empty())
    }

    pub(super) async fn prompt(&mut self, task: &str) -> Result<(), Error> {
        if self.is_new() {
            self.log.block("Instructions", &self.instructions);
        } else if self.record.is_task_unsaid {
            self.chat
                .push(format!("The task so far was:\n{}", self.record.task))
                .await?;
        }
        self.record.is_task_unsaid = false;
        task.clone_into(&mut self.record.task);
        // A journal without a record could not be found again.
        if self.is_new() {
            self.save(None)?;
        }
        self.chat.push(task).await?;
        self.log.block("Prompt", task);
        Ok(())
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
        self.display.start(&self.id, is_new, enabled);
        for (server, tools) in &self.session.catalog.servers {
            if !tools.iter().any(|tool| enabled.get(tool).is_some()) {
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
                if !self.is_chat() {
                    self.say_how_to_go_on();
                }
                return Err(error);
            }
        };
        let stop = outcome.stop();
        self.log.block("Stopped", &stop.to_string());
        self.save(json!(stop).as_str())?;
        self.display.end(&outcome, &spent);
        let go_on = self.command_to_go_on();
        for call in outcome.pending() {
            let question = self.session.approver.question(call);
            let id = quote(call.id());
            self.display.advise(&format!(
                "{question}\n  To approve: {go_on} --approve {id}\n  To deny:    {go_on} --deny {id}"
            ));
        }
        if !matches!(stop, Stop::Finished | Stop::Waiting) && !self.is_chat() {
            self.say_how_to_go_on();
        }
        Ok(stop.into())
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
        loop {
            terminal::check_output()?;
            let outcome = self
                .resume(self.config.max_steps().saturating_sub(spent.steps))
                .await?;
            spent.add(&outcome);
            let made_calls = outcome.steps() > 1;
            if made_calls {
                reminders = 0;
            }
            let lacks_end = outcome.stop() == Stop::Finished
                && instructions::lacks_end(&self.config, outcome.text());
            if !lacks_end || reminders == MAX_REMINDERS {
                return Ok(outcome);
            }
            reminders += 1;
            self.display.notice(GO_ON);
            self.log.block("Notice", GO_ON);
            self.chat.remind(GO_ON).await?;
        }
    }

    async fn resume(&mut self, steps_left: usize) -> Result<Outcome, Error> {
        let interrupted = self.session.signals.interrupted();
        let run = self.agent.resume(&self.chat).max_steps(steps_left);
        let mut events = run
            .cancel_on(interrupted.clone().cancelled_owned())
            .stream();
        while let Some(event) = events.next().await {
            match event? {
                Event::End { outcome } => return Ok(*outcome),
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
        matches!(self.session.args.action, Some(Action::Chat))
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
