//! What the text and the page both say about an item. None of it is escaped yet.

use std::{borrow::Cow, time::Duration};

use super::{
    Purpose, Timeline,
    item::{Item, Kind},
    words::{counted, day_and_time, dollars, length, tokens},
};
use crate::{
    client::{Spent, Usage},
    journal::{DecisionRecord, PendingCall, Stop, WaitingFor},
    message::{Message, Role},
    output::CommandOutput,
    store::ConversationStatus,
};

pub(super) struct Row<'a> {
    pub(super) tone: Tone,
    pub(super) title: Cow<'a, str>,
    /// Short facts that follow the title.
    pub(super) facts: Vec<String>,
    pub(super) body: Cow<'a, str>,
    /// What comes after its children: a call's result, and the cause of its failure.
    pub(super) endings: Vec<Ending<'a>>,
}

pub(super) struct Ending<'a> {
    pub(super) label: &'static str,
    pub(super) text: Cow<'a, str>,
    pub(super) is_trouble: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tone {
    User,
    Model,
    Call,
    Effect,
    /// Somebody or something is waited for, or has answered.
    Waiting,
    Trouble,
    Quiet,
}

impl<'a> Row<'a> {
    pub(super) fn of(item: &'a Item) -> Self {
        use Tone::{Model, Quiet, Trouble, Waiting};
        match &item.kind {
            Kind::Instructions { text } => Self::new(Quiet, "instructions").body(text),
            Kind::Commands { names } => Self::new(Quiet, "commands").body(names.join(", ")),
            Kind::Prompt { message, steering } => prompt(message, *steering),
            Kind::Reply { message, spent } => {
                Self::new(Model, "model").spent(spent).body(message.text())
            }
            Kind::SideRequest { purpose, spent } => {
                let title = match purpose {
                    Some(Purpose::Summary) => "request for a summary",
                    Some(Purpose::Question) => "side question",
                    Some(Purpose::Discarded) => "discarded reply",
                    None => "side request",
                };
                Self::new(Model, title).spent(spent)
            }
            Kind::Retry { error, fallback } => {
                let next = if *fallback {
                    "the next client is asked"
                } else {
                    "tried again"
                };
                Self::new(Trouble, "request failed").fact(next).body(error)
            }
            Kind::Call {
                name,
                arguments,
                result,
                cause,
                is_effect,
                is_outcome_unknown,
                is_aside,
                ..
            } => {
                let mut row = Self::new(Tone::Call, name).body(arguments);
                let has_replies = || {
                    item.children
                        .iter()
                        .any(|child| matches!(child.kind, Kind::Reply { .. }))
                };
                if has_replies() {
                    row = row.fact("sub-agent");
                } else if *is_effect {
                    row = Self {
                        tone: Tone::Effect,
                        ..row
                    }
                    .fact("effect");
                }
                if *is_outcome_unknown {
                    row = Self {
                        tone: Trouble,
                        ..row
                    }
                    .fact("IN DOUBT");
                }
                if *is_aside {
                    row = row.fact("by a policy or a hook");
                }
                row.ended(result.as_ref(), cause.as_deref())
            }
            Kind::Wait { call } => wait(call, item.duration),
            Kind::Decision { decision } => decided(decision),
            Kind::Settled { id, happened } => {
                let outcome = if *happened {
                    "it took effect"
                } else {
                    "it had no effect"
                };
                Self::new(Waiting, "doubt settled").fact(id).fact(outcome)
            }
            Kind::Signal { name } => Self::new(Waiting, "signal").fact(name),
            Kind::Notice { text } => Self::new(Quiet, "notice").body(text),
            Kind::Summary { text } => Self::new(Quiet, "summary").body(text),
            Kind::Remark { text } => Self::new(Quiet, text),
            Kind::Crashed => Self::new(Trouble, "crash").fact("the run recorded no end"),
            Kind::Resumed { by_worker: true } => Self::new(Quiet, "taken up by a worker"),
            Kind::Resumed { by_worker: false } => Self::new(Quiet, "resumed"),
            Kind::Ended { stop } => {
                let is_usual = matches!(stop, Stop::Finished | Stop::Waiting | Stop::Drained);
                let tone = if is_usual { Quiet } else { Trouble };
                Self::new(tone, "run ended").fact(stop.to_string())
            }
            Kind::Failed { kind, error } => Self::new(Trouble, "run failed")
                .fact(format!("{kind:?}"))
                .body(error),
        }
    }

    fn new(tone: Tone, title: impl Into<Cow<'a, str>>) -> Self {
        Self {
            tone,
            title: title.into(),
            facts: Vec::new(),
            body: "".into(),
            endings: Vec::new(),
        }
    }

    fn fact(mut self, fact: impl Into<String>) -> Self {
        self.facts.push(fact.into());
        self
    }

    fn body(mut self, body: impl Into<Cow<'a, str>>) -> Self {
        self.body = body.into();
        self
    }

    fn spent(mut self, spent: &Spent) -> Self {
        self.facts.extend(spent.model.clone());
        self.facts.extend(spending(spent.usage, spent.cost));
        self
    }

