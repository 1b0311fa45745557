//! The entries about one call.

use std::sync::Arc;

use super::subject::{Detail, Misplaced, Subject};
use crate::{
    journal::{
        calls::{CallProgress, CallState, CommandResult, Recorded, Unsettled, Wait},
        decision::{self, DecisionRecord},
        entry::{Entry, NamedCall, Question},
        facts::Facts,
        node::{CallNode, Caller},
        pending::{PendingCall, WaitingFor},
        record::Record,
    },
    message::{Call, Message, Role},
    text::excerpt,
};

const NO_SUCH_CALL: Misplaced = "it names no unfinished call";
/// Far past what a run allows. It bounds the walks of the tree that a damaged journal can cause.
const MAX_NESTING: usize = 64;
const MAX_QUOTED: usize = 1_000;

const WAITS_IN_BACKGROUND: &str = "This call has not run yet: it waits for a person's approval. \
    You will be told its result once it is decided. Do not make it again, and do not say that it \
    is done.";

impl Facts {
    pub(super) fn apply_to_call(
        &mut self,
        record: &Record,
        position: usize,
    ) -> Result<Subject, Misplaced> {
        let id = call_id(&record.entry)?;
        if let Entry::CallMade { parent, call, .. } = &record.entry {
            self.make_call(id, parent.as_deref(), call.as_deref())?;
        }
        let state = self.calls.states.get_mut(id).ok_or(NO_SUCH_CALL)?;
        if state.result.is_some() {
            return Err(NO_SUCH_CALL);
        }
        let detail = change_call(state, record, position)?;
        let node = state.node.clone();
        let is_first = !std::mem::replace(&mut state.progress.is_made, true);

        // Format 1 does not record the end of a run that waits.
        self.is_unfinished = self.version > 1 || !matches!(detail, Some(Detail::Pending(_)));
        if let Some(Detail::Decided(decision)) = &detail {
            self.decisions.push(decision.clone());
        }
        match &record.entry {
            Entry::CallStarted { start, .. } if start.promise.is_none() => {
                let unsettled = Unsettled {
                    node: node.clone(),
                    start: start.clone(),
                };
                self.calls.unsettled.insert(id.to_owned(), unsettled);
            }
            Entry::CallNotStarted { .. } => drop(self.calls.unsettled.shift_remove(id)),
            Entry::ApprovalAsked(question) if question.in_background => self.detach(&node),
            Entry::CallFinished {
                message, failure, ..
            } => {
                let value = CommandResult {
                    message: message.clone(),
                    failure: *failure,
                };
                self.finish_call(&node, Recorded { value, position });
            }
            _ => {}
        }
        Ok(Subject {
            call: Some(node),
            is_first,
            detail: detail.map(Box::new),
        })
    }

    fn make_call(
        &mut self,
        id: &str,
        parent: Option<&str>,
        call: Option<&NamedCall>,
    ) -> Result<(), Misplaced> {
        let Some(parent) = parent else {
            let state = self.calls.states.get_mut(id).ok_or(NO_SUCH_CALL)?;
            if state.progress.is_made {
                return Err("its call has been made before");
            }
            if let Some(call) = call {
                state.node = Arc::new(state.node.standing_for(&call.name, &call.arguments));
            }
            return Ok(());
        };
        let parent = &self.calls.open(parent).ok_or(NO_SUCH_CALL)?.node;
        let call = call.ok_or("a nested call has a name and arguments")?;
        if self.calls.is_used(id) {
            return Err("a call's id is used twice");
        }
        if parent.ancestors().count() >= MAX_NESTING {
            return Err("its call is nested too deep");
        }
        let call = Call::new(id, &call.name, &call.arguments);
        let node = CallNode::new(call, Caller::Code, Some(parent), &self.uid);
        self.calls.insert(Arc::new(node), CallProgress::default());
        Ok(())
    }

    /// Lets the root agent's turn go on without this call.
    fn detach(&mut self, node: &CallNode) {
        let (Caller::Model(place), None) = (node.caller, &node.parent) else {
            return;
        };
        let Some(state) = self.calls.states.get_mut(&node.id) else {
            return;
        };
        let progress = &mut state.progress;
        if std::mem::replace(&mut progress.in_background, true) {
            return;
        }
        progress
            .made_under
            .get_or_insert_with(|| self.root.overrides.clone());
        self.calls.background.push(node.id.clone());
        let stand_in = Message::result(&node.id, WAITS_IN_BACKGROUND).written_by_fellow();
        self.root.take_result(place, stand_in, true);
    }

