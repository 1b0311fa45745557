//! Which lines of a file the model has seen. It is kept in the conversation's notes, so it holds
//! across an approval, a restart and another process.

use std::{ops::Range, sync::Mutex};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use similar::{DiffOp, DiffTag};

use super::folder::Place;
use crate::{Error, Message, Role, sync::lock};

/// Views run side by side, and each reads a note before it writes it.
static NOTING: Mutex<()> = Mutex::new(());

const ALL_LINES: Range<usize> = 0..u32::MAX as usize / 2;

#[derive(Serialize, Deserialize)]
struct Note {
    /// Of the file's bytes. The parts say nothing of any other version.
    digest: String,
    parts: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
struct Part {
    /// Counted from 0.
    lines: Range<usize>,
    /// The call whose result shows them. `None` if the model wrote them.
    shown_by: Option<String>,
}

/// What the caller of an edit knows of the file as it is now.
pub(super) enum Knowledge {
    /// No run is under way, so the caller is the host, or a client that keeps its own history.
    NotTracked,
    Outdated,
    Lines(Vec<Range<usize>>),
}

/// `text` is the file as it is shown.
pub(super) fn knowledge(place: &Place<'_>, bytes: &[u8], text: &str) -> Knowledge {
    let messages = place.context().messages();
    let Some(position) = messages
        .iter()
        .rposition(|message| message.role() == Role::Assistant)
    else {
        return Knowledge::NotTracked;
    };
    let reply = &messages[position];
    let note = read(place);
    if note
        .as_ref()
        .is_some_and(|note| note.digest != digest(bytes))
    {
        return Knowledge::Outdated;
    }
    if messages[..position]
        .iter()
        .any(|message| shows_whole(message, text))
    {
        return Knowledge::Lines(vec![ALL_LINES]);
    }
    // The model wrote this edit before it got the results of the calls beside it.
    let is_beside = |id: &String| reply.calls().iter().any(|call| call.id() == id);
    let earlier = note
        .into_iter()
        .flat_map(|note| note.parts)
        .filter(|part| !part.shown_by.as_ref().is_some_and(is_beside));
    Knowledge::Lines(earlier.map(|part| part.lines).collect())
}

/// Whether a result has the whole text as lines of its own, as that of a host's own viewer does.
fn shows_whole(message: &Message, text: &str) -> bool {
    let text = text.trim_end_matches('\n');
    message.role() == Role::Tool
        && !text.trim().is_empty()
        && message.text().len() >= text.len()
        && format!("\n{}\n", message.text()).contains(&format!("\n{text}\n"))
}

pub(super) fn note_view(place: &Place<'_>, bytes: &[u8], lines: Range<usize>) -> Result<(), Error> {
    let digest = digest(bytes);
    let _alone = lock(&NOTING);
    let mut parts = match read(place) {
        Some(note) if note.digest == digest => note.parts,
        _ => Vec::new(),
    };
    if lines.is_empty() || parts.iter().any(|part| part.covers(&lines)) {
        return Ok(());
    }
    let shown_by = Some(place.context().call_id().to_owned());
    parts.push(Part { lines, shown_by });
    write(place, &Note { digest, parts })
}

/// Notes that the model has given the file's whole text.
pub(super) fn note_rewrite(place: &Place<'_>, bytes: &[u8]) -> Result<(), Error> {
    let whole = Part {
        lines: ALL_LINES,
        shown_by: None,
    };
    let note = Note {
        digest: digest(bytes),
        parts: vec![whole],
    };
    write(place, &note)
}

/// Carries what was seen over to the version that the model's own replacement made.
pub(super) fn note_replacement(
    place: &Place<'_>,
    before: &[u8],
    after: &[u8],
    changes: &[DiffOp],
) -> Result<(), Error> {
    let Some(mut note) = read(place) else {
        return Ok(());
    };
    if note.digest != digest(before) {
        return Ok(());
    }
    for part in &mut note.parts {
        part.lines = moved(part.lines.start, changes, Edge::Start)
            ..moved(part.lines.end, changes, Edge::End);
    }
    note.digest = digest(after);
    write(place, &note)
}

pub(super) fn note_move(from: &Place<'_>, to: &Place<'_>) -> Result<(), Error> {
    match read(from) {
        Some(note) => write(to, &note),
        None => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Start,
    End,
}

/// Where the edge of a run of lines is after the changes. Changed lines across it count as seen.
fn moved(position: usize, changes: &[DiffOp], edge: Edge) -> usize {
    let mut touching = changes
        .iter()
        .map(DiffOp::as_tag_tuple)
        .filter(|(_, old, _)| (old.start..=old.end).contains(&position));
    let change = match edge {
        Edge::Start => touching.next(),
        Edge::End => touching.next_back(),
    };
    match change {
        None => position,
        Some((DiffTag::Equal, old, new)) => new.start + (position - old.start),
        Some((_, old, new)) if edge == Edge::Start && position == old.end && !old.is_empty() => {
            new.end
        }
        Some((_, old, new)) if edge == Edge::End && position == old.start && !old.is_empty() => {
            new.start
        }
        Some((_, _, new)) if edge == Edge::Start => new.start,
        Some((_, _, new)) => new.end,
    }
}

impl Part {
    fn covers(&self, lines: &Range<usize>) -> bool {
        self.lines.start <= lines.start && lines.end <= self.lines.end
    }
}

fn read(place: &Place<'_>) -> Option<Note> {
    place.context().memory().get(&key(place)).ok()?
}

fn write(place: &Place<'_>, note: &Note) -> Result<(), Error> {
    place.context().memory().set(key(place), note)
}

fn key(place: &Place<'_>) -> String {
    format!("fellow:seen:{place}")
}

fn digest(bytes: &[u8]) -> String {
    BASE64_STANDARD_NO_PAD.encode(Sha256::digest(bytes))
}
