//! `read_result`, through which a model reads what was cut from a result, or what a summary replaced.

use std::{
    borrow::Cow,
    fmt::Write,
    sync::{Arc, LazyLock},
};

use serde_json::json;

use super::state::AgentState;
use crate::{
    Command, CommandError, CommandOutput, Context,
    client::CommandSpec,
    command::Purpose,
    journal::{CallNode, Kept, View},
    message::{Message, Role},
    text::excerpt,
};

pub(crate) const READ_RESULT: &str = "read_result";
/// With a smaller `max_output`, the notes would leave no room for the text.
pub(crate) const SMALLEST_PAGE: usize = 2 * ROOM_FOR_NOTES;

const DESCRIPTION: &str = "Reads the result of an earlier call again, without running it: the part \
    that was cut from it, or one that a summary has replaced.";
const ROOM_FOR_NOTES: usize = 250;
/// How much stands on each side of a match.
const SURROUNDINGS: usize = 150;
const MAX_QUOTED: usize = 100;

#[crate::input]
struct Wanted {
    /// The call's id. Leave it out to list the earlier calls
    call: Option<String>,
    /// The byte at which to start
    offset: Option<usize>,
    /// Gives only the places that have this text, in any case
    find: Option<String>,
}

/// It is in no registry, since whether a model has it depends on the conversation.
static COMMAND: LazyLock<Command> = LazyLock::new(|| {
    Command::new(READ_RESULT, DESCRIPTION, read)
        .read_only()
        .with_purpose(Purpose::ResultReader)
});

/// The command for this call, if it is a model's call of `read_result`.
pub(crate) fn result_reader_for(call: &CallNode, from: &Context) -> Option<&'static Command> {
    let is_meant = call.call().intended_name() == READ_RESULT && call.id_in_reply().is_some();
    if is_meant && from.rules().offers_read_result() {
        return Some(&COMMAND);
    }
    None
}

/// The commands of this agent's next request. A run without any gets no `read_result` either.
pub(super) fn offered_commands(agent: &AgentState) -> Cow<'_, [CommandSpec]> {
    let rules = &agent.settings.rules;
    let mut specs = Cow::Borrowed(rules.registry.specs());
    if agent.thread(|thread| thread.view.has_more_to_read())
        && rules.offers_read_result()
        && !specs.is_empty()
    {
        specs.to_mut().push(COMMAND.spec().clone());
    }
    specs
}

enum Earlier {
    Cut(Kept),
    Shown(Message),
}

async fn read(wanted: Wanted, context: Context) -> Result<CommandOutput, CommandError> {
    let room = context.max_output() - ROOM_FOR_NOTES;
    let agent = context.agent();
    let find = wanted.find.as_deref().filter(|find| !find.is_empty());
    let offset = wanted.offset.unwrap_or(0);
    let Some(id) = wanted.call.as_deref().filter(|id| !id.is_empty()) else {
        let listed = agent.thread(|thread| list(&thread.view, find, room));
        return Ok(CommandOutput::success(listed));
    };
    let earlier = agent.thread(|thread| match result_of(id, &thread.view) {
        Some(earlier) => Ok(earlier),
        None => Err(CommandError::new(format!(
            "no earlier call has the id {:?}. {}",
            excerpt(id, MAX_QUOTED),
            list(&thread.view, None, room)
        ))),
    })?;
    let (text, bytes) = match earlier {
        Earlier::Shown(message) => (Arc::new(message.text().into_owned()), message.text().len()),
        Earlier::Cut(kept) => {
            let gone = || CommandError::new("that result is no longer stored");
            (kept.text().await?.ok_or_else(gone)?, kept.bytes)
        }
    };
    let whole = Whole {
        id,
        text: &text,
        bytes,
    };
    if offset > text.len() {
        let end = whole.end();
        return Err(CommandError::new(format!("the offset is too large. {end}")));
    }
    let start = text.floor_char_boundary(offset);
    Ok(CommandOutput::success(match find {
        Some(find) => whole.places_with(find, start, room),
        None => whole.page(start, room),
    }))
}

