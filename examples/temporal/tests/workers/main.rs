//! The demo's real binary, against real servers that `.ci/slow/temporal` starts.
#![cfg(unix)]

mod scenarios;
#[path = "../../../../fellow/tests/support/server.rs"]
mod server;
mod stage;
mod workflows;

/// Makes two tests of each scenario: one under Fellow's own worker, and one under Temporal.
macro_rules! under_both {
    ($($scenario:ident,)*) => {$(
        mod $scenario {
            use crate::{scenarios::$scenario, stage::Scheduler};

            #[tokio::test]
            #[ignore = "needs PostgreSQL; .ci/slow/temporal runs it"]
            async fn under_a_worker() {
                $scenario(Scheduler::Worker).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL and Temporal; .ci/slow/temporal runs it"]
            async fn under_temporal() {
                $scenario(Scheduler::Temporal).await;
            }
        }
    )*};
}

under_both! {
    a_killed_worker_is_replaced_and_an_approval_outlasts_both,
    the_first_decision_counts_even_if_no_worker_is_there,
    a_wait_ends_by_its_signal_or_its_deadline_while_the_chat_goes_on,
    a_cancellation_reaches_a_slow_run_and_a_message_starts_the_next,
    a_worker_that_is_interrupted_hands_its_run_on,
    an_error_that_may_pass_is_tried_again_and_one_that_will_not_halts,
}