    fn finish_call(&mut self, node: &CallNode, result: Recorded<CommandResult>) {
        let Some(state) = self.calls.get(&node.id) else {
            return;
        };
        let in_background = state.progress.in_background;
        let was_edited = !state.all_edits().is_empty();
        let message = result.value.message.clone();
        for forgotten in self.calls.finish(&node.id, result) {
            self.agents.remove(&forgotten);
        }
        self.agents.remove(&node.id);

        if in_background {
            self.calls.background.retain(|id| *id != node.id);
            self.root.tell(late_result(node.call(), &message));
        } else if let Caller::Model(place) = node.caller {
            let agent = node.parent.as_ref().map(|agent| &*agent.id);
            self.thread_mut(agent)
                .take_result(place, message, was_edited);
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
) -> Result<Option<Detail>, Misplaced> {
    match &record.entry {
        Entry::CallStarted { start, .. } => state.progress.start = Some(start.clone()),
        Entry::CallNotStarted { .. } => state.progress.start = None,
        Entry::ApprovalAsked(question) => {
            state.progress.edited.clone_from(&question.edited);
            return Ok(Some(ask(state, question, WaitingFor::Approval)));
        }
        Entry::ResultAsked { arguments, .. } => {
            if let Some(Wait::Approved {
                arguments: Some(edited),
                ..
            }) = &state.progress.wait
            {
                state.progress.edited = Some(edited.clone());
            }
            let question = Question {
                arguments: arguments.clone(),
                in_background: state.progress.in_background,
                ..Question::default()
            };
            return Ok(Some(ask(state, &question, WaitingFor::Result)));
        }
        Entry::ApprovalGiven { .. } | Entry::ApprovalDenied { .. } => {
            return decide(&mut state.progress, record).map(Some);
        }
        Entry::ResultSupplied { message } => {
            state.progress.wait = Some(Wait::Supplied(message.clone()));
        }
        Entry::SideAnswer { question, text, .. } => {
            let value = text.clone();
            let answer = (question.clone(), Recorded { value, position });
            state.observations.answers.push(answer);
        }
        _ => {}
    }
    Ok(None)
}

fn ask(state: &mut CallState, question: &Question, waiting_for: WaitingFor) -> Detail {
    let revision = match state.revision {
        None => 0,
        Some(last) => last.saturating_add(1),
    };
    state.revision = Some(revision);
    let pending = PendingCall::new(&state.node, question, waiting_for, revision);
    state.progress.wait = Some(Wait::Asked(pending.clone()));
    Detail::Pending(pending)
}

fn decide(progress: &mut CallProgress, record: &Record) -> Result<Detail, Misplaced> {
    let shown = progress.pending().ok_or("nobody asked for it")?.clone();
    let mut decision = decision::Details {
        call: shown.clone(),
        approved: false,
        by: None,
        time: record.time,
        edited_arguments: None,
        denial_reason: None,
    };
    match &record.entry {
        Entry::ApprovalGiven { by, arguments, .. } if progress.waits_for(WaitingFor::Approval) => {
            decision.approved = true;
            decision.by.clone_from(by);
            decision.edited_arguments = arguments
                .as_ref()
                .map(|text| serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()));
            let arguments = arguments.clone();
            progress.wait = Some(Wait::Approved { shown, arguments });
        }
        Entry::ApprovalDenied { reason, by, .. } => {
            decision.by.clone_from(by);
            decision.denial_reason = Some(reason.clone());
            let reason = reason.clone();
            progress.wait = Some(Wait::Denied { reason });
        }
        _ => return Err("nobody asked for it"),
    }
    Ok(Detail::Decided(DecisionRecord(Arc::new(decision))))
}

/// What the model is told of a call that had waited in the background.
fn late_result(call: &Call, result: &Message) -> Message {
    let text = format!(
        "Your earlier call `{}` {} no longer waits. What follows is its result, and not a message \
         from the user.\n{}",
        call.name(),
        excerpt(call.arguments(), MAX_QUOTED),
        result.text()
    );
    let mut message = Message::user(text);
    for image in result.images() {
        message = message.with_image(image.clone());
    }
    for document in result.documents() {
        message = message.with_document(document.clone());
    }
    message
}
