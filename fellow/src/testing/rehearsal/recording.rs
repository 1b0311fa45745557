//! The turns and the calls of a conversation that is to be rehearsed.

use std::{ops::Range, sync::Arc};

use indexmap::IndexMap;

use crate::{
    conversation::Conversation,
    error::Error,
    journal::{
        CallNode, DecisionRecord, Detail, Entry, Journal, Kept, Overrides, PendingCall, Promise,
        Record, Stop, Subject, is_users,
    },
    message::{Call, Message},
    output::CommandOutput,
};

/// A position is that of an entry in the journal.
pub(super) struct Recording {
    chat: Conversation,
    pub(super) entries: Vec<(Record, Subject)>,
    pub(super) turns: Vec<Turn>,
    /// By id, in the order in which they were made.
    pub(super) calls: IndexMap<String, RecordedCall>,
    /// The positions at which effects started.
    effects: Vec<usize>,
}

/// A prompt of the user's that the model replied to, and all that came before the next one.
pub(super) struct Turn {
    pub(super) prompt: Message,
    /// The first is the prompt's.
    pub(super) positions: Range<usize>,
    /// The positions of the root agent's replies.
    pub(super) replies: Vec<usize>,
    /// The position of the last entry that is a run's. Later ones make way for the next prompt.
    pub(super) last_of_a_run: usize,
    /// What else the model was sent and replied to, each with how many replies had come before it.
    pub(super) interjections: Vec<(usize, Message)>,
    /// Whether the host, a limit or a failure kept the model from going on.
    pub(super) was_cut_short: bool,
    /// How often one of its runs ended, and another went on.
    pub(super) resumes: usize,
    /// How many of its runs have ended so far.
    ends: usize,
}

pub(super) struct RecordedCall {
    pub(super) node: Arc<CallNode>,
    pub(super) made_at: usize,
    /// What its handler got.
    pub(super) arguments: String,
    /// False beneath a handler, since none runs in a rehearsal.
    pub(super) is_within_reach: bool,
    /// Whether it is a sub-agent or a script, which do run.
    pub(super) makes_calls: bool,
    pub(super) has_started: bool,
    /// Whether no start would be on record even if it was an effect, as in imported messages.
    pub(super) may_hide_an_effect: bool,
    pub(super) was_left_to_the_host: bool,
    pub(super) questions: Vec<Question>,
    pub(super) result: Option<RecordedResult>,
}

pub(super) struct Question {
    pub(super) call: PendingCall,
    pub(super) decision: Option<DecisionRecord>,
    /// Where a run acted on the decision.
    pub(super) followed_at: Option<usize>,
}

#[derive(Clone)]
pub(super) struct RecordedResult {
    pub(super) position: usize,
    pub(super) output: CommandOutput,
    whole: Option<Kept>,
}

impl Recording {
    pub(super) fn of(chat: &Conversation) -> Self {
        let entries = chat.journal().entries.clone();
        let mut effects = Vec::new();
        for (position, (record, _)) in entries.iter().enumerate() {
            if let Entry::CallStarted { start, .. } = &record.entry
                && start.promise != Some(Promise::Resumable)
            {
                effects.push(position);
            }
        }
        Self {
            chat: chat.clone(),
            turns: turns_in(&entries),
            calls: calls_in(&entries),
            effects,
            entries,
        }
    }

    pub(super) fn id(&self) -> Option<&str> {
        self.chat.id()
    }

    /// Between two positions with the same count, a read would have given the same.
    pub(super) fn effects_before(&self, position: usize) -> usize {
        self.effects.partition_point(|started| *started < position)
    }

    /// The notes and the plan that this call's handler set, for the policies and the model to see.
    pub(super) fn set_by(&self, call: &RecordedCall) -> Vec<Entry> {
        let end = call
            .result
            .as_ref()
            .map_or(call.made_at, |result| result.position);
        let agent = agent_of(&call.node).map(|agent| agent.id.as_str());
        let records = self.entries[call.made_at..end]
            .iter()
            .map(|(record, _)| record);
        let own = records.filter(|record| record.agent.as_deref() == agent);
        let set = own.filter_map(|record| match &record.entry {
            Entry::Plan { .. } => Some(record.entry.clone()),
            Entry::Note { key, value, .. } => Some(Entry::Note {
                key: key.clone(),
                value: value.clone(),
                call: None,
            }),
            _ => None,
        });
        set.collect()
    }

