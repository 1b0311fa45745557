//! An agent as a command of another.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use tracing::Instrument;

use super::{
    budget::is_a_budgets, handle::Agent, main_loop::MainLoop, settings::Settings, state::AgentState,
};
use crate::{
    call::{Context, Hold, MAX_DEPTH},
    command::{Command, SubAgent},
    error::{Error, ErrorKind},
    journal::{Entry, Stop},
    message::Message,
    metrics,
    output::{CommandError, CommandOutput},
    trace,
};

#[derive(Deserialize, JsonSchema)]
struct Delegation {
    /// The whole task, with all that is needed for it: the agent sees nothing else
    task: String,
}

impl Agent {
    /// This agent as a command with one field, `task`. Each call has messages of its own, and its
    /// answer is the result.
    ///
    /// Its work is recorded in the caller's conversation, so it goes on after a crash, and its calls
    /// can wait for an approval. It counts toward the caller's usage and limits, shows in the
    /// caller's events as [`Event::Nested`](crate::Event::Nested), and is cancelled with it. The
    /// caller's state, approver, hooks and policies for every command apply inside.
    ///
    /// ```
    /// # use fellow::{Agent, testing::ScriptedClient};
    /// # let client = ScriptedClient::new();
    /// let clerk = Agent::builder(client.clone()).instructions("You handle refunds.").build()?;
    /// let desk = Agent::builder(client).commands(clerk.into_command("clerk", "Handles refunds.")).build()?;
    /// # Ok::<(), fellow::Error>(())
    /// ```
    pub fn into_command(self, name: impl Into<String>, description: impl Into<String>) -> Command {
        let name = name.into();
        let mut settings = Arc::unwrap_or_clone(self.0);
        settings.name.get_or_insert_with(|| name.as_str().into());

        let mut unpriced: Vec<_> = settings.all_clients().cloned().collect();
        unpriced.retain(|client| !settings.limits.prices.contains_key(client.model()));
        let agent = SubAgent {
            rules: settings.rules.clone(),
            unpriced_clients: unpriced,
        };
        let handler =
            move |input: Delegation, context| serve(settings.clone(), input.task, context);
        Command::new(name, description, handler)
            .resumable()
            .served_by(agent)
    }
}

fn serve(settings: Settings, task: String, outer: Context) -> BoxFuture<'static, CommandOutput> {
    Box::pin(async move {
        if outer.depth() > MAX_DEPTH {
            let message = format!("not run: agents are nested more than {MAX_DEPTH} deep");
            return CommandOutput::error(message);
        }
        let context = outer.for_sub_agent(AgentState::within(&outer, settings));
        let working = work(&context, task, &outer);
        let ended = outer.run_or_park(working).await;
        ended.unwrap_or_else(|| CommandOutput::error("cancelled: the agent was stopped"))
    })
}

async fn work(context: &Context, task: String, outer: &Context) -> Result<CommandOutput, Hold> {
    let agent = context.agent();
    let settings = &agent.settings;
    let conversation = agent.run.conversation.id();
    let span = trace::run_span(
        settings.name.as_deref(),
        &*settings.clients[0],
        conversation,
    );
    let began = metrics::start();
    let ended = go_on(context, task, outer).instrument(span.clone()).await;
    metrics::record_run(settings.name.as_deref(), ended.as_ref().err(), began);
    trace::record_usage(&span, agent.meter().spent().total);

    let failure = match ended {
        Ok(Ok((Stop::Finished, answer))) => return Ok(CommandOutput::success(answer)),
        Ok(Ok((stop, text))) if text.is_empty() => {
            CommandError::new(format!("the agent stopped early: {stop}"))
        }
        Ok(Ok((stop, text))) => CommandError::new(format!(
            "the agent stopped early: {stop}. It last said: {text}"
        )),
        Ok(Err(hold)) => return Err(hold),
        // Nothing more can be recorded, so its work is left as it is for the next run.
        Err(_) if agent.writer.check().is_err() => return Err(Hold::Stopped),
        // It is the run that fails. A later one takes this agent up where it stands, if it can.
        Err(error) if is_a_budgets(&error) => {
            trace::record_error(&span, &error);
            agent.run.fail_with(error.duplicate());
            if outer.can_wait() {
                return Err(Hold::Waits);
            }
            CommandError::new(format!("the agent failed: {error}")).with_source(error)
        }
        Err(error) => {
            trace::record_error(&span, &error);
            // The agent above must not finish what a provider's policy has stopped.
            if matches!(error.kind(), ErrorKind::Command | ErrorKind::SafetyPolicy) {
                return Ok(CommandError::fatal(error.to_string())
                    .with_source(error)
                    .into());
            }
            CommandError::new(format!("the agent failed: {error}")).with_source(error)
        }
    };
    Ok(failure.into())
}

/// Runs the agent from its last entry. Gives how it stopped and its text, unless it is held.
async fn go_on(
    context: &Context,
    task: String,
    outer: &Context,
) -> Result<Result<(Stop, String), Hold>, Error> {
    let agent = context.agent();
    if let Err(error) = agent.check_setup() {
        let has_go_ahead = agent.writer.read(|facts| {
            let call = agent.serves().and_then(|call| facts.calls.open(call.index));
            call.is_some_and(|call| facts.calls.has_go_ahead(call))
        });
        if has_go_ahead {
            return Ok(Err(outer.block(error.message())));
        }
        return Err(error);
    }
    if agent.thread(|thread| thread.is_empty()) {
        agent.add(Entry::Prompt {
            message: Message::user(task),
            key: None,
            run: None,
        })?;
    }
    if agent.thread(|thread| thread.ending.is_none()) {
        let ending = MainLoop::new(context.clone()).drive().await?;
        match ending.stop {
            Stop::Waiting => return Ok(Err(Hold::Waits)),
            Stop::Cancelled => return Ok(Err(Hold::Stopped)),
            Stop::Stopped if outer.is_stopping() => return Ok(Err(Hold::Stopped)),
            _ => agent.add(Entry::RunEnded(Box::new(ending)))?,
        }
    }
    Ok(agent.thread(|thread| {
        let (stop, text) = thread.ending.clone().ok_or(Hold::Stopped)?;
        let last_reply = thread.last_reply.as_ref();
        let last_text = || last_reply.map(|reply| reply.message().text().into_owned());
        Ok((stop, text.or_else(last_text).unwrap_or_default()))
    }))
}
