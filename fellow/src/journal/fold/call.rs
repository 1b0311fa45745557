//! The entries about one call.

use std::sync::Arc;

use super::{
    background::late_result,
    subject::{Detail, Misplaced, Subject},
};
use crate::{
    journal::{
        call_state::{CallState, Observations},
        decision::{self, DecisionRecord},
        entry::{Entry, NamedCall, Question, Remarks},
        facts::Facts,
        node::{CallNode, Caller},
        pending::{PendingCall, Wait, WaitingFor},
        record::{Record, Time},
        stage::{Approved, CommandResult, Recorded, Stage},
    },
    message::{Call, Message, Role},
    output::Failure,
};

const NO_SUCH_CALL: Misplaced = "it names no unfinished call";
/// Far past what a run allows. It bounds the walks of the tree that a damaged journal can cause.
const MAX_NESTING: usize = 64;

impl Facts {
    pub(super) fn apply_to_call(
        &mut self,
        record: &Record,
        position: usize,
    ) -> Result<Subject, Misplaced> {
        let id = call_id(&record.entry)?;
        if let Entry::CallMade {
            parent,
            call,
            aside,
            ..
        } = &record.entry
        {
            let caller = if *aside {
                Caller::Aside
            } else {
                Caller::Handler
            };
            if parent.is_some() || *aside {
                self.make_call_of_code(id, caller, parent.as_deref(), call.as_deref(), position)?;
            } else {
                self.make_call_of_model(id, call.as_deref())?;
            }
        }
        let node = self.open_call_mut(id)?.node.clone();
        let is_in_background = self.calls.is_in_the_background(&node);
        let state = self.open_call_mut(id)?;
        let is_first = !state.is_made();
        let detail = change_call(state, record, position, is_in_background)?;
        if !state.is_made() {
            state.stage = Stage::Made;
        }
        self.calls.note_whether_waiting(node.index);

        if let Some(Detail::Decided(decision)) = &detail {
            self.decisions.push(decision.clone());
        }
        match &record.entry {
            Entry::CallStarted { start, .. } => {
                if let Some(earlier) = &start.earlier {
                    self.start_after(&node, earlier, position);
                }
            }
            Entry::CallNotStarted { .. } => self.take_back_start(node.index),
            Entry::ApprovalAsked(question) => {
                self.note_doubts_shown(&node, question);
                if question.in_background {
                    self.detach(node.outermost().index);
                }
            }
            Entry::CallFinished {
                message,
                failure,
                remarks,
                ..
            } => {
                let none = Remarks::default();
                let remarks = remarks.as_deref().unwrap_or(&none);
                let mut value = CommandResult {
                    message: message.clone(),
                    failure: *failure,
                };
                if let Some(name) = &remarks.takes_signal {
                    let signal = self.signals.take(name).ok_or("its signal has not come")?;
                    value.message = Message::result(&node.id, signal);
                }
                self.finish_call(&node, Recorded { value, position }, remarks, record.time);
            }
            _ => {}
        }
        Ok(Subject {
            call: Some(node),
            is_first,
            detail: detail.map(Box::new),
        })
    }

    fn open_call_mut(&mut self, id: &str) -> Result<&mut CallState, Misplaced> {
        let index = self.calls.index_of(id).ok_or(NO_SUCH_CALL)?;
        let call = self.calls.get_mut(index);
        call.filter(|call| call.result().is_none())
            .ok_or(NO_SUCH_CALL)
    }

    /// `meant` is the call that the model's own stands for, if it went through the dispatcher.
    fn make_call_of_model(&mut self, id: &str, meant: Option<&NamedCall>) -> Result<(), Misplaced> {
        let state = self.open_call_mut(id)?;
        if state.is_made() {
            return Err("its call has been made before");
        }
        if let Some(call) = meant {
            state.node = Arc::new(state.node.standing_for(&call.name, &call.arguments));
        }
        Ok(())
    }

