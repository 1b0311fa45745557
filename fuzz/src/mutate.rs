//! Mutates lines of JSON as trees, since most changes to their bytes only break the syntax.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};

static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let entries = include_str!("../words.dict").lines();
    entries
        .filter_map(|entry| serde_json::from_str(entry).ok())
        .collect()
});

/// A libFuzzer mutator. One time in three, it leaves the work to libFuzzer's own.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let random = &mut Rng::with_seed(seed.into());
    let mutated = match str::from_utf8(&data[..size]) {
        Ok(text) if random.u8(..3) > 0 => mutate_lines(text, random),
        _ => None,
    };
    match mutated {
        Some(text) if text.len() <= max_size => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
}

fn mutate_lines(text: &str, random: &mut Rng) -> Option<String> {
    let mut lines: Vec<String> = text.split('\n').map(String::from).collect();
    let filled: Vec<usize> = (0..lines.len())
        .filter(|&at| !lines[at].is_empty())
        .collect();
    let at = *random.choice(&filled)?;
    let other = *random.choice(&filled)?;
    match random.u8(..12) {
        0 if at != other => lines.swap(at, other),
        1 if at != other => lines.insert(at, lines[other].clone()),
        2 if at != other => drop(lines.remove(at)),
        _ => {
            let (label, mut tree) = split(&lines[at])?;
            let (_, mut donor) = split(&lines[other])?;
            let graft = somewhere(&mut donor, random).take();
            change(somewhere(&mut tree, random), graft, random);
            lines[at] = format!("{label}{tree}");
        }
    }
    Some(lines.join("\n"))
}

/// What comes before a line's JSON, such as `data: `, and that JSON.
fn split(line: &str) -> Option<(&str, Value)> {
    let (label, json) = line.split_at(line.find('{')?);
    Some((label, serde_json::from_str(json).ok()?))
}

fn somewhere<'a>(tree: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let width = tree
        .as_array()
        .map(Vec::len)
        .or(tree.as_object().map(|fields| fields.len()));
    let Some(width @ 1..) = width else {
        return tree;
    };
    if random.u8(..5) == 0 {
        return tree;
    }
    let child = match (random.usize(..width), tree) {
        (index, Value::Object(fields)) => fields.values_mut().nth(index).unwrap(),
        (index, items) => &mut items[index],
    };
    somewhere(child, random)
}

fn change(node: &mut Value, graft: Value, random: &mut Rng) {
    let word = random.choice(&*WORDS).unwrap().clone();
    let new = match random.u8(..6) {
        0 => random.choice(&*WORDS).unwrap().as_str().into(),
        1 => random.i8(-1..12).into(),
        2 => random
            .choice([json!(null), json!(""), json!(true), json!({}), json!([])])
            .unwrap(),
        _ => graft,
    };
    match (random.u8(..8), node) {
        (0..4, Value::Object(fields)) => drop(fields.insert(word, new)),
        (0..4, Value::Array(items)) => items.push(new),
        (4, Value::Object(fields)) => fields.retain(|_, _| random.u8(..4) > 0),
        (5, node) => *node = node.to_string().into(),
        (6, node) => *node = json!({ word: [node.take(), new] }),
        (_, node) => *node = new,
    }
}
