//! Tells an answer from a reply that only looks like the end of the task.

use serde_json::Value;

use super::{Settings, Stop};
use crate::{
    client::{Finish, Reply},
    command::Registry,
    message::arguments::{self, MAX_DEPTH, without_fence},
};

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

/// The answer in a reply that has no calls.
pub(super) fn answer(reply: &Reply, settings: &Settings) -> Result<String, Unusable> {
    let unusable = |stop, advice: &str| {
        Err(Unusable {
            stop,
            advice: advice.to_owned(),
        })
    };
    let text = reply.message().text();
    let visible = without_thinking(&text).trim();
    if reply.finish() == Finish::Length {
        return unusable(
            Stop::CutOff,
            "Your reply was cut off by the token limit. Go on from there, in smaller pieces.",
        );
    }
    if visible.is_empty() {
        return unusable(
            Stop::EmptyReply,
            "Your reply was empty. Go on with the task, or give your answer.",
        );
    }
    let typed = settings
        .output
        .as_ref()
        .map(|output| output.in_text(visible));
    match typed {
        Some(Ok(json)) => Ok(json),
        _ if is_leaked_call(visible, &settings.rules.registry) => unusable(
            Stop::LeakedCall,
            "Your reply was a call written as text, so nothing ran. Make a real tool call, or answer in plain words.",
        ),
        Some(Err(advice)) => unusable(Stop::InvalidOutput, &advice),
        None => Ok(text.into_owned()),
    }
}

fn without_thinking(text: &str) -> &str {
    let thinking = text.trim_start().strip_prefix("<think>");
    thinking
        .and_then(|rest| rest.split_once("</think>"))
        .map_or(text, |(_, after)| after)
}

fn is_leaked_call(text: &str, commands: &Registry) -> bool {
    let bare = without_fence(text);
    let opens_a_call = |opening: &&str| text.starts_with(opening) || bare.starts_with(opening);
    !commands.is_empty()
        && (CALL_OPENINGS.iter().any(opens_a_call)
            || is_call_in_code(bare, commands)
            || bare.starts_with(['{', '['])
                && arguments::parse(bare, MAX_DEPTH)
                    .is_ok_and(|json| is_call_in_json(&json, commands)))
}

/// `look(path="a")`, `[look(path="a")]` or `look{"path": "a"}`.
fn is_call_in_code(text: &str, commands: &Registry) -> bool {
    let call = text
        .strip_prefix('[')
        .and_then(|list| list.strip_suffix(']'))
        .unwrap_or(text);
    let name = call
        .split_once(['(', '{'])
        .map(|(name, _)| name.trim_start_matches("functions."));
    call.ends_with([')', '}']) && name.is_some_and(|name| commands.get(name).is_some())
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
