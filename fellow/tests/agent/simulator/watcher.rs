//! Follows the conversation as another process would, and judges each event that is recorded.

use fellow::{CommandOutput, Conversation, Event, Watch};
use futures_util::FutureExt;
use tokio::task::unconstrained;

use super::{
    bank::{receipts_in, says_it_took_effect},
    history::{Fate, History, PastCall},
    judge::Rule,
    order::job_of,
    scenario::{Guard, Payer},
    table::Table,
    world::World,
};

pub(super) struct Watcher {
    watch: Watch,
    pub(super) history: History,
}

impl Watcher {
    pub(super) fn new(chat: &Conversation) -> Self {
        Self {
            watch: chat.watch(0),
            history: History::default(),
        }
    }

    /// Goes on in this conversation from where the history stands. What it holds already has been
    /// judged before.
    pub(super) fn switch_to(&mut self, chat: &Conversation, world: &World) {
        self.watch = chat.watch(self.history.position as u64);
        for event in self.recorded(world) {
            let index = self.history.add(&event);
            self.note_question(index, &event);
        }
    }

    /// The events that have been recorded since the last look.
    pub(super) fn recorded(&mut self, world: &World) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(Some(item)) = unconstrained(self.watch.next()).now_or_never() {
            match item {
                Ok((_, event)) => events.push(event),
                Err(error) => world.fail(Rule::JournalReopens, format!("a watch fails: {error}")),
            }
        }
        events
    }

    /// Takes in new events. No event tells of a start, so `has_started` does.
    pub(super) fn judge(
        &mut self,
        events: &[Event],
        has_started: impl Fn(&PastCall) -> bool,
        payers: &[Payer],
        world: &World,
    ) {
        for call in self.history.calls.iter().filter(|call| !call.is_left_out) {
            if !has_started(call) {
                self.history.starts.remove(&call.key());
            } else if !self.history.has_started(call) {
                self.history.starts.insert(call.key(), payers.to_vec());
            }
        }
        for event in events {
            world.state().trace.add_event("watched", event);
            let Some(index) = self.history.add(event) else {
                continue;
            };
            let call = &self.history.calls[index];
            match innermost(event) {
                Event::Call { .. } if has_started(call) => {
                    self.history.starts.insert(call.key(), payers.to_vec());
                }
                Event::Pending { call: asked, .. } if asked.repeats_unknown_outcome() => {
                    self.judge_question(call, payers, world);
                }
                Event::Result { output, .. } => {
                    if is_denied_for_want_of_an_answer(call, output, payers, world) {
                        self.judge_question(call, payers, world);
                    }
                    self.judge_result(call, output, world);
                }
                _ => {}
            }
            self.note_question(Some(index), event);
        }
    }

    fn note_question(&mut self, index: Option<usize>, event: &Event) {
        if let (Some(index), Event::Pending { call, .. }) = (index, innermost(event)) {
            self.history.calls[index].was_asked = true;
            self.history.calls[index].was_asked_as_repeat |= call.repeats_unknown_outcome();
        }
    }

    fn judge_question(&self, call: &PastCall, payers: &[Payer], world: &World) {
        let failed_lookups = world.state().failed_lookups.clone();
        let table = Table {
            scenario: &world.scenario,
            history: &self.history,
            payers,
            failed_lookups: &failed_lookups,
        };
        if !table.calls_for_a_question(call) {
            let details = format!("{} is asked about as a repeat", call.id);
            world.fail(Rule::NoNeedlessQuestions, details);
        }
    }

    fn judge_result(&self, call: &PastCall, output: &CommandOutput, world: &World) {
        let text = output.text();
        let is_bill = |job| {
            world
                .scenario
                .job(job)
                .is_some_and(|it| it.payer().is_some())
        };
        let has_receipt = |job| receipts_in(text).contains(&job);
        let is_paid = world.state().bank.times_paid(call.job) > 0;
        let claims_it = has_receipt(call.job) || says_it_took_effect(text);
        if is_bill(call.job) && !output.is_error() && !(claims_it && is_paid) {
            world.fail(Rule::TrueReceipts, format!("{} gives {text:?}", call.id));
        }

        let has_paid = world.state().judge.has_paid(&call.key());
        let first_line = text.lines().next().unwrap_or_default();
        let denials = ["not run", "not done", "no effect"];
        let says_it_did_not_run = denials.iter().any(|words| first_line.contains(words));
        if has_paid && (output.is_denied() || says_it_did_not_run) {
            let details = format!("{} has paid, and gives {text:?}", call.id);
            world.fail(Rule::TheTruth, details);
        }
        // A small window leaves room only to count some of the effects.
        if !output.is_error() || world.scenario.is_forgetful && text.contains(" more\n") {
            return;
        }
        for part in self.history.beneath(call) {
            let has_paid = !part.is_left_out && world.state().judge.has_paid(&part.key());
            let is_named = match part.fate() {
                Some(Fate::Succeeded) => has_receipt(part.job),
                _ => {
                    self.history.has_successor(part)
                        || has_receipt(part.job)
                        || text.contains(&format!(r#""job":{},"#, part.job))
                }
            };
            if has_paid && !is_named {
                let details = format!("{} hides that {} has paid: {text:?}", call.id, part.id);
                world.fail(Rule::TheTruth, details);
            }
        }
    }

    /// Holds a run's own events against the recorded ones. A run that was cut short may have given
    /// fewer than it stored.
    pub(super) fn compare(
        &self,
        streamed: &[Event],
        watched: &[Event],
        is_whole: bool,
        world: &World,
    ) {
        // A run that takes up an open call reports it again, so those that are new are told apart.
        let is_recorded_now = |id: &String| {
            let mut watched = watched.iter().map(innermost);
            watched.any(|event| matches!(event, Event::Call { id: other, .. } if other == id))
        };
        let is_news = |event: &&Event| match innermost(event) {
            Event::Call { id, arguments, .. } => {
                let is_for_a_job = job_of(arguments).is_some();
                is_recorded_now(id) || is_for_a_job && self.history.find(id).is_none()
            }
            _ => true,
        };
        let streamed = shared(streamed.iter().filter(is_news));
        let watched = shared(watched.iter());
        if streamed != watched && (is_whole || !watched.starts_with(&streamed)) {
            let details = format!("streamed {streamed:#?}, and watched {watched:#?}");
            world.fail(Rule::WatchEqualsStream, details);
        }
    }
}

/// Where a call cannot wait, the gate's question comes to light only as a denial.
fn is_denied_for_want_of_an_answer(
    call: &PastCall,
    output: &CommandOutput,
    payers: &[Payer],
    world: &World,
) -> bool {
    let payer = world.scenario.job(call.job).and_then(|job| job.payer());
    let has_no_policy = payer.is_none_or(|index| payers[index].guard == Guard::Allows);
    let is_by_a_handler = call.above.last().is_some_and(|above| !above.is_sub_agent);
    output.is_denied() && has_no_policy && is_by_a_handler && !call.was_asked
}

fn innermost(event: &Event) -> &Event {
    match event {
        Event::Nested { event, .. } => innermost(event),
        event => event,
    }
}

/// The events that both a run and a watcher give, in a form that can be compared.
fn shared<'a>(events: impl Iterator<Item = &'a Event>) -> Vec<String> {
    let is_shared = |event: &&Event| match innermost(event) {
        Event::Prompt { steering, .. } => *steering,
        Event::Text { .. } | Event::Arguments { .. } | Event::Log { .. } | Event::Retry { .. } => {
            false
        }
        // A run that had nothing to do, or that could not write, ends without a record.
        Event::End { .. } | Event::Failed { .. } => false,
        _ => true,
    };
    let events = events.filter(is_shared);
    events
        .map(|it| serde_json::to_string(it).unwrap())
        .collect()
}
