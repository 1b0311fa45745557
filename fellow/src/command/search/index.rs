//! A BM25F index: BM25, where a word in a name counts for more than one in a description.

use std::{collections::BTreeMap, ops::Bound};

use indexmap::IndexSet;
use serde_json::Value;

use super::terms::terms;
use crate::{
    client::CommandSpec,
    schema::walk::{Key, children},
};

/// The weights of a command's name, its description, its fields' names, and what is said of them.
const WEIGHTS: [f32; 4] = [3.0, 2.0, 1.0, 1.0];
/// BM25's `k1`: how slowly more of the same word stops counting.
const SATURATION: f32 = 2.0;
/// BM25's `b`: how much a long text is held against its words.
const LENGTH_EFFECT: f32 = 0.75;
/// What a term counts for if it only starts with the query's, or the query's with it.
const PARTIAL_WEIGHT: f32 = 0.3;
const MIN_SHARED_START: usize = 5;
const MAX_ENDING_BYTES: usize = 12;
const MAX_QUERY_BYTES: usize = 8 << 10;

/// The terms in each part of a command, in the order of [`WEIGHTS`].
type Parts = [Vec<String>; 4];

pub(in crate::command) struct Index {
    /// For each term, the position of every command that has it, and what it adds to the score.
    postings: BTreeMap<String, Vec<(usize, f32)>>,
    commands: usize,
}

impl Index {
    pub(in crate::command) fn of<'a>(specs: impl Iterator<Item = &'a CommandSpec>) -> Self {
        let commands: Vec<Parts> = specs.map(parts_of).collect();
        let count = commands.len() as f32;
        let mean_lengths: [f32; 4] = std::array::from_fn(|part| {
            let lengths = commands.iter().map(|parts| parts[part].len());
            lengths.sum::<usize>() as f32 / count
        });

        let mut index = Self {
            postings: BTreeMap::new(),
            commands: commands.len(),
        };
        for (position, parts) in commands.into_iter().enumerate() {
            for (part, terms) in parts.into_iter().enumerate() {
                let relative_length = terms.len() as f32 / mean_lengths[part];
                let weight = WEIGHTS[part] / (1.0 + LENGTH_EFFECT * (relative_length - 1.0));
                for term in terms {
                    index.add(term, position, weight);
                }
            }
        }
        for postings in index.postings.values_mut() {
            let having = postings.len() as f32;
            let rarity = (1.0 + (count - having + 0.5) / (having + 0.5)).ln();
            for (_, weight) in postings {
                *weight = rarity * *weight / (SATURATION + *weight);
            }
        }
        index
    }

    fn add(&mut self, term: String, position: usize, weight: f32) {
        let postings = self.postings.entry(term).or_default();
        match postings.last_mut() {
            Some((last, sum)) if *last == position => *sum += weight,
            _ => postings.push((position, weight)),
        }
    }

    /// The positions of the commands that share a term with the query, the best first.
    pub(in crate::command) fn rank(&self, query: &str) -> Vec<usize> {
        let query = &query[..query.floor_char_boundary(MAX_QUERY_BYTES)];
        let mut scores = vec![0.0f32; self.commands];
        for term in IndexSet::<String>::from_iter(terms(query)) {
            if let Some(postings) = self.postings.get(&term) {
                for &(position, weight) in postings {
                    scores[position] += weight;
                }
                continue;
            }
            for &(position, weight) in self.with_other_ending(&term).flatten() {
                scores[position] += PARTIAL_WEIGHT * weight;
            }
        }
        let mut ranked = Vec::from_iter((0..self.commands).filter(|&at| scores[at] > 0.0));
        ranked.sort_by(|&one, &other| scores[other].total_cmp(&scores[one]));
        ranked
    }

    /// The postings of the terms that are this one with an ending added or taken off.
    fn with_other_ending(&self, term: &str) -> impl Iterator<Item = &Vec<(usize, f32)>> {
        let is_long = term.len() >= MIN_SHARED_START;
        let longer = self
            .postings
            .range::<str, _>((Bound::Excluded(term), Bound::Unbounded))
            .take_while(move |(other, _)| is_long && other.starts_with(term));
        let shortest = MIN_SHARED_START.max(term.len().saturating_sub(MAX_ENDING_BYTES));
        let shorter = (shortest..term.len()).filter_map(|end| self.postings.get(term.get(..end)?));
        longer.map(|(_, postings)| postings).chain(shorter)
    }
}

fn parts_of(spec: &CommandSpec) -> Parts {
    let mut field_names = Vec::new();
    let mut field_texts = Vec::new();
    let mut schemas = vec![spec.parameters()];
    while let Some(schema) = schemas.pop() {
        let members = schema["enum"].as_array().into_iter().flatten();
        let texts = members.chain(schema.get("description"));
        field_texts.extend(texts.filter_map(Value::as_str).flat_map(terms));
        for (place, inner) in children(schema) {
            if let Key::Name(name) = place.key {
                field_names.extend(terms(name));
            }
            schemas.push(inner);
        }
    }
    let name = terms(spec.name()).collect();
    let description = terms(spec.description()).collect();
    [name, description, field_names, field_texts]
}
