//! Tells an answer from a reply that only looks like the end of the task.

use serde_json::Value;

use super::settings::Settings;
use crate::{
    client::{Finish, Reply},
    command::{Purpose, Registry},
    journal::Stop,
    message::arguments::{self, MAX_DEPTH, without_fence},
};

/// How soon after its opening a call names its command.
const NAME_WITHIN: usize = 200;
/// The words that templates put between the opening of a call and the name of its command.
const MARKUP_WORDS: &[&str] = &[
    "name",
    "function",
    "functions",
    "type",
    "tool",
    "call",
    "calls",
    "invoke",
    "function_calls",
    "begin",
    "sep",
    "_begin",
    "s_section_begin",
    "tool_call_begin",
    "s",
    "DSML",
    "json",
    "print",
    // The rest of "```tool_code" and "```tool_call".
    "ode",
    "all",
];

/// How chat templates open a call. A server that fails to parse one passes it on as text.
const CALL_OPENINGS: &[&str] = &[
    "<tool_call",
    "<|tool_call",
    "<｜tool▁call",
    "<｜DSML｜",
    "<function=",
    "<function_call",
    "<invoke ",
    "<|python_tag|>",
    "[TOOL_CALLS]",
    "<|channel|>commentary to=",
    "<|start|>assistant<|channel|>commentary to=",
    "to=functions.",
    "<start_function_call>",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "```tool_c",
];

pub(super) struct Unusable {
    pub(super) stop: Stop,
    /// What to tell the model, so that it does better.
    pub(super) advice: String,
}

impl Unusable {
    fn new(stop: Stop, advice: impl Into<String>) -> Self {
        let advice = advice.into();
        Self { stop, advice }
    }
}

/// The answer in a reply that has no calls, and that goes on from `earlier_pieces`.
pub(super) fn answer(
    reply: &Reply,
    earlier_pieces: &str,
    settings: &Settings,
) -> Result<String, Unusable> {
    check_finish(reply.finish())?;
    let last_piece = reply.message().text();
    let whole = format!("{earlier_pieces}{last_piece}");
    let visible = last_piece.trim();
    if visible.is_empty() {
        let mut advice =
            "Your reply was empty. Go on with the task, or give your answer.".to_owned();
        // Ollama drops a call to a tool that the request does not list, which leaves nothing.
        if settings.rules.registry.has(Purpose::Dispatcher) {
            advice += " A command that you have found runs only through call_command, so call that \
                       now, with the command's name and arguments.";
        }
        return Err(Unusable::new(Stop::EmptyReply, advice));
    }
    let typed = settings.output.as_ref().map(|output| {
        let in_whole = output.in_text(whole.trim(), reply.is_under_schema);
        in_whole.or_else(|_| output.in_text(visible, reply.is_under_schema))
    });
    match typed {
        Some(Ok(json)) => Ok(json),
        _ if is_leaked_call(visible, &settings.rules.registry) => Err(Unusable::new(
            Stop::LeakedCall,
            "Your reply was a call written as text, so nothing ran. Make a real tool call, or \
             answer in plain words.",
        )),
        Some(Err(advice)) => Err(Unusable::new(Stop::InvalidOutput, advice)),
        None => Ok(whole),
    }
}

fn check_finish(finish: Finish) -> Result<(), Unusable> {
    let (stop, advice) = match finish {
        Finish::Complete => return Ok(()),
        Finish::Refusal | Finish::ContentFilter => (
            Stop::Refused,
            "Your last reply was a refusal, or was stopped by a filter. Try again, if you can help \
             in another way.",
        ),
        Finish::BadCall => (
            Stop::LeakedCall,
            "Your call could not be read, so nothing ran. Make it again with valid JSON as its \
             arguments, or answer in plain words.",
        ),
        Finish::Length | Finish::WindowFull => (
            Stop::CutOff,
            "Your reply was cut off by the token limit. Go on from there, in smaller pieces.",
        ),
        Finish::Paused | Finish::Unknown => {
            (Stop::CutOff, "Your reply was cut off. Go on from there.")
        }
    };
    Err(Unusable::new(stop, advice))
}