    /// The calls in this turn's replies that nothing refused, and that did not run either.
    pub(super) fn calls_left_undone<'a>(&'a self, turn: &Turn) -> Vec<&'a Call> {
        let mut undone = Vec::new();
        for (record, subject) in &self.entries[turn.positions.clone()] {
            let Entry::Reply(reply) = &record.entry else {
                continue;
            };
            let prefix = subject
                .call
                .as_ref()
                .map(|agent| format!("{}/", agent.id))
                .unwrap_or_default();
            undone.extend(reply.message().calls().iter().filter(|call| {
                let recorded = self.calls.get(&format!("{prefix}{}", call.id()));
                recorded.is_none_or(|call| {
                    !call.has_run() && call.result.as_ref().is_none_or(|it| !it.output.is_denied())
                })
            }));
        }
        undone
    }

    /// A copy in memory, as the conversation was when this turn's model was first asked.
    pub(super) fn at_the_start_of(&self, turn: &Turn) -> Result<Conversation, Error> {
        let records = self.entries.iter().map(|(record, _)| record);
        let before = records.clone().take(turn.positions.start + 1).cloned();
        let mut journal = Journal::of(before.map(without_expiry));
        let first_reply = turn.replies.first().copied().unwrap_or_default();
        for record in records.take(first_reply).skip(turn.positions.start) {
            if matches!(
                record.entry,
                Entry::Metadata { .. } | Entry::RunResumed { .. }
            ) {
                journal.add(None, record.entry.clone())?;
            }
        }
        // These are what is being tried, so the recorded ones must not stand in for the candidate's.
        let run = Box::new(Overrides {
            instructions: None,
            settings: Default::default(),
            ..Overrides::clone(&journal.facts.root.overrides)
        });
        journal.add(None, Entry::RunResumed { run })?;
        Ok(self.chat.for_a_rehearsal(journal))
    }
}

/// The call of the sub-agent in whose run this call was made.
pub(super) fn agent_of(call: &CallNode) -> Option<&CallNode> {
    call.handlers_above()
        .last()
        .unwrap_or(call)
        .parent
        .as_deref()
}

/// By today's clock every old question has expired. If one did then, its denial is on record.
fn without_expiry(mut record: Record) -> Record {
    if let Entry::ApprovalAsked(question) = &mut record.entry {
        question.expires_in = None;
    }
    record
}

impl RecordedCall {
    /// Whether it got as far as its handler, as far as the journal can tell for an effect.
    pub(super) fn has_run(&self) -> bool {
        let is_the_handlers = |result: &RecordedResult| {
            !result.output.is_error() || self.may_hide_an_effect && !result.output.is_denied()
        };
        self.has_started
            || self.was_left_to_the_host
            || self.result.as_ref().is_some_and(is_the_handlers)
    }
}

impl RecordedResult {
    /// The result before it was cut for its model, if its store still has that.
    pub(super) async fn uncut(self) -> CommandOutput {
        let Some(whole) = self.whole else {
            return self.output;
        };
        match whole.text().await {
            Ok(Some(text)) => self.output.map_text(|_| text.to_string()),
            Ok(None) | Err(_) => self.output,
        }
    }
}

fn turns_in(entries: &[(Record, Subject)]) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    let mut unread = Vec::new();
    let of_the_root = entries
        .iter()
        .enumerate()
        .filter(|(_, (record, _))| record.agent.is_none());
    for (position, (record, _)) in of_the_root {
        let prompt = match &record.entry {
            Entry::Prompt { message, .. } if is_users(message) => Some(message),
            _ => None,
        };
        if let Some(turn) = turns
            .last_mut()
            .filter(|turn| position < turn.positions.end)
        {
            if prompt.is_some() || matches!(record.entry, Entry::Rewound(_)) {
                turn.positions.end = position;
                unread.clear();
            } else {
                turn.take(position, &record.entry, &mut unread);
            }
        }
        turns.extend(prompt.map(|prompt| Turn {
            prompt: prompt.clone(),
            positions: position..entries.len(),
            replies: Vec::new(),
            last_of_a_run: position,
            interjections: Vec::new(),
            was_cut_short: false,
            resumes: 0,
            ends: 0,
        }));
    }
    turns.retain(|turn| !turn.replies.is_empty());
    for turn in &mut turns {
        let replies = turn.replies.len();
        turn.interjections.retain(|(before, _)| *before < replies);
    }
    turns
}

