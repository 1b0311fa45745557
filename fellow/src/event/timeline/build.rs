//! Makes a timeline's items from a journal's entries.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::{
    Timeline,
    item::{Item, Kind},
};
use crate::{
    client::Spent,
    journal::{
        CallNode, Caller, Detail, Entry, HaltCause, INTERRUPTED, Record, SideEffect, Spending,
        Stop, Subject, Time,
    },
    message::Message,
    output::CommandOutput,
};

pub(super) fn timeline(entries: &[(Record, Subject)], in_doubt: Vec<SideEffect>) -> Timeline {
    let mut builder = Builder {
        in_doubt: in_doubt.iter().map(SideEffect::id).collect(),
        ..Builder::default()
    };
    for ((record, subject), is_excuse) in entries.iter().zip(excuses_in(entries)) {
        builder.is_an_excuse = is_excuse;
        builder.take(record, subject);
    }
    Timeline {
        steps: builder.steps,
        usage: builder.spending.total,
        cost: builder.spending.cost(),
        items: tree_of(builder.items),
        in_doubt,
        ..Timeline::default()
    }
}

/// For each entry, whether it ends a call only to make way for what the host does next. No run need
/// have been alive then.
fn excuses_in(entries: &[(Record, Subject)]) -> Vec<bool> {
    let mut is_before_the_hosts_act = false;
    let mut excuses = vec![false; entries.len()];
    for ((record, _), is_excuse) in entries.iter().zip(&mut excuses).rev() {
        match &record.entry {
            Entry::CallFinished {
                failure: Some(_), ..
            } => *is_excuse = is_before_the_hosts_act,
            Entry::ApprovalDenied { .. } => {}
            Entry::Prompt { .. } | Entry::Rewound(_) | Entry::Branched { .. } => {
                is_before_the_hosts_act = record.agent.is_none()
            }
            _ => is_before_the_hosts_act = false,
        }
    }
    excuses
}

#[derive(Default)]
struct Builder<'a> {
    /// Each item, with the place of the call that it is within.
    items: Vec<(Item, Option<usize>)>,
    /// The place of each call, and that of the wait that it is in, by the call's id.
    calls: HashMap<&'a str, usize>,
    waits: HashMap<&'a str, usize>,
    in_doubt: HashSet<&'a str>,
    /// The time of the entry that is being taken in.
    time: Option<Time>,
    is_an_excuse: bool,
    run: RunClock,
    steps: usize,
    spending: Spending,
}

/// A clock that goes only while a run is under way, so that a week's wait is in no call's time.
#[derive(Default)]
struct RunClock {
    elapsed: Duration,
    /// The time of the last entry of the run that is under way.
    last_entry: Option<Time>,
    /// Whether that run has recorded its beginning, and so owes an end. Imported messages have neither.
    owes_an_end: bool,
    /// Whether the last run ended only so that another could go on at once.
    was_handed_on: bool,
}

impl RunClock {
    fn reading_at(&self, time: Option<Time>) -> Duration {
        let since = time.zip(self.last_entry).map(|(now, last)| now.since(last));
        self.elapsed + since.unwrap_or_default()
    }

    fn advance_to(&mut self, time: Option<Time>) {
        self.elapsed = self.reading_at(time);
        self.last_entry = time;
    }

    fn stop(&mut self) {
        self.last_entry = None;
        self.owes_an_end = false;
    }
}

impl<'a> Builder<'a> {
    fn take(&mut self, record: &'a Record, subject: &'a Subject) {
        self.time = record.time;
        let is_about_a_call = record.agent.is_none() && subject.call.is_some();
        if record.agent.is_none() {
            self.follow_the_run(&record.entry);
        } else {
            self.run.advance_to(self.time);
        }
        match &subject.call {
            Some(node) if is_about_a_call => self.about_call(node, &record.entry, subject),
            // A sub-agent's task is in the arguments of its call, and its end in the result.
            Some(_) if matches!(record.entry, Entry::Prompt { .. } | Entry::RunEnded(_)) => {}
            agent => self.about_thread(&record.entry, self.place_of(agent.as_deref())),
        }
    }

