//! The calls that the root agent's turn goes on without.

use crate::{
    journal::{
        account::Account,
        call_state::CallState,
        calls::Calls,
        facts::Facts,
        node::{CallIndex, Caller},
        report::{lines_for, report},
        stage::Stage,
    },
    message::{Call, Message},
    text::excerpt,
};

const MAX_QUOTED: usize = 1_000;
/// No agent is at hand to say how long a result may be.
const MAX_RESULT: usize = 8 << 10;

const NOT_RUN_YET: &str = "This call has not run yet: it waits for a person's approval. \
    You will be told its result once it is decided. Do not make it again, and do not say that it \
    is done.";
const UNDER_WAY: &str = "This call has begun, and goes on in the background, where it waits for an \
    approval, a signal or a time. You will be told its result when it has one. Do not make it \
    again, and do not say that it is done.";

impl Facts {
    /// A prompt does not end a wait for a time or a signal.
    pub(super) fn detach_calls_in_a_wait(&mut self) {
        let open = self.unfinished(&self.root);
        let waiting = open.filter(|call| self.calls.any_within(call, CallState::is_in_a_wait));
        for index in waiting.map(|call| call.node.index).collect::<Vec<_>>() {
            self.detach(index);
        }
    }

    /// Lets the root agent's turn go on without this call of its own.
    pub(super) fn detach(&mut self, index: CallIndex) {
        let Some(call) = self.calls.open(index).filter(|call| !call.in_background) else {
            return;
        };
        let (Caller::Model(place), None) = (call.node.caller, &call.node.parent) else {
            return;
        };
        let text = stand_in(call, &self.calls, &self.account);
        let stand_in = Message::result(&call.node.id, text).written_by_fellow();
        let below = self.calls.open_below(call).into_iter();
        for below in below.map(|call| call.node.index).collect::<Vec<_>>() {
            let stage = self.calls.get_mut(below).map(|call| &mut call.stage);
            if let Some(Stage::Asked(pending)) = stage {
                pending.move_to_the_background();
            }
        }
        if let Some(call) = self.calls.get_mut(index) {
            call.in_background = true;
            call.made_under
                .get_or_insert_with(|| self.root.overrides.clone());
        }
        self.calls.background.push(index);
        self.root.take_result(place, stand_in, true);
    }
}

/// What the model reads in place of the result. It names what the call has done so far.
fn stand_in(call: &CallState, calls: &Calls, account: &Account) -> String {
    if call.pending().is_some() && call.start.is_none() {
        return NOT_RUN_YET.to_owned();
    }
    let open = calls.to_withdraw(call).into_iter();
    let effects: Vec<_> = open
        .flat_map(|call| lines_for(call, true, account))
        .collect();
    format!("{UNDER_WAY}{}", report(&effects, MAX_RESULT))
}

/// What the model is told of a call that had waited in the background.
pub(crate) fn late_result(call: &Call, result: &Message) -> Message {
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