    fn make_call_of_code(
        &mut self,
        id: &str,
        caller: Caller,
        parent: Option<&str>,
        call: Option<&NamedCall>,
        position: usize,
    ) -> Result<(), Misplaced> {
        let parent = match parent {
            Some(parent) => Some(self.open_call_mut(parent)?.node.clone()),
            None => None,
        };
        let call = call.ok_or("a nested call has a name and arguments")?;
        if self.calls.is_used(id) {
            return Err("a call's id is used twice");
        }
        if parent.iter().flat_map(|parent| parent.ancestors()).count() >= MAX_NESTING {
            return Err("its call is nested too deep");
        }
        let call = Call::new(id, &call.name, &call.arguments);
        let index = self.calls.reserve(id);
        self.calls.insert(
            CallNode::of_code(index, call, caller, parent, &self.uid),
            position,
        );
        Ok(())
    }

    fn note_doubts_shown(&mut self, node: &CallNode, question: &Question) {
        let mut shown = self.indexes_of(&question.doubts);
        // Before format 3, only the words of a question named the earlier calls.
        if self.version < 3 && question.repeats_unknown_outcome {
            let open = self.account.open_doubts();
            let named = open.filter(|doubt| question.reason.contains(&format!("({})", doubt.id())));
            shown = named.map(|doubt| doubt.effect.node.index).collect();
        }
        if let Some(call) = self.calls.get_mut(node.index) {
            call.doubts_shown = shown;
        }
    }

    /// Gives the result to whoever made the call, and forgets what no later pass can need.
    fn finish_call(
        &mut self,
        node: &CallNode,
        result: Recorded<CommandResult>,
        remarks: &Remarks,
        time: Option<Time>,
    ) {
        let Some(mut call) = self.calls.take(node.index) else {
            return;
        };
        self.calls.note_whether_waiting(node.index);
        let edits = call.all_edits();
        let news = self.account_for(&mut call, &result, remarks, time);
        self.calls.forget(std::mem::take(&mut call.children));

        let message = result.value.message.clone();
        match node.caller {
            _ if call.in_background => {
                self.calls.background.retain(|index| *index != node.index);
                self.root.tell(late_result(node.call(), &message));
                self.root.news.extend(news);
            }
            Caller::Model(place) => {
                let thread = self.thread_mut(node.parent.as_deref());
                thread.take_result(place, message, !edits.is_empty());
                thread.news.extend(news);
            }
            Caller::Handler => {
                let Some(above) = node
                    .above()
                    .and_then(|above| self.calls.get_mut(above.index))
                else {
                    return;
                };
                above.news.extend(news);
                if result.value.failure != Some(Failure::Denied) {
                    above.edits.extend(edits);
                }
                call.stage = Stage::Finished(result);
                call.observations = Observations::default();
                call.thread = None;
                call.beneath = Vec::new();
                self.calls.put_back(call);
            }
            Caller::Aside => {
                self.calls.aside.retain(|index| *index != node.index);
                // No model reads this result, and the host's own code has now heard the news.
                for index in news {
                    self.account.end(index);
                }
            }
        }
    }
}

fn call_id(entry: &Entry) -> Result<&str, Misplaced> {
    match entry {
        Entry::CallMade { id, .. }
        | Entry::CallStarted { id, .. }
        | Entry::CallNotStarted { id }
        | Entry::ApprovalGiven { id, .. }
        | Entry::ApprovalDenied { id, .. }
        | Entry::ResultAsked { id, .. }
        | Entry::WaitBegan { id, .. }
        | Entry::SideAnswer { call: id, .. } => Ok(id),
        Entry::ApprovalAsked(question) => Ok(&question.id),
        Entry::CallFinished { message, .. } | Entry::ResultSupplied { message } => {
            match message.call_id() {
                Some(id) if message.role() == Role::Tool && message.calls().is_empty() => Ok(id),
                _ => Err("a result is a tool message with its call's id and no calls"),
            }
        }
        _ => Err("it is not about a call"),
    }
}

