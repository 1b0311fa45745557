//! Tells a leading `<think>` block from the answer after it.
//!
//! Many open models write their reasoning in such a block, and some servers leave it in the text.

use std::mem;

use super::Delta;

const OPENING: &str = "<think>";
const CLOSING: &str = "</think>";

/// The leading block with its tags and the space around it, and the answer. A block that is never
/// closed takes all the text.
pub(crate) fn split_thought(text: &str) -> Option<(&str, &str)> {
    let inside = text.trim_start().strip_prefix(OPENING)?;
    let answer = inside
        .split_once(CLOSING)
        .map_or("", |(_, after)| after.trim_start());
    Some((&text[..text.len() - answer.len()], answer))
}

/// Does to a text that arrives in pieces what [`split_thought`] does to a whole one.
#[derive(Default)]
pub(crate) struct ThoughtSplitter {
    place: Place,
    /// What may still turn out to be a tag.
    held: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Start,
    Thought,
    SpaceAfterThought,
    Answer,
}

impl ThoughtSplitter {
    /// Passes on as much of the text so far as is known to be reasoning or answer.
    pub(crate) fn push(&mut self, piece: &str, emit: &impl Fn(Delta<'_>)) {
        match self.place {
            Place::Start => self.look_for_opening(piece, emit),
            Place::Thought => self.look_for_closing(piece, emit),
            Place::SpaceAfterThought if piece.trim_start().is_empty() => {}
            Place::SpaceAfterThought => {
                self.place = Place::Answer;
                emit(Delta::Text(piece.trim_start()));
            }
            Place::Answer => emit(Delta::Text(piece)),
        }
    }

    /// Passes on what was held back, at the end of the text.
    pub(crate) fn flush(&mut self, emit: &impl Fn(Delta<'_>)) {
        match (self.place, &*mem::take(&mut self.held)) {
            (_, "") => {}
            (Place::Thought, held) => emit(Delta::Reasoning(held)),
            (_, held) => emit(Delta::Text(held)),
        }
    }

    fn look_for_opening(&mut self, piece: &str, emit: &impl Fn(Delta<'_>)) {
        self.held.push_str(piece);
        if piece.trim_start().is_empty() {
            return;
        }
        let start = self.held.trim_start();
        if let Some(inside) = start.strip_prefix(OPENING).map(str::to_owned) {
            self.place = Place::Thought;
            self.held.clear();
            self.push(&inside, emit);
        } else if !OPENING.starts_with(start) {
            self.place = Place::Answer;
            self.flush(emit);
        }
    }

    fn look_for_closing(&mut self, piece: &str, emit: &impl Fn(Delta<'_>)) {
        let text = mem::take(&mut self.held) + piece;
        let (thought, rest) = match text.split_once(CLOSING) {
            Some(parts) => {
                self.place = Place::SpaceAfterThought;
                parts
            }
            None => {
                let tag = text
                    .rfind('<')
                    .filter(|&start| CLOSING.starts_with(&text[start..]));
                text.split_at(tag.unwrap_or(text.len()))
            }
        };
        if !thought.is_empty() {
            emit(Delta::Reasoning(thought));
        }
        if self.place == Place::Thought {
            self.held.push_str(rest);
        } else {
            self.push(rest, emit);
        }
    }
}