fn is_leaked_call(text: &str, commands: &Registry) -> bool {
    if commands.is_empty() {
        return false;
    }
    let bare = without_fence(text);
    let opens_a_call = |opening: &&str| text.starts_with(opening) || bare.starts_with(opening);
    if CALL_OPENINGS.iter().any(opens_a_call)
        || ends_with_a_call(text, commands)
        || holds_a_call(text, commands)
        || is_call_in_code(bare, commands)
    {
        return true;
    }
    bare.starts_with(['{', '['])
        && arguments::parse(bare, MAX_DEPTH).is_ok_and(|json| is_call_in_json(&json, commands))
}

/// A call in markup, with words before and after it. Prose about a tag quotes it, or has words of
/// its own between the tag and a command's name.
fn holds_a_call(text: &str, commands: &Registry) -> bool {
    let is_call = |after_opening: &str| {
        let start = &after_opening[..after_opening.floor_char_boundary(NAME_WITHIN)];
        let name =
            words(start).find(|word| commands.get(word).is_some() || !MARKUP_WORDS.contains(word));
        start.contains(['{', '(', '<']) && name.is_some_and(|name| commands.get(name).is_some())
    };
    // To look for a text is much quicker than to split at it.
    let mut openings = CALL_OPENINGS
        .iter()
        .filter(|opening| text.contains(**opening));
    openings.any(|opening| {
        let mut pieces = text.split(opening);
        let mut backticks = pieces.next().map_or(0, |first| first.matches('`').count());
        pieces.any(|piece| {
            let is_quoted = backticks % 2 == 1;
            backticks += piece.matches('`').count() + opening.matches('`').count();
            !is_quoted && is_call(piece)
        })
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == '-'));
    pieces.filter(|word| !word.is_empty())
}

/// Some words, and then a call, in whichever form. Prose about a tag quotes it, or goes on after it.
fn ends_with_a_call(text: &str, commands: &Registry) -> bool {
    if !text.ends_with(['>', '}', ']', ')', '`']) {
        return false;
    }
    CALL_OPENINGS.iter().any(|opening| {
        let Some((before, call)) = text.rsplit_once(opening) else {
            return false;
        };
        let is_quoted = before.matches('`').count() % 2 == 1;
        let start = &call[..call.floor_char_boundary(NAME_WITHIN)];
        let has_arguments = call.contains(['{', '(', '<']);
        !is_quoted && has_arguments && words(start).any(|word| commands.get(word).is_some())
    })
}

/// `look(path="a")`, `[look(path="a")]` or `look{"path": "a"}`.
fn is_call_in_code(text: &str, commands: &Registry) -> bool {
    let call = text
        .strip_prefix('[')
        .and_then(|list| list.strip_suffix(']'))
        .unwrap_or(text);
    if !call.ends_with([')', '}']) {
        return false;
    }
    let name = call
        .split_once(['(', '{'])
        .map(|(name, _)| name.trim_start_matches("functions."));
    name.is_some_and(|name| commands.get(name).is_some())
}

fn is_call_in_json(json: &Value, commands: &Registry) -> bool {
    let has = |keys: &[&str], test: &dyn Fn(&Value) -> bool| {
        keys.iter().filter_map(|key| json.get(key)).any(test)
    };
    if let Value::Array(items) = json {
        return !items.is_empty() && items.iter().all(|item| is_call_in_json(item, commands));
    }
    let is_command = |name: &Value| {
        name.as_str()
            .is_some_and(|name| commands.get(name).is_some())
    };
    has(&["name", "function", "tool"], &is_command)
        && has(&["arguments", "parameters", "args", "input"], &|_| true)
        || has(
            &["function", "function_call", "tool_call", "tool_calls"],
            &|inner| is_call_in_json(inner, commands),
        )
}