    fn ended(mut self, result: Option<&'a CommandOutput>, cause: Option<&'a str>) -> Self {
        let Some(result) = result else {
            return self.fact("open");
        };
        self.facts
            .extend(media(result.images().len(), result.documents().len()));
        self.endings.push(Ending {
            label: "result",
            text: result.text().into(),
            is_trouble: result.is_error(),
        });
        self.endings.extend(cause.map(|cause| Ending {
            label: "cause",
            text: cause.into(),
            is_trouble: true,
        }));
        self
    }
}

fn prompt(message: &Message, is_steering: bool) -> Row<'_> {
    let speaker = match message.role() {
        Role::System => "system",
        Role::Assistant => "a person, in the model's place",
        _ => "user",
    };
    let mut row = Row::new(Tone::User, speaker).body(message.text());
    row.facts
        .extend(media(message.images().count(), message.documents().count()));
    if is_steering {
        row = row.fact("during the run");
    }
    row
}

fn wait(call: &PendingCall, waited: Option<Duration>) -> Row<'_> {
    let title = match call.waiting_for() {
        WaitingFor::Approval => "asks for approval",
        WaitingFor::Result => "waits for the host's result",
        WaitingFor::Time => "sleeps",
        WaitingFor::Signal => "waits for a signal",
    };
    let mut row = Row::new(Tone::Waiting, title).body(call.reason());
    row.facts.extend(call.signal().map(str::to_owned));
    row.facts.extend(call.problem().map(str::to_owned));
    if call.is_in_background() {
        row = row.fact("in the background");
    }
    if let Some((day, time)) = call.until().map(day_and_time) {
        row = row.fact(format!("until {day} {time}"));
    }
    row.facts
        .extend(waited.map(|waited| format!("waited {}", length(waited))));
    row
}

fn decided(decision: &DecisionRecord) -> Row<'_> {
    let mut title = if decision.is_approved() {
        "approved"
    } else {
        "denied"
    }
    .to_owned();
    if let Some(by) = decision.by() {
        title += &format!(" by {by}");
    }
    let row = Row::new(Tone::Waiting, title);
    match decision.edited_arguments() {
        Some(edited) => row.fact("with other arguments").body(edited.to_string()),
        None => row.body(decision.denial_reason().unwrap_or_default()),
    }
}

fn media(images: usize, documents: usize) -> impl Iterator<Item = String> {
    let kinds = [(images, "image"), (documents, "document")].into_iter();
    kinds
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count, noun))
}

fn spending(usage: Usage, cost: Option<f64>) -> Vec<String> {
    if usage == Usage::default() {
        return Vec::new();
    }
    [tokens(usage)]
        .into_iter()
        .chain(cost.map(dollars))
        .collect()
}

impl Timeline {
    pub(super) fn title(&self) -> String {
        match &self.id {
            Some(id) => format!("Conversation {id}"),
            None => "Conversation".to_owned(),
        }
    }

    /// How it stands and what it has used, and then its metadata.
    pub(super) fn facts(&self) -> Vec<String> {
        let status = self.status.map(|status| match status {
            ConversationStatus::Idle => "idle",
            ConversationStatus::Waiting => "waiting",
            ConversationStatus::Halted => "halted",
            // Only its store knows whether a run holds it.
            ConversationStatus::Running | ConversationStatus::Interrupted => "running or due",
        });
        let mut facts: Vec<_> = status.into_iter().map(str::to_owned).collect();
        facts.push(counted(self.steps, "step"));
        facts.extend(spending(self.usage, self.cost));
        facts.extend(
            self.metadata
                .iter()
                .map(|(key, value)| format!("{key}: {value}")),
        );
        facts
    }

    pub(super) fn doubts(&self) -> impl Iterator<Item = String> {
        let effects = self.in_doubt.iter();
        effects.map(|it| format!("May have taken effect: {} {}", it.name, it.arguments))
    }

    /// The time for which a bar is full.
    pub(super) fn longest(&self) -> Duration {
        let times = self.all_items().filter_map(Item::working_time);
        times.max().unwrap_or_default()
    }
}

impl Item {
    /// Its duration, unless it is a wait, which would dwarf all else.
    pub(super) fn working_time(&self) -> Option<Duration> {
        self.duration
            .filter(|_| !matches!(self.kind, Kind::Wait { .. }))
    }

    /// Where its bar starts and how long it is, each from 0 to 1. `outermost` is the call at the top of
    /// its tree.
    pub(super) fn bar(&self, outermost: &Self, longest: Duration) -> Option<(f64, f64)> {
        let share = |time: Duration| time.as_secs_f64() / longest.as_secs_f64().max(0.001);
        let length = share(self.working_time()?).min(1.0);
        let start = share(self.began.saturating_sub(outermost.began));
        Some((start.min(1.0 - length), length))
    }
}

/// Says when the items have come to another day.
#[derive(Default)]
pub(super) struct Calendar(String);

impl Calendar {
    /// The item's day if that is a new one, and its time of day.
    pub(super) fn turn_to(&mut self, item: &Item) -> (Option<String>, String) {
        let (day, time) = item.time().map(day_and_time).unwrap_or_default();
        if day.is_empty() || day == self.0 {
            return (None, time);
        }
        self.0 = day;
        (Some(format!("{}, UTC", self.0)), time)
    }
}