fn result_of(id: &str, view: &View) -> Option<Earlier> {
    let mut history = view.history().iter();
    let shown = history.rfind(|message| message.call_id() == Some(id))?;
    Some(match view.kept(id) {
        Some(kept) => Earlier::Cut(kept.clone()),
        None => Earlier::Shown(shown.clone()),
    })
}

/// The earlier calls, those whose results the model does not see whole first.
fn list(view: &View, find: Option<&str>, room: usize) -> String {
    let find = find.map(str::to_ascii_lowercase);
    let mut lines = Vec::new();
    let history = view.history();
    for (index, reply) in history.iter().enumerate().rev() {
        let results = history[index + 1..].iter();
        let results = results.take_while(|message| message.role() == Role::Tool);
        for (call, result) in reply.calls().iter().zip(results) {
            let kept = view.kept(call.id());
            let may_have = |find: &String| {
                let texts = [call.name(), call.arguments(), &result.text()];
                kept.is_some()
                    || texts
                        .iter()
                        .any(|it| it.to_ascii_lowercase().contains(find))
            };
            if call.name() == READ_RESULT || !find.as_ref().is_none_or(may_have) {
                continue;
            }
            let bytes = kept.map_or(result.text().len(), |kept| kept.bytes);
            let arguments = excerpt(call.arguments(), MAX_QUOTED);
            let line = format!(
                "\n{}: {} {arguments}, {bytes} bytes",
                call.id(),
                call.name()
            );
            let is_seen_whole = kept.is_none() && index >= view.first_kept();
            lines.push((is_seen_whole, line));
        }
    }
    lines.sort_by_key(|(is_seen_whole, _)| *is_seen_whole);
    let mut text = "The earlier calls, by id:".to_owned();
    for (listed, (_, line)) in lines.iter().enumerate() {
        if text.len() + line.len() > room {
            let more = lines.len() - listed;
            let _ = write!(
                text,
                "\n[{more} more. Use `find` without `call` to list fewer.]"
            );
            break;
        }
        text += line;
    }
    text
}

struct Whole<'a> {
    id: &'a str,
    text: &'a str,
    /// The length of the result, of which the text may be only the start.
    bytes: usize,
}

impl Whole<'_> {
    fn page(&self, start: usize, room: usize) -> String {
        let end = self.text.floor_char_boundary(start.saturating_add(room));
        let next = if end < self.text.len() {
            let arguments = json!({"call": self.id, "offset": end});
            format!("For more, call {READ_RESULT} {arguments}")
        } else {
            self.end()
        };
        let page = &self.text[start..end];
        format!("{page}\n[Bytes {start} to {end} of {}. {next}]", self.bytes)
    }

    fn places_with(&self, find: &str, start: usize, room: usize) -> String {
        // Lowering only ASCII letters keeps every offset.
        let lowered = self.text[start..].to_ascii_lowercase();
        let find = find.to_ascii_lowercase();
        let around = SURROUNDINGS.min(room / 4);
        let mut found = String::new();
        let mut shown_up_to = 0;
        let mut matches = lowered.match_indices(&find).map(|(at, _)| start + at);
        while let Some(at) = matches.next() {
            if at + find.len() <= shown_up_to {
                continue;
            }
            let from = self.text.ceil_char_boundary(at.saturating_sub(around));
            let to = at + find.len().min(around) + around;
            shown_up_to = self.text.floor_char_boundary(to);
            let place = format!("[At byte {from}] {}\n", &self.text[from..shown_up_to]);
            if !found.is_empty() && found.len() + place.len() > room {
                let more = 1 + matches.count();
                return format!("{found}[{more} more matches. For those, add \"offset\": {at}]");
            }
            found += &place;
        }
        let no_more = if found.is_empty() { "No" } else { "No further" };
        format!("{found}[{no_more} match. {}]", self.end())
    }

    fn end(&self) -> String {
        let kept = self.text.len();
        if kept == self.bytes {
            return format!("The result ends at byte {kept}.");
        }
        format!("Only the first {kept} bytes of the result were kept.")
    }
}
