//! Chooses how to make a request smaller.

use std::cmp::Reverse;

use super::settings::{BYTES_PER_TOKEN, Settings, bytes_in};
use crate::{
    error::{Error, RefusedInput},
    journal::{Entry, SUMMARY_HEADING, Thread, View},
    message::{Message, Part, Role},
};

/// A summary gets half the room of what it replaces, so from this size on it is a gain even with
/// its heading.
const SMALLEST_CUT: usize = 3 * SUMMARY_HEADING.len();
/// No text is shortened to less than half of this.
const SMALLEST_LONG_TEXT: usize = 500;

pub(super) enum Compaction {
    Summarize(Cut),
    /// No turn can go, so the largest parts of the last one must: see [`shortening`].
    Shorten,
}

/// What one summary replaces.
pub(super) struct Cut {
    pub(super) first_kept: usize,
    /// Whether the summary so far is summarized with the turns, or kept before their summary.
    pub(super) folds_summary: bool,
    /// The most that the new text may have.
    pub(super) room: usize,
}

/// The size of the instructions and the commands.
pub(super) fn overhead(settings: &Settings) -> usize {
    commands_size(settings) + settings.instructions.as_ref().map_or(0, Message::size)
}

fn commands_size(settings: &Settings) -> usize {
    let mut size = 0;
    for spec in settings.rules.registry.specs() {
        size += spec.name().len() + spec.description().len() + spec.parameters().to_string().len();
    }
    size
}

pub(super) fn for_budget(
    thread: &Thread,
    settings: &Settings,
    overhead: usize,
) -> Option<Compaction> {
    let budget = settings.context_budget?;
    let view = &thread.view;
    let (counted, unmeasured) = match thread.measured {
        Some((tokens, size)) => (tokens, view.size().saturating_sub(size)),
        None => (0, view.size() + overhead),
    };
    let tokens = counted.saturating_add((unmeasured / BYTES_PER_TOKEN) as u64);
    if tokens <= budget {
        return None;
    }

    let size = view.size() + overhead;
    let allowed = (size as f64 * budget as f64 / tokens as f64) as usize;
    let fixed = overhead + view.pinned_size();
    // If what must stay all but fills the budget, a summary after every step would not keep to it.
    let room_for_turns = match allowed.saturating_sub(fixed) {
        room if room >= allowed / 4 => room,
        _ => allowed / 2,
    };
    if size <= fixed + room_for_turns {
        return None;
    }

    let summary_budget = settings
        .summary_budget
        .unwrap_or(budget / 8)
        .min(budget / 4);
    let summary_room = bytes_in(summary_budget).max(SMALLEST_CUT / 2);
    let (first_kept, mut replaced) = oldest_turns(view, room_for_turns / 3)?;
    let folds_summary = view.summary().len() >= summary_room;
    if folds_summary {
        replaced += view.summary().len();
    }
    Some(Compaction::Summarize(Cut {
        first_kept,
        folds_summary,
        room: summary_room.min(replaced / 2),
    }))
}

pub(super) fn for_overflow(thread: &Thread) -> Option<Compaction> {
    let view = &thread.view;
    let oldest = oldest_turns(view, view.size() / 3);
    if oldest.is_none() && shortening(view, false).is_some() {
        return Some(Compaction::Shorten);
    }

    let (first_kept, size) = oldest.unwrap_or((view.first_kept(), 0));
    let replaced = size + view.summary().len();
    if replaced < SMALLEST_CUT {
        return None;
    }
    Some(Compaction::Summarize(Cut {
        first_kept,
        folds_summary: true,
        room: replaced / 2,
    }))
}

/// Whether the server refused the size of the body, and not its tokens. An image has many bytes,
/// and few tokens.
pub(super) fn is_about_bytes(overflow: &Error) -> bool {
    overflow.status() == Some(413)
}

/// How much a message's images and documents take of a request's bytes, or else of the window.
fn media_size(message: &Message, counts_bytes: bool) -> usize {
    let media = message.parts().iter().map(|part| match part {
        Part::Text(_) => 0,
        Part::Image(image) if counts_bytes => image.url().len(),
        Part::Document(document) if counts_bytes => document.base64().len(),
        _ => part.size(),
    });
    media.sum()
}

