//! The loop of every agent: decide, do, append.

use std::{future::pending, pin::pin};

use foldhash::HashSet;

use super::{
    compaction,
    decide::{Next, Standing, decide},
    options::EarlierCalls,
    settings::Settings,
    state::AgentState,
    summary::SummaryBackoff,
};
use crate::{
    call::Context,
    conversation::Arrivals,
    error::{Error, ErrorKind},
    journal::{CallIndex, Ending, Entry, Facts, Stop, Time},
};

/// What the loop of one agent remembers from step to step. The next run starts afresh.
pub(super) struct MainLoop {
    pub(super) context: Context,
    pub(super) earlier_calls: EarlierCalls,
    /// How many replies the run may get, and how it stops then.
    pub(super) step_limit: (usize, Stop),
    pub(super) steps: usize,
    /// The calls that have gone as far as they can in this run.
    pub(super) held: HashSet<CallIndex>,
    /// What had arrived, and what time it was, when the loop last decided.
    arrivals_seen: Arrivals,
    decided_at: Time,
    /// Whether this is a worker's run in a halted conversation, for its calls in the background.
    pub(super) keeps_the_halt: bool,
    /// The provider's refusal of the last request as too large.
    pub(super) overflow: Option<Error>,
    pub(super) summary_backoff: SummaryBackoff,
    /// Whether a budget has refused a request.
    pub(super) is_over_budget: bool,
    /// Why a hook has stopped the run.
    pub(super) hooks_reason: Option<String>,
    /// What had arrived of a reply when the run was cancelled.
    pub(super) partial_text: String,
    overhead: usize,
}

impl MainLoop {
    pub(super) fn new(context: Context) -> Self {
        let settings = &context.agent().settings;
        let overhead = match settings.context_budget {
            Some(_) => compaction::overhead(settings),
            None => 0,
        };
        Self {
            earlier_calls: EarlierCalls::default(),
            step_limit: (settings.max_steps, Stop::StepLimit),
            steps: 0,
            held: HashSet::default(),
            arrivals_seen: Arrivals::default(),
            decided_at: Time::default(),
            keeps_the_halt: false,
            overflow: None,
            summary_backoff: SummaryBackoff::default(),
            is_over_budget: false,
            hooks_reason: None,
            partial_text: String::new(),
            overhead,
            context,
        }
    }

    pub(super) fn agent(&self) -> &AgentState {
        self.context.agent()
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.agent().settings
    }

    /// Runs the loop to its end, within the run's time.
    pub(super) async fn drive(&mut self) -> Result<Ending, Error> {
        let context = self.context.clone();
        let max_time = self.settings().max_time;
        let out_of_time = async {
            match max_time {
                Some(time) => context.run().clock.sleep(time).await,
                None => pending().await,
            }
        };
        let mut looping = pin!(self.main_loop());
        tokio::select! {
            biased;
            () = out_of_time => {
                if !context.is_cancelled() {
                    context.agent().live().cancelled_for = Some(Stop::TimeLimit);
                    context.token().cancel();
                }
                looping.await
            }
            ended = &mut looping => ended,
        }
    }

