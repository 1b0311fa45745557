//! A workflow that drives any agent, one step for each activity. This is the file to copy.

use std::{convert::Infallible, mem::take, sync::Arc, time::Duration};

use anyhow::Context;
use fellow::{Agent, Conversation, Error, ErrorKind, Outcome, PostgresStore, Stop};
use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, ApplicationFailure, SyncWorkflowContext, WorkflowContext, WorkflowResult,
    activities::{ActivityContext, ActivityError},
};

/// How soon a dead worker is noticed. Its lease should last no longer.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// The worker's `max_heartbeat_throttle_interval`. Without that, the SDK holds heartbeats back for
/// 8 of the 10 seconds, and a short stall times a healthy step out.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const STEP_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(30);
/// About 40 steps, which a new worker replays in a moment.
const MAX_HISTORY_EVENTS: u32 = 250;

/// What is left to do in the conversation that has the workflow's id.
#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    pub prompt: Option<String>,
    #[serde(default)]
    pub decisions: Vec<Decision>,
    /// The agent's own limits start afresh with every step, so the workflow counts.
    pub max_steps: usize,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approve {
        call: String,
        /// That of the pending call. If the call has to wait again, a retry does not approve it.
        #[serde(default)]
        revision: u32,
    },
    Deny {
        call: String,
        reason: String,
    },
}

/// What the activity gets.
#[derive(Serialize, Deserialize)]
pub struct Step {
    task: Task,
    /// It stays the same when Temporal retries the activity or the whole workflow.
    prompt_key: String,
}

#[workflow]
#[derive(Default)]
pub struct AgentRun {
    decisions: Vec<Decision>,
}

#[workflow_methods]
impl AgentRun {
    #[run]
    pub async fn run(ctx: &mut WorkflowContext<Self>, mut task: Task) -> WorkflowResult<Stop> {
        loop {
            task.decisions
                .extend(ctx.state_mut(|run| take(&mut run.decisions)));
            if ctx.history_length() >= MAX_HISTORY_EVENTS {
                ctx.continue_as_new(task.clone(), Default::default())?;
            }
            let options = ActivityOptions::with_start_to_close_timeout(STEP_TIMEOUT)
                .heartbeat_timeout(HEARTBEAT_TIMEOUT)
                .retry_policy(
                    RetryPolicy::builder()
                        .maximum_interval(LONGEST_RETRY_PAUSE)
                        .build(),
                );
            let step = Step {
                task: task.clone(),
                prompt_key: ctx.info().first_execution_run_id().to_owned(),
            };
            let (stop, steps) = ctx
                .execute_activity(Steps::step, step, options.build())
                .await?;
            let max_steps = task.max_steps.saturating_sub(steps);
            task = Task {
                prompt: None,
                decisions: Vec::new(),
                max_steps,
            };
            match stop {
                Stop::Stepped => {}
                Stop::Waiting => ctx.wait_condition(|run| !run.decisions.is_empty()).await?,
                stop => return Ok(stop),
            }
        }
    }

    #[signal]
    pub fn decide(&mut self, _ctx: &mut SyncWorkflowContext<Self>, decision: Decision) {
        self.decisions.push(decision);
    }
}

pub struct Steps {
    pub agent: Agent,
    pub store: PostgresStore,
}

#[activities]
impl Steps {
    /// Gives why the step stopped, and how many replies it got. All else stays in PostgreSQL.
    #[activity]
    pub async fn step(
        self: Arc<Self>,
        ctx: ActivityContext,
        step: Step,
    ) -> Result<(Stop, usize), ActivityError> {
        let id = ctx
            .info()
            .workflow_id
            .as_deref()
            .context("a step needs a workflow")?;
        let outcome = tokio::select! {
            outcome = self.advance(id, step, ctx.clone()) => outcome.map_err(failure)?,
            Err(error) = heartbeat(&ctx) => return Err(error),
        };
        match outcome.stop() {
            Stop::Cancelled => Err(ActivityError::cancelled()),
            stop => Ok((stop, outcome.steps())),
        }
    }
}

impl Steps {
    /// Every part of this is safe to repeat.
    async fn advance(&self, id: &str, step: Step, ctx: ActivityContext) -> Result<Outcome, Error> {
        let Step { task, prompt_key } = step;
        let chat = Conversation::open(self.store.clone(), id).await?;
        if let Some(prompt) = task.prompt {
            chat.push_once(prompt_key, prompt).await?;
        }
        for decision in task.decisions {
            let decided = match decision {
                Decision::Approve { call, revision } => {
                    chat.approve(&call).revision(revision).await
                }
                Decision::Deny { call, reason } => chat.deny(&call, reason).await,
            };
            match decided {
                // An earlier attempt, or somebody else, has decided first.
                Err(error) if error.kind() == ErrorKind::NotPending => {}
                decided => decided?,
            }
        }
        let step = if task.max_steps > 0 {
            self.agent.step(&chat)
        } else {
            // Runs a call that was approved, but asks the model nothing more.
            self.agent.resume(&chat).max_steps(0)
        };
        step.cancel_on(async move { ctx.cancelled().await }).await
    }
}

async fn heartbeat(ctx: &ActivityContext) -> Result<Infallible, ActivityError> {
    loop {
        ctx.record_heartbeat(()).await?;
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
    }
}

/// `Busy` is retried too: it is how a dead worker's lease looks until it expires.
fn failure(error: Error) -> ApplicationFailure {
    let is_final = !error.is_retryable() && error.kind() != ErrorKind::Busy;
    let wait = error.retry_after();
    ApplicationFailure::builder(error)
        .non_retryable(is_final)
        .maybe_next_retry_delay(wait)
        .build()
}
