//! Chooses what to leave out when a provider refuses part of a request.

use crate::{
    error::RefusedInput,
    journal::{Entry, REFUSED_TEXT, View},
    message::{Message, Role},
};

pub(super) struct Remedy {
    pub(super) entry: Entry,
    /// Whether it changes the prompt that the run is to answer, which then makes no sense.
    pub(super) changes_the_prompt: bool,
}

/// `None` if nothing that is sent could have caused the refusal.
///
/// Providers do not say which message it was, so the newest suspects go first.
pub(super) fn remedy(input: RefusedInput, view: &View) -> Option<Remedy> {
    let find = |is_suspect: &dyn Fn(usize, &Message) -> bool| -> Option<Vec<usize>> {
        let suspects = view
            .in_request()
            .filter(|(index, message)| is_suspect(*index, message));
        let indices: Vec<_> = suspects.map(|(index, _)| index).collect();
        if indices.is_empty() {
            None
        } else {
            Some(indices)
        }
    };
    let is_new = |index| !view.was_accepted(index);
    let has_text = |message: &Message| message.text() != REFUSED_TEXT;
    let messages = match input {
        RefusedInput::Reasoning => find(&|_, message| message.has_opaque()),
        RefusedInput::Media => find(&|index, message| is_new(index) && message.has_media())
            .or_else(|| find(&|_, message| message.has_media())),
        RefusedInput::Prompt => {
            find(&|index, message| is_new(index) && view.is_task(index) && has_text(message))
                .or_else(|| {
                    find(&|index, message| {
                        is_new(index) && message.role() != Role::Assistant && has_text(message)
                    })
                })
        }
    }?;
    Some(Remedy {
        changes_the_prompt: messages.iter().any(|&index| view.is_task(index)),
        entry: Entry::LeftOut { input, messages },
    })
}