impl Turn {
    /// `unread` has the steering messages that no request has had yet.
    fn take(&mut self, position: usize, entry: &Entry, unread: &mut Vec<Message>) {
        let replies = self.replies.len();
        if matches!(
            entry,
            Entry::Reply(_)
                | Entry::CallMade { .. }
                | Entry::CallStarted { .. }
                | Entry::RunEnded(_)
                | Entry::RunFailed { .. }
        ) {
            self.last_of_a_run = position;
            self.resumes = self.ends;
        }
        match entry {
            Entry::Reply(reply) => {
                self.replies.push(position);
                self.was_cut_short = !reply.message().calls().is_empty();
            }
            Entry::RunEnded(ending) => {
                self.was_cut_short = !matches!(ending.stop, Stop::Finished | Stop::Waiting);
                self.ends += usize::from(ending.stop != Stop::Stepped);
            }
            Entry::RunFailed { .. } => self.ends += 1,
            Entry::Steering { message, .. } => unread.push(message.clone()),
            Entry::SteeringRead | Entry::SteeringPrompted => {
                let read = unread.drain(..).map(|message| (replies, message));
                self.interjections.extend(read);
            }
            Entry::Prompt { message, .. } => self.interjections.push((replies, message.clone())),
            _ => {}
        }
    }
}

fn calls_in(entries: &[(Record, Subject)]) -> IndexMap<String, RecordedCall> {
    let mut calls: IndexMap<String, RecordedCall> = IndexMap::new();
    // Imported messages come before all else, and format 1 has none of these entries.
    let mut is_in_plain_history = true;
    for (position, (record, subject)) in entries.iter().enumerate() {
        is_in_plain_history &= !matches!(
            record.entry,
            Entry::CallMade { .. } | Entry::Commands { .. } | Entry::RunEnded(_)
        );
        let Some(node) = &subject.call else { continue };
        let parent = node
            .parent
            .as_ref()
            .and_then(|parent| calls.get(&parent.id));
        let is_within_reach =
            parent.is_none_or(|parent| parent.is_within_reach && parent.makes_calls);
        let call = calls
            .entry(node.id.clone())
            .or_insert_with(|| RecordedCall {
                node: node.clone(),
                made_at: position,
                arguments: node.call().raw_arguments().to_owned(),
                is_within_reach,
                makes_calls: false,
                has_started: false,
                may_hide_an_effect: is_in_plain_history,
                was_left_to_the_host: false,
                questions: Vec::new(),
                result: None,
            });
        call.take(position, record, subject);
    }
    calls
}

impl RecordedCall {
    fn take(&mut self, position: usize, record: &Record, subject: &Subject) {
        let last_question = self.questions.last_mut();
        if let Some(Detail::Decided(decision)) = subject.detail.as_deref() {
            if let Some(question) = last_question {
                question.decision = Some(decision.clone());
            }
            if let Some(edited) = decision.edited_arguments() {
                self.arguments = edited.to_string();
            }
            return;
        }
        if let Some(decided) = last_question.filter(|question| question.decision.is_some()) {
            decided.followed_at.get_or_insert(position);
        }
        match (&record.entry, subject.detail.as_deref()) {
            // Such an entry is of the thread that a sub-agent has in this call.
            (Entry::Prompt { .. } | Entry::Reply(_), _) => self.makes_calls = true,
            (Entry::ApprovalAsked(_), Some(Detail::Pending(call))) => {
                self.questions.push(Question {
                    call: call.clone(),
                    decision: None,
                    followed_at: None,
                })
            }
            (Entry::ResultAsked { .. }, _) => {
                self.may_hide_an_effect = true;
                self.was_left_to_the_host = true;
            }
            (Entry::CallStarted { start, .. }, _) => {
                self.has_started = true;
                self.makes_calls |= start.script;
                if let Some(arguments) = &start.arguments {
                    self.arguments.clone_from(arguments);
                }
            }
            (Entry::CallNotStarted { .. }, _) => self.has_started = false,
            (
                Entry::CallFinished {
                    message,
                    failure,
                    remarks,
                    ..
                },
                _,
            ) => {
                let mut output = CommandOutput::from_message(message, *failure);
                output.fatal = remarks.as_ref().is_some_and(|remarks| remarks.fatal);
                self.result = Some(RecordedResult {
                    position,
                    output,
                    whole: Kept::of(record).cloned(),
                });
            }
            _ => {}
        }
    }
}
