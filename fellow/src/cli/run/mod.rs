//! Runs a task, or goes on with one.

mod display;
mod log;
mod record;
mod task;

use std::sync::Arc;

use super::{Exit, approval, session::Session, terminal};
use crate::{
    agent::{Agent, Event, Outcome, Stop},
    client::{Client, Usage},
    config::Config,
    conversation::Conversation,
    error::{Error, ErrorKind, cause_chain},
    yaml::TASK_PLACEHOLDER,
};
use display::Display;
use log::Log;
pub(super) use task::{Task, config_file_of};

const MAX_REMINDERS: usize = 3;

/// The runs of the agent that one command line makes: more than one if the model is told to go on.
struct Runs<'a> {
    session: &'a Session<'a>,
    agent: Agent,
    chat: Conversation,
    display: Display,
    log: Log,
    usage: Usage,
    steps: usize,
    reminders: usize,
}

pub(super) async fn run(session: &Session<'_>, task: &Task) -> Result<Exit, Error> {
    let (args, config) = (session.args, &session.project.config);
    let client = client(session)?;
    let agent = agent(session, client.clone())?;
    let chat = task.conversation().await?;
    let log = Log::open(config, task, session.redactor.clone())?;
    let display = Display::new(args.json, session.redactor.clone());
    let (usage, steps, reminders) = Default::default();
    let mut runs = Runs {
        session,
        agent,
        chat,
        display,
        log,
        usage,
        steps,
        reminders,
    };

    for id in &args.approve {
        runs.chat.approve(id).await?;
    }
    for id in &args.deny {
        runs.chat.deny(id, "the user declined").await?;
    }
    let is_new = runs.chat.is_empty();
    if is_new {
        runs.log.block("Instructions", &config.introduction());
        runs.prompt(&first_prompt(config, task)).await?;
    } else if task.is_follow_up() {
        runs.prompt(task.text()).await?;
    }
    task.save(session.project)?;
    record::write_metadata(session, task, client.model())?;
    runs.display.start(task, !is_new, &session.enabled);
    warn_of_idle_servers(session);

    let ended = runs.until_done().await;
    runs.log.block(
        "Stopped",
        &ended.as_ref().map_or_else(
            |error| cause_chain(error),
            |outcome| outcome.stop().to_string(),
        ),
    );
    let is_busy = ended
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::Busy);
    if !is_busy && let Err(error) = record::write_memory(session, task, &runs.chat) {
        terminal::error(error.message());
    }
    let go_on = session.redactor.text(task.command_to_go_on(args));
    let outcome =
        ended.inspect_err(|error| runs.display.failure(runs.usage + error.usage(), &go_on))?;
    runs.display.end(&outcome, runs.usage, runs.steps, &go_on);
    Ok(match outcome.stop() {
        Stop::Finished => Exit::Finished,
        Stop::Waiting => Exit::Waiting,
        Stop::StepLimit
        | Stop::CostLimit
        | Stop::TokenLimit
        | Stop::TimeLimit
        | Stop::Loop
        | Stop::CutOff => Exit::Limit,
        Stop::Cancelled => Exit::Interrupted,
        Stop::Refused
        | Stop::EmptyReply
        | Stop::LeakedCall
        | Stop::InvalidOutput
        | Stop::Stepped
        | Stop::Stopped
        | Stop::Rejected => Exit::Failed,
    })
}

fn client(session: &Session<'_>) -> Result<Arc<dyn Client>, Error> {
    session.client().map_err(|error| {
        // The library's advice on a missing key is for programmers.
        match error.message().strip_suffix("call `api_key`") {
            Some(start) => Error::setup(format!("{start}store it with `fellow add-secret`")),
            None => session.folders.explain_unknown(error),
        }
    })
}

fn agent(session: &Session<'_>, client: Arc<dyn Client>) -> Result<Agent, Error> {
    let config = &session.project.config;
    let builder = config.agent_with_client(client, session.catalog.clone())?;
    let builder = builder
        .instructions(config.introduction())
        .map_output(session.output_filter());
    approval::approver(session.args)
        .into_iter()
        .fold(builder, |builder, approver| builder.approver(approver))
        .build()
}

fn first_prompt(config: &Config, task: &Task) -> String {
    match config.opening() {
        opening if opening.trim().is_empty() => task.text().to_owned(),
        opening if config.introduction_prompt.contains(TASK_PLACEHOLDER) => opening.to_owned(),
        opening => format!("{}\n\n{opening}", task.text()),
    }
}

fn warn_of_idle_servers(session: &Session<'_>) {
    for (server, tools) in &session.catalog.servers {
        if !tools.iter().any(|tool| session.enabled.get(tool).is_some()) {
            terminal::note(&format!(
                "No tool of the MCP server `{server}` is enabled: list `{server}` under `commands`."
            ));
        }
    }
}

impl Runs<'_> {
    async fn prompt(&mut self, text: &str) -> Result<(), Error> {
        self.chat.push(text).await?;
        self.log.block("Prompt", text);
        Ok(())
    }

    async fn until_done(&mut self) -> Result<Outcome, Error> {
        let asks_for_end =
            words(&self.session.project.config.introduction_prompt).any(|word| word == "END");
        loop {
            let outcome = self.resume().await?;
            let lacks_end = asks_for_end && words(outcome.text()).next_back() != Some("END");
            if outcome.stop() != Stop::Finished || !lacks_end || self.reminders == MAX_REMINDERS {
                return Ok(outcome);
            }
            self.reminders += 1;
            self.display.event(&Event::Notice {
                text: Config::GO_ON.to_owned(),
            });
            self.prompt(Config::GO_ON).await?;
        }
    }

    async fn resume(&mut self) -> Result<Outcome, Error> {
        let steps_left = self
            .session
            .project
            .config
            .max_steps()
            .saturating_sub(self.steps);
        let interrupted = self.session.interrupted.clone().cancelled_owned();
        let mut events = self
            .agent
            .resume(&self.chat)
            .max_steps(steps_left)
            .cancel_on(interrupted)
            .stream();
        while let Some(event) = events.next().await {
            match event? {
                Event::End { outcome } => {
                    self.usage += outcome.usage();
                    self.steps += outcome.steps();
                    return Ok(*outcome);
                }
                event => {
                    if matches!(event, Event::Call { .. }) {
                        self.reminders = 0;
                    }
                    self.display.event(&event);
                    self.log.event(&event);
                }
            }
        }
        Err(Error::new(
            ErrorKind::Cancelled,
            "the run ended without an outcome",
        ))
    }
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '_')
        .filter(|word| !word.is_empty())
}