/// The longest text of a result or a reply, where each call's arguments are a text.
fn longest_text(message: &Message) -> usize {
    if !matches!(message.role(), Role::Tool | Role::Assistant) {
        return 0;
    }
    let arguments = message.calls().iter().map(|call| call.arguments().len());
    arguments.fold(message.text().len(), usize::max)
}

/// The entry that halves whichever is larger: the longest texts, or the images and documents. The
/// task itself is never changed.
pub(super) fn shortening(view: &View, counts_bytes: bool) -> Option<Entry> {
    let messages = || view.in_request().filter(|(index, _)| !view.is_task(*index));
    let longest = messages().map(|(_, message)| longest_text(message)).max()?;
    let max_bytes = longest / 2;
    let long = || messages().filter(|(_, message)| longest_text(message) > max_bytes);
    let can_shorten = longest >= SMALLEST_LONG_TEXT.max(view.summary().len());
    let in_texts: usize = long().map(|(_, message)| longest_text(message)).sum();

    let mut media: Vec<_> = messages()
        .filter(|(_, message)| message.has_media())
        .map(|(index, message)| (index, media_size(message, counts_bytes)))
        .collect();
    let in_media: usize = media.iter().map(|(_, size)| size).sum();
    if can_shorten && in_texts >= in_media {
        let messages = long().map(|(index, _)| index).collect();
        return Some(Entry::Shortened {
            max_bytes,
            messages,
        });
    }

    media.sort_by_key(|(_, size)| Reverse(*size));
    let mut messages = Vec::new();
    let mut left_out = 0;
    for (index, size) in media {
        messages.push(index);
        left_out += size;
        if left_out >= in_media / 2 {
            let input = RefusedInput::Media;
            return Some(Entry::LeftOut { input, messages });
        }
    }
    None
}

/// Where to cut so that about `recent` bytes stay, and the size of what then goes. The last turn
/// always stays.
fn oldest_turns(view: &View, recent: usize) -> Option<(usize, usize)> {
    let messages = view.sent();
    let start = view.first_kept();
    let opens_a_turn =
        |&index: &usize| messages[index].role() == Role::Assistant || view.is_task(index);
    let last_turn = (start..messages.len()).rfind(opens_a_turn)?;
    let mut kept: usize = messages[start..].iter().map(Message::size).sum();
    let mut removed = 0;
    for (index, message) in messages.iter().enumerate().take(last_turn).skip(start) {
        if message.role() != Role::Tool && kept <= recent && removed >= SMALLEST_CUT {
            return Some((index, removed));
        }
        kept -= message.size();
        if !view.is_pinned(index) {
            removed += message.size();
        }
    }
    if removed < SMALLEST_CUT {
        return None;
    }
    Some((last_turn, removed))
}

/// The provider's overflow error, with the largest part of the request named.
pub(super) fn too_large(overflow: Error, thread: &Thread, settings: &Settings) -> Error {
    let instructions = settings.instructions.as_ref().map_or(0, Message::size);
    let mut parts = vec![
        (instructions, "the instructions".to_owned()),
        (
            commands_size(settings),
            "the commands' descriptions and schemas".to_owned(),
        ),
    ];
    let messages = thread.view.messages();
    let counts_bytes = is_about_bytes(&overflow);
    let size = |message: &&Message| {
        message.size() - media_size(message, false) + media_size(message, counts_bytes)
    };
    if let Some(largest) = messages.iter().max_by_key(size) {
        let mut calls = messages.iter().flat_map(Message::calls);
        let name = match calls.find(|call| Some(call.id()) == largest.call_id()) {
            Some(call) => format!("the result of `{}`", call.name()),
            None if largest.role() == Role::Assistant => "the model's last reply".to_owned(),
            None => "the task or the plan".to_owned(),
        };
        parts.push((size(&largest), name));
    }
    let (size, name) = parts.into_iter().max().unwrap_or_default();
    overflow.explained(format_args!(
        "nothing more can be summarized; the largest part is {name}, about {size} bytes"
    ))
}
