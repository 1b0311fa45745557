//! The loop of every agent: decide, do, append.

use std::{future::pending, pin::pin};

use super::{
    decide::{Next, decide},
    driver::Driver,
};
use crate::{
    error::{Error, ErrorKind},
    journal::{Ending, Entry, Stop},
};

impl Driver {
    /// Runs the loop to its end, within the run's time. `may_finish` has the last word on an answer.
    pub(super) async fn drive(&mut self, may_finish: impl Fn() -> bool) -> Result<Ending, Error> {
        let context = self.context.clone();
        let cancelled_for = self.cancelled_for.clone();
        let max_time = self.settings.max_time;
        let out_of_time = async {
            match max_time {
                Some(time) => context.scope().clock.sleep(time).await,
                None => pending().await,
            }
        };
        let mut looping = pin!(self.main_loop(may_finish));
        tokio::select! {
            biased;
            () = out_of_time => {
                if !context.is_cancelled() {
                    cancelled_for.get_or_init(|| Stop::TimeLimit);
                    context.token().cancel();
                }
                looping.await
            }
            ended = &mut looping => ended,
        }
    }

    async fn main_loop(&mut self, may_finish: impl Fn() -> bool) -> Result<Ending, Error> {
        loop {
            let standing = self.standing()?;
            let conversation = self.scope().conversation();
            match conversation.read(|facts| decide(facts, &self.settings, &standing)) {
                Next::Ask => self.ask().await?,
                Next::Call(batch) => self.run_calls(batch).await?,
                Next::Compact(compaction) => Box::pin(self.compact(compaction)).await?,
                Next::TellSettled => Box::pin(self.tell_settled()).await?,
                Next::Record(entry) => self.scope().add(entry)?,
                Next::Finish(_) if !may_finish() => {}
                Next::Finish(answer) => return Ok(self.ending(Stop::Finished, Some(answer))),
                Next::Stop(stop) => return Ok(self.ending(stop, None)),
                Next::GiveUp(stop) => {
                    self.scope().add(Entry::GaveUp)?;
                    return Ok(self.ending(stop, None));
                }
                Next::Overflow => {
                    let unnamed =
                        || Error::new(ErrorKind::ContextOverflow, "the request is too large");
                    let overflow = self.overflow.take().unwrap_or_else(unnamed);
                    return Err(self.too_large(overflow));
                }
            }
            // Other tasks, and a cancellation, get their turn even if nothing here waits.
            tokio::task::coop::consume_budget().await;
        }
    }
}
