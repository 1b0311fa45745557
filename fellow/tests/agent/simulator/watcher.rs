//! Follows the conversation as another process would, and holds its events against the run's own.

use std::collections::BTreeMap;

use fellow::{Conversation, Event, Watch};
use futures_util::FutureExt;
use tokio::task::unconstrained;

use super::{judge::Rule, order::job_of, scenario::JobId, world::World};

pub(super) struct Watcher {
    watch: Watch,
    jobs_by_call: BTreeMap<String, Option<JobId>>,
}

impl Watcher {
    pub(super) fn new(chat: &Conversation) -> Self {
        Self {
            watch: chat.watch(0),
            jobs_by_call: BTreeMap::new(),
        }
    }

    /// The events that have been recorded since the last look.
    pub(super) fn catch_up(&mut self, world: &World) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(Some(item)) = unconstrained(self.watch.next()).now_or_never() {
            match item {
                Ok((_, event)) => {
                    self.examine(&event, world);
                    events.push(event);
                }
                Err(error) => {
                    let details = format!("the watcher fails: {error}");
                    world.state().judge.fail(Rule::JournalReopens, details);
                }
            }
        }
        events
    }

    fn examine(&mut self, event: &Event, world: &World) {
        let state = &mut *world.state();
        state.trace.add_event("watched", event);
        match innermost(event) {
            Event::Call { id, arguments, .. } => {
                self.jobs_by_call.insert(id.clone(), job_of(arguments));
            }
            Event::Result { id, output, .. } => {
                let job = self.jobs_by_call.get(id).copied().flatten();
                if let Some(job) = job.and_then(|job| world.scenario.job(job)) {
                    state.judge.sees_result(job, output, &state.bank);
                }
            }
            _ => {}
        }
    }

    /// Catches up with a run that gave these events. One that was cut short may have given fewer
    /// than it stored.
    pub(super) fn compare(&mut self, streamed: &[Event], is_whole: bool, world: &World) {
        // A run that takes up an open call reports it again.
        let is_news = |event: &&Event| match innermost(event) {
            Event::Call { id, .. } => !self.jobs_by_call.contains_key(id),
            _ => true,
        };
        let streamed = shared(streamed.iter().filter(is_news));
        let watched = shared(self.catch_up(world).iter());
        if streamed != watched && (is_whole || !watched.starts_with(&streamed)) {
            let details = format!("streamed {streamed:#?}, and watched {watched:#?}");
            world.state().judge.fail(Rule::WatchEqualsStream, details);
        }
    }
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