    async fn main_loop(&mut self) -> Result<Ending, Error> {
        loop {
            self.look_for_news();
            let standing = self.standing()?;
            match self
                .agent()
                .writer
                .read(|facts| decide(facts, self.settings(), &standing))
            {
                Next::Ask => self.ask().await?,
                Next::Call(batch) => {
                    self.recall_chosen_client().await?;
                    self.run_calls(batch).await?;
                }
                Next::Compact(compaction) => Box::pin(self.compact(compaction)).await?,
                Next::TellSettled => Box::pin(self.tell_settled()).await?,
                Next::Record(entry) => self.agent().add(entry)?,
                Next::TakeSteeringAsPrompt => self.take_steering_as_prompt()?,
                Next::Finish(_) | Next::Stop(Stop::Waiting) | Next::StayHalted
                    if !self.may_end() => {}
                Next::StayHalted => {
                    let ending = self.ending(Stop::Stopped, None);
                    return Ok(Ending {
                        background_only: true,
                        ..ending
                    });
                }
                Next::Finish(answer) => return Ok(self.ending(Stop::Finished, Some(answer))),
                Next::Stop(stop) => return Ok(self.ending(stop, None)),
                Next::GiveUp(stop) => {
                    self.agent().add(Entry::GaveUp)?;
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

    /// A decision, a signal or a deadline gives the held calls another go. A sub-agent leaves that to
    /// the root agent, which takes its call up again.
    fn look_for_news(&mut self) {
        let agent = self.context.agent();
        if agent.serves().is_some() {
            return;
        }
        let before = std::mem::replace(&mut self.arrivals_seen, agent.run.reception.arrivals());
        let earlier = std::mem::replace(&mut self.decided_at, Time::now());
        if self.held.is_empty() {
            return;
        }
        let has_passed = |facts: &Facts| facts.calls.has_deadline_between(earlier, self.decided_at);
        if before.answers != self.arrivals_seen.answers || agent.writer.read(has_passed) {
            self.held.clear();
        }
    }

    /// False if something has arrived since the loop decided to end.
    fn may_end(&self) -> bool {
        let agent = self.agent();
        agent.serves().is_some()
            || agent
                .run
                .reception
                .close_unless_more_than(self.arrivals_seen)
    }

    /// Whether a call in the background can go on, now that the loop has ended without getting to it.
    pub(super) fn leaves_background_work(&self, has_failed: bool) -> bool {
        let agent = self.agent();
        let has_unseen_answer =
            agent.run.reception.arrivals().answers != self.arrivals_seen.answers;
        // Such a call may be the very cause of the failure, and would then never cease to be due.
        if has_failed && !has_unseen_answer {
            return false;
        }
        agent.writer.read(|facts| {
            let mut background = facts.calls.background();
            background.any(|call| {
                let is_new = has_unseen_answer || !self.held.contains(&call.node.index);
                is_new && facts.can_go_on(call, Time::now())
            })
        })
    }

    fn take_steering_as_prompt(&mut self) -> Result<(), Error> {
        self.held.clear();
        let mut writing = self.context.agent().writer.lock();
        // That would undo a stop or a cancellation that has just come.
        if self.context.is_cancelled() || self.context.is_stopping() {
            return Ok(());
        }
        let entries = writing.facts().entries_for_unread_steering();
        writing.add_from_host(Ok(entries), None)
    }

    fn standing(&self) -> Result<Standing<'_>, Error> {
        let agent = self.agent();
        agent.writer.check()?;
        agent.take_fatal()?;
        if agent.serves().is_none() {
            agent.run.take_failure()?;
        }
        let halt = if self.context.is_cancelled() {
            Some(agent.live().cancelled_for.unwrap_or(Stop::Cancelled))
        } else if self.context.is_stopping() || self.hooks_reason.is_some() {
            Some(Stop::Stopped)
        } else {
            None
        };
        let (max_steps, at_step_limit) = self.step_limit;
        let mut limit = agent.meter().reached_limit()?;
        if self.is_over_budget {
            limit = Some(Stop::CostLimit);
        }
        if self.steps >= max_steps {
            limit.get_or_insert(at_step_limit);
        }
        Ok(Standing {
            agent: agent.serves(),
            now: self.decided_at,
            halt,
            keeps_the_halt: self.keeps_the_halt,
            limit,
            has_replied: self.steps > 0,
            held: &self.held,
            answers: &agent.run.answers,
            overflowed: self.overflow.is_some(),
            cannot_summarize: self.summary_backoff.waits_at(self.steps),
            overhead: self.overhead,
        })
    }

    pub(super) fn too_large(&self, overflow: Error) -> Error {
        self.agent()
            .thread(|thread| compaction::too_large(overflow, thread, self.settings()))
    }

    /// The record of how the run has ended.
    fn ending(&self, stop: Stop, answer: Option<String>) -> Ending {
        let text = self.agent().thread(|thread| {
            let unfinished = thread.text_so_far() + &self.partial_text;
            let text = match answer.or_else(|| self.hooks_reason.clone()) {
                Some(text) => text,
                None if unfinished.is_empty() => return None,
                None => unfinished,
            };
            let last_reply = thread.last_reply.as_ref();
            if last_reply.is_some_and(|reply| reply.message().text() == text) {
                return None;
            }
            Some(text)
        });
        let spent = self.agent().meter().spent();
        Ending {
            stop,
            text,
            steps: self.steps,
            by_hook: self.hooks_reason.is_some(),
            cost: spent.cost(),
            usage: spent.by_model,
            background_only: false,
            due: None,
        }
    }
}