    fn follow_the_run(&mut self, entry: &Entry) {
        match entry {
            Entry::Prompt { run: Some(_), .. } => self.begin_run(None),
            Entry::Attempt { .. } => self.begin_run(Some(Kind::Resumed { by_worker: true })),
            Entry::RunBegan => self.begin_run(Some(Kind::Resumed { by_worker: false })),
            Entry::RunEnded(_) | Entry::RunFailed { .. } => {
                self.run.advance_to(self.time);
                self.run.stop();
                self.run.was_handed_on =
                    matches!(entry, Entry::RunEnded(ending) if ending.stop == Stop::Stepped);
            }
            Entry::Branched { .. } => self.run.stop(),
            _ if self.is_an_excuse => {}
            // The host's entries can also come after a crash, so they do not show that a run was alive.
            Entry::Reply(_)
            | Entry::Usage { .. }
            | Entry::Retry { .. }
            | Entry::CallMade { .. }
            | Entry::CallStarted { .. }
            | Entry::CallFinished { .. }
            | Entry::ApprovalAsked(_)
            | Entry::WaitBegan { .. } => self.run.advance_to(self.time),
            _ => {}
        }
    }

    fn begin_run(&mut self, announcement: Option<Kind>) {
        if self.run.owes_an_end {
            let place = self.add(Kind::Crashed, None);
            self.items[place].0.time = self.run.last_entry;
        }
        let is_news = !std::mem::take(&mut self.run.was_handed_on);
        if let Some(kind) = announcement.filter(|_| is_news) {
            self.add(kind, None);
        }
        self.run.last_entry = self.time;
        // Format 1 has neither times nor the ends of runs.
        self.run.owes_an_end = self.time.is_some();
    }

    fn about_thread(&mut self, entry: &Entry, within: Option<usize>) {
        match entry {
            Entry::Reply(reply) => {
                self.steps += 1;
                let message = reply.message().clone();
                let spent = self.count(Spent::on(reply));
                self.add_request(Kind::Reply { message, spent }, reply.took_ms, within);
            }
            Entry::Usage {
                usage,
                model,
                cost,
                request,
                took_ms,
            } => {
                let spent = self.count(Spent {
                    model: model.clone(),
                    usage: *usage,
                    cost: *cost,
                });
                let purpose = *request;
                self.add_request(Kind::SideRequest { purpose, spent }, *took_ms, within);
            }
            Entry::Retry {
                error,
                took_ms,
                fallback,
                ..
            } => {
                let retry = Kind::Retry {
                    error: error.clone(),
                    fallback: *fallback,
                };
                self.add_request(retry, Some(*took_ms), within);
            }
            Entry::Added { messages } => {
                for message in messages {
                    let text = message.text().into_owned();
                    self.add(Kind::Notice { text }, within);
                }
            }
            _ => {
                if let Some(kind) = kind_of(entry) {
                    self.add(kind, within);
                }
            }
        }
    }

    fn about_call(&mut self, node: &'a CallNode, entry: &Entry, subject: &Subject) {
        let place = self.call(node);
        if let Some(wait) = self.waits.remove(node.id.as_str()) {
            let wait = &mut self.items[wait].0;
            wait.duration = self.time.zip(wait.time).map(|(now, then)| now.since(then));
        }
        match subject.detail.as_deref() {
            Some(Detail::Pending(call)) => {
                let wait = self.add(Kind::Wait { call: call.clone() }, Some(place));
                self.waits.insert(&node.id, wait);
            }
            Some(Detail::Decided(decision)) => {
                let decision = decision.clone();
                self.add(Kind::Decision { decision }, Some(place));
                self.items[place].0.began = self.run.reading_at(self.time);
            }
            _ => {}
        }

        let item = &mut self.items[place].0;
        let Kind::Call {
            result,
            cause,
            is_effect,
            ..
        } = &mut item.kind
        else {
            return;
        };
        match entry {
            Entry::CallStarted { .. } if !*is_effect => {
                *is_effect = true;
                item.began = self.run.elapsed;
            }
            Entry::CallNotStarted { .. } => *is_effect = false,
            Entry::CallFinished {
                message,
                failure,
                remarks,
                ..
            } => {
                let output = CommandOutput::from_message(message, *failure);
                // Nothing says how long a call went on that a crash has cut short.
                let has_run = !output.is_denied() && !subject.is_first && !node.is_a_wait();
                let has_crashed =
                    output.text().contains(INTERRUPTED) && output.is_outcome_unknown();
                if has_run && !has_crashed && !self.is_an_excuse && self.time.is_some() {
                    item.duration = Some(self.run.elapsed.saturating_sub(item.began));
                }
                *result = Some(output);
                *cause = remarks.as_ref().and_then(|remarks| remarks.cause.clone());
            }
            _ => {}
        }
    }

