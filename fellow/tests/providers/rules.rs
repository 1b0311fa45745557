//! The rules for a request that no schema expresses, from the providers' manuals.

use std::collections::HashSet;

use serde_json::Value;

use crate::protocol::Protocol;

pub(crate) fn check(protocol: Protocol, body: &Value) {
    let broken = match protocol {
        Protocol::Chat => chat(body),
        Protocol::Responses => responses(body),
        Protocol::Messages => messages(body),
        Protocol::Generate => generate(body),
    };
    if let Err(rule) = broken {
        panic!("{protocol:?} demands that {rule}: {body:#}");
    }
}

type Verdict = Result<(), &'static str>;

fn demand(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn chat(body: &Value) -> Verdict {
    let mut open = Vec::new();
    let mut seen = HashSet::new();
    for message in list(&body["messages"]) {
        if message["role"] == "tool" {
            demand(
                open.contains(&&message["tool_call_id"]),
                "a result has a call",
            )?;
            demand(message["content"].is_string(), "a result is text")?;
            open.retain(|id| **id != message["tool_call_id"]);
        } else {
            demand(open.is_empty(), "results follow their calls at once")?;
            open.extend(list(&message["tool_calls"]).iter().map(|call| &call["id"]));
            demand(open.iter().all(|id| seen.insert(*id)), "ids are unique")?;
        }
    }
    demand(open.is_empty(), "every call has a result")
}

fn responses(body: &Value) -> Verdict {
    let mut open = Vec::new();
    let items = list(&body["input"]);
    for (index, item) in items.iter().enumerate() {
        match item["type"].as_str() {
            Some("function_call") => open.push(&item["call_id"]),
            Some("function_call_output") => {
                demand(open.contains(&&item["call_id"]), "a result has a call")?;
                open.retain(|id| **id != item["call_id"]);
            }
            Some("reasoning") => {
                let has_sequel = items
                    .get(index + 1)
                    .is_some_and(|next| next["id"].is_string());
                demand(has_sequel, "reasoning comes with the item that followed it")?;
            }
            _ => demand(open.is_empty(), "results follow their calls at once")?,
        }
    }
    demand(open.is_empty(), "every call has a result")
}

fn messages(body: &Value) -> Verdict {
    let turns = list(&body["messages"]);
    let mut open = Vec::new();
    for (index, turn) in turns.iter().enumerate() {
        demand(
            turn["role"] == ["user", "assistant"][index % 2],
            "roles alternate",
        )?;
        let blocks = list(&turn["content"]);
        let last = blocks.last().ok_or("no message is empty")?;
        demand(last["type"] != "thinking", "no message ends in thinking")?;
        let results = blocks
            .iter()
            .take_while(|block| block["type"] == "tool_result");
        let answered: HashSet<_> = results.map(|block| &block["tool_use_id"]).collect();
        demand(
            answered == open.drain(..).collect(),
            "results come first in the next turn",
        )?;
        for block in blocks {
            let is_filled = |key: &str| {
                block[key]
                    .as_str()
                    .is_none_or(|text| !text.trim().is_empty())
            };
            match block["type"].as_str() {
                Some("text") => demand(is_filled("text"), "no text is blank")?,
                Some("tool_result") => demand(is_filled("content"), "no result is blank")?,
                Some("thinking") => {
                    demand(is_filled("signature"), "thinking is signed")?;
                    demand(block.get("cache_control").is_none(), "thinking has no mark")?;
                }
                Some("tool_use") => {
                    let is_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
                    demand(
                        block["id"].as_str().unwrap().chars().all(is_word),
                        "an id is a word",
                    )?;
                    open.push(&block["id"]);
                }
                _ => {}
            }
        }
    }
    demand(open.is_empty(), "every call has a result")?;
    demand(
        body.to_string().matches("\"cache_control\"").count() <= 4,
        "there are at most 4 marks",
    )?;
    let is_object = |tool: &Value| {
        tool.get("input_schema")
            .is_none_or(|schema| schema["type"] == "object")
    };
    demand(
        list(&body["tools"]).iter().all(is_object),
        "a tool takes an object",
    )?;
    if let Some(budget) = body["thinking"]["budget_tokens"].as_u64() {
        demand(
            (1024..body["max_tokens"].as_u64().unwrap()).contains(&budget),
            "a budget fits",
        )?;
        let is_forced = matches!(body["tool_choice"]["type"].as_str(), Some("any" | "tool"));
        demand(!is_forced, "a budget forces no call")?;
    }
    Ok(())
}

fn generate(body: &Value) -> Verdict {
    let turns = list(&body["contents"]);
    demand(
        turns.first().is_some_and(|turn| turn["role"] == "user"),
        "the user begins",
    )?;
    let mut open = Vec::new();
    for turn in turns {
        let parts = list(&turn["parts"]);
        demand(!parts.is_empty(), "no turn is empty")?;
        let named = |key: &str| -> Vec<_> {
            let found = parts.iter().filter_map(|part| part.get(key));
            found.map(|inner| (&inner["name"], &inner["id"])).collect()
        };
        let answered = named("functionResponse");
        demand(answered == open, "one turn answers all calls, in order")?;
        demand(
            open.is_empty() || answered.len() == parts.len(),
            "results have a turn to themselves",
        )?;
        open = named("functionCall");
        let first_call = parts.iter().find(|part| part.get("functionCall").is_some());
        demand(
            first_call.is_none_or(|part| part["thoughtSignature"].is_string()),
            "a first call is signed",
        )?;
    }
    demand(open.is_empty(), "every call has a result")?;
    let has_declarations = body["tools"][0]["functionDeclarations"].is_array();
    demand(
        has_declarations || body["toolConfig"]["functionCallingConfig"].is_null(),
        "a choice has declarations",
    )
}