/// Takes in the part of an entry that concerns its call alone.
fn change_call(
    state: &mut CallState,
    record: &Record,
    position: usize,
    in_background: bool,
) -> Result<Option<Detail>, Misplaced> {
    match &record.entry {
        Entry::CallStarted { start, .. } => {
            state.has_lost_pass |= state.start.replace(start.clone()).is_some();
            state.started_at = state.started_at.or(record.time);
            state.is_copied &= state.stage.approval().is_none();
            state.stage = Stage::Started(state.stage.approval().cloned());
        }
        Entry::ApprovalAsked(question) => {
            state.edited.clone_from(&question.edited);
            state.asked_at = record.time;
            return Ok(Some(ask(state, question, WaitingFor::Approval)));
        }
        Entry::ResultAsked { arguments, .. } => {
            let approval = state.stage.approval();
            if let Some(edited) = approval.and_then(|approval| approval.arguments.clone()) {
                state.edited = Some(edited);
            }
            let question = Question {
                arguments: arguments.clone(),
                in_background,
                ..Question::default()
            };
            state.asked_at = record.time;
            return Ok(Some(ask(state, &question, WaitingFor::Result)));
        }
        Entry::WaitBegan { signal, until, .. } => {
            let question = Question {
                arguments: state.node.call().arguments().to_owned(),
                in_background,
                ..Question::default()
            };
            let wait = Wait {
                waiting_for: signal
                    .as_ref()
                    .map_or(WaitingFor::Time, |_| WaitingFor::Signal),
                signal: signal.as_deref(),
                since: record.time,
                until: Some(*until),
            };
            return Ok(Some(make_pending(state, &question, &wait)));
        }
        Entry::ApprovalGiven { .. } | Entry::ApprovalDenied { .. } => {
            return decide(state, record).map(Some);
        }
        Entry::ResultSupplied { message } => state.stage = Stage::Supplied(message.clone()),
        Entry::SideAnswer {
            question,
            text,
            error,
            ..
        } => {
            let value = match error {
                Some(kind) => Err((*kind, text.clone())),
                None => Ok(text.clone()),
            };
            let answer = (question.clone(), Recorded { value, position });
            state.observations.answers.push(answer);
        }
        _ => {}
    }
    Ok(None)
}

pub(super) fn ask(state: &mut CallState, question: &Question, waiting_for: WaitingFor) -> Detail {
    let own_deadline = state.asked_at.zip(question.expires_in);
    // A question that is asked anew, for some other reason, expires as it would have.
    let earlier = state.stage.shown().and_then(PendingCall::deadline);
    let until = own_deadline
        .map(|(time, left)| time.after(left))
        .or(earlier);
    let wait = Wait {
        waiting_for,
        signal: None,
        since: state.asked_at,
        until: until.filter(|_| waiting_for == WaitingFor::Approval),
    };
    make_pending(state, question, &wait)
}

fn make_pending(state: &mut CallState, question: &Question, wait: &Wait<'_>) -> Detail {
    let pending = PendingCall::new(&state.node, question, wait, state.questions);
    state.is_asked_for_doubts_alone = question.for_doubts_alone;
    state.questions = state.questions.saturating_add(1);
    state.stage = Stage::Asked(pending.clone());
    Detail::Pending(pending)
}

fn decide(state: &mut CallState, record: &Record) -> Result<Detail, Misplaced> {
    let shown = match &state.stage {
        Stage::Asked(shown) | Stage::Approved(Approved { shown, .. }) => shown.clone(),
        _ => return Err("nobody asked for it"),
    };
    let mut decision = decision::Details {
        call: shown.clone(),
        approved: false,
        by: None,
        time: record.time,
        edited_arguments: None,
        denial_reason: None,
    };
    match &record.entry {
        Entry::ApprovalGiven { by, arguments, .. } if state.waits_for(WaitingFor::Approval) => {
            decision.approved = true;
            decision.by.clone_from(by);
            decision.edited_arguments = arguments
                .as_ref()
                .map(|text| serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()));
            let arguments = arguments.clone();
            state.stage = Stage::Approved(Approved { shown, arguments });
        }
        Entry::ApprovalDenied { reason, by, .. } => {
            decision.by.clone_from(by);
            decision.denial_reason = Some(reason.clone());
            state.stage = Stage::Denied(reason.clone());
        }
        _ => return Err("nobody asked for it"),
    }
    Ok(Detail::Decided(DecisionRecord(Arc::new(decision))))
}
