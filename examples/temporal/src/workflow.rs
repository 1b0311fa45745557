//! A conversation's workflow: take a turn, and sleep until the next deadline or a signal.

use std::time::Duration;

use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, CancellableFuture, SyncWorkflowContext, WorkflowContext, WorkflowResult,
    workflows::select,
};

use crate::activity::{HEARTBEAT_TIMEOUT, Turns};

/// The heartbeat finds a dead worker, and an agent has limits of its own, so this is only a last resort.
const LONGEST_TURN: Duration = Duration::from_hours(7 * 24);
const LONGEST_SLEEP: Duration = Duration::from_hours(30 * 24);
/// Most retries are for a sender who still has the lease, and lets go in a moment.
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(2);
/// How long after its announcement an item of the inbox has been stored, if it ever is.
const LONGEST_POST: Duration = Duration::from_secs(60);
const MAX_HISTORY_EVENTS: u32 = 250;

#[workflow]
#[derive(Default)]
pub struct FellowConversation {
    is_woken: bool,
    /// Set from the announcement of an item until the workflow has slept for [`LONGEST_POST`].
    expects_an_item: bool,
}

#[workflow_methods]
impl FellowConversation {
    /// It gets the conversation's id, and whether the workflow that it continues expected an item.
    /// It ends when nothing has a deadline, since the next signal starts it anew.
    #[run]
    pub async fn run(ctx: &mut WorkflowContext<Self>, input: (String, bool)) -> WorkflowResult<()> {
        let (id, expected_an_item) = input;
        ctx.state_mut(|state| state.expects_an_item |= expected_an_item);
        loop {
            let expects_an_item = ctx.state(|state| state.expects_an_item);
            ctx.state_mut(|state| state.is_woken = false);
            let mut pause = ctx
                .execute_activity(Turns::take_turn, id.clone(), activity_options())
                .await?;
            if expects_an_item {
                pause = Some(pause.unwrap_or(LONGEST_POST).min(LONGEST_POST));
            }
            match pause {
                _ if ctx.state(|state| state.is_woken) => {}
                None => return Ok(()),
                Some(Duration::ZERO) => {}
                Some(pause) => {
                    let mut timer = std::pin::pin!(ctx.timer(pause.min(LONGEST_SLEEP)));
                    select! {
                        woken = ctx.wait_condition(|state| state.is_woken) => {
                            woken?;
                            timer.cancel();
                        }
                        _ = timer => {
                            if pause >= LONGEST_POST {
                                ctx.state_mut(|state| state.expects_an_item &= state.is_woken);
                            }
                        }
                    }
                }
            }
            if ctx.history_length() >= MAX_HISTORY_EVENTS {
                let expects_an_item = ctx.state(|state| state.expects_an_item);
                ctx.continue_as_new((id.clone(), expects_an_item), Default::default())?;
            }
        }
    }

    /// Something has changed, or is about to under a lease that the sender holds.
    #[signal]
    pub fn wake(&mut self, _ctx: &mut SyncWorkflowContext<Self>, expects_an_item: bool) {
        self.is_woken = true;
        self.expects_an_item |= expects_an_item;
    }
}

fn activity_options() -> ActivityOptions {
    let retries = RetryPolicy::builder()
        .initial_interval(FIRST_RETRY_PAUSE)
        .maximum_interval(LONGEST_RETRY_PAUSE);
    ActivityOptions::with_start_to_close_timeout(LONGEST_TURN)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .retry_policy(retries.build())
        .build()
}