    /// The place of this call's item, which is added if it has none.
    fn call(&mut self, node: &'a CallNode) -> usize {
        if let Some(place) = self.place_of(Some(node)) {
            return place;
        }
        let call = Kind::Call {
            id: node.id.clone(),
            name: node.name().to_owned(),
            arguments: node.call().raw_arguments().to_owned(),
            result: None,
            cause: None,
            is_effect: false,
            is_outcome_unknown: self.in_doubt.contains(node.id.as_str()),
            is_aside: node.caller == Caller::Aside,
        };
        let place = self.add(call, self.place_of(node.parent.as_deref()));
        self.calls.insert(&node.id, place);
        place
    }

    fn place_of(&self, call: Option<&CallNode>) -> Option<usize> {
        self.calls.get(call?.id.as_str()).copied()
    }

    fn count(&mut self, spent: Spent) -> Spent {
        self.spending.add(spent.usage, spent.model(), spent.cost);
        spent
    }

    fn add_request(&mut self, kind: Kind, took_ms: Option<u32>, within: Option<usize>) {
        let place = self.add(kind, within);
        let item = &mut self.items[place].0;
        item.duration = took_ms.map(|took| Duration::from_millis(took.into()));
        item.began = item.began.saturating_sub(item.duration.unwrap_or_default());
    }

    fn add(&mut self, kind: Kind, within: Option<usize>) -> usize {
        let item = Item {
            kind,
            time: self.time,
            duration: None,
            began: self.run.elapsed,
            children: Vec::new(),
        };
        self.items.push((item, within));
        self.items.len() - 1
    }
}

/// The item for an entry that says all of it, if it is worth one.
fn kind_of(entry: &Entry) -> Option<Kind> {
    let note = |text: &str| Kind::Remark { text: text.into() };
    Some(match entry {
        Entry::Instructions { message } => Kind::Instructions {
            text: message.iter().map(Message::text).collect(),
        },
        Entry::Commands { names } => Kind::Commands {
            names: names.to_vec(),
        },
        Entry::Prompt { message, .. } | Entry::Steering { message, .. } => Kind::Prompt {
            message: message.clone(),
            steering: matches!(entry, Entry::Steering { .. }),
        },
        Entry::Notice { text, .. } | Entry::Plan { text } => Kind::Notice { text: text.clone() },
        Entry::Summary { text, .. } => Kind::Summary { text: text.clone() },
        // No hook has seen a signal's value or the host's result, so neither is shown.
        Entry::Signal { name, .. } => Kind::Signal { name: name.clone() },
        Entry::OutcomeFound { id, message } | Entry::OutcomeSupplied { id, message } => {
            Kind::Settled {
                id: id.clone(),
                happened: message.is_some(),
            }
        }
        Entry::RunEnded(ending) if ending.stop != Stop::Stepped => {
            Kind::Ended { stop: ending.stop }
        }
        Entry::RunFailed { kind, error, .. } => Kind::Failed {
            kind: *kind,
            error: error.clone(),
        },
        Entry::Halted { cause } => note(match cause {
            HaltCause::Stopped => "The host stopped the conversation.",
            HaltCause::Cancelled => "The host cancelled the conversation.",
            HaltCause::OutOfAttempts => "A worker gave up, since its runs made no progress.",
        }),
        Entry::Rewound(rewind) => note(&format!(
            "The conversation was rewound to before the user's message {}.",
            rewind.kept + 1
        )),
        Entry::Branched { .. } => note("From here on, this is a copy or a fork."),
        Entry::Arrived => note("The conversation was moved here."),
        Entry::Moved { .. } => note("The conversation was moved away."),
        Entry::Shortened { max_bytes, .. } => note(&format!(
            "Long results and arguments are cut to {max_bytes} bytes from here on."
        )),
        Entry::LeftOut { .. } => note("Input that the provider refused is left out from here on."),
        _ => return None,
    })
}

/// An item always comes after the call that it is within.
fn tree_of(mut items: Vec<(Item, Option<usize>)>) -> Vec<Item> {
    let mut outermost = Vec::new();
    while let Some((mut item, within)) = items.pop() {
        item.children.reverse();
        match within.and_then(|place| items.get_mut(place)) {
            Some((call, _)) => call.children.push(item),
            None => outermost.push(item),
        }
    }
    outermost.reverse();
    outermost
}
