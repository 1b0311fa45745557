//! Gives remote tools names that are legal, free, and the same on every connection.
//!
//! Policies and stored conversations refer to a command by name. So a name depends neither on the
//! order of the server's list nor, short of a clash of hashes, on the other tools in it.

use std::collections::{BTreeSet, HashMap, HashSet};

use rmcp::model::Tool;

use super::tools::Notice;
use crate::{command::Registry, message::is_legal_name};

/// With `_` and eight digits, this makes the 64 characters that providers take.
const MAX_STEM_LENGTH: usize = 55;

/// A tool with the name of its command.
pub(super) struct Named {
    pub(super) name: String,
    /// The name that it would have if that were legal and free.
    pub(super) wanted: String,
    pub(super) tool: Tool,
}

impl Named {
    pub(super) fn renaming(&self) -> Option<Notice> {
        if self.name == self.wanted {
            return None;
        }
        let reason = if is_legal_name(&self.wanted) {
            format!("another command has the name `{}`", self.wanted)
        } else {
            "providers take only names of 1 to 64 ASCII letters, digits, `_` or `-`".to_owned()
        };
        Some(Notice::renamed(&self.tool.name, &self.name, reason))
    }
}

/// The tools with their names, in the server's order. No two of them have the same name there.
pub(super) fn assign(tools: Vec<Tool>, prefix: &str, beside: &Registry) -> Vec<Named> {
    let separator = if prefix.is_empty() { "" } else { "_" };
    let wanted = |tool: &Tool| format!("{prefix}{separator}{}", tool.name);
    let mut taken: HashSet<_> = beside
        .iter()
        .map(|command| command.name().to_owned())
        .collect();
    let (kept, changed): (BTreeSet<_>, BTreeSet<_>) = tools
        .iter()
        .map(wanted)
        .partition(|name| is_legal_name(name) && !taken.contains(name));
    taken.extend(kept.iter().cloned());

    let mut names: HashMap<_, _> = kept.into_iter().map(|name| (name.clone(), name)).collect();
    for name in changed {
        let mut hash = fnv1a(&name);
        while !taken.insert(with_hash(&name, hash)) {
            hash = hash.wrapping_add(1);
        }
        let given = with_hash(&name, hash);
        names.insert(name, given);
    }
    let named = |tool: Tool| {
        let wanted = wanted(&tool);
        let name = names.remove(&wanted)?;
        Some(Named { name, wanted, tool })
    };
    tools.into_iter().filter_map(named).collect()
}

fn with_hash(name: &str, hash: u32) -> String {
    let legal = |c: char| {
        if c.is_ascii_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    };
    let stem: String = name.chars().take(MAX_STEM_LENGTH).map(legal).collect();
    format!("{stem}_{hash:08x}")
}

/// The standard library's hashes may change from one release to the next.
fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}
