//! The result of a listing or a search: its lines, and what was left out of them.

use std::collections::BTreeMap;

use super::{
    folder::{Entry, Omission},
    page::Page,
};
use crate::{Context, text::excerpt};

const MAX_NAMED: usize = 5;
const MAX_NAME_BYTES: usize = 100;

#[derive(Default)]
pub(super) struct Findings {
    lines: Vec<String>,
    bytes: usize,
    left_out: BTreeMap<Omission, Paths>,
}

#[derive(Default)]
struct Paths {
    first: Vec<String>,
    count: usize,
}

impl Findings {
    pub(super) fn add(&mut self, line: String) {
        self.bytes += line.len();
        self.lines.push(line);
    }

    pub(super) fn leave_out(&mut self, entry: &Entry<'_>, why: Omission) {
        let paths = self.left_out.entry(why).or_default();
        paths.count += 1;
        if paths.first.len() < MAX_NAMED {
            let path = entry.to_string();
            paths
                .first
                .push(excerpt(&path, MAX_NAME_BYTES).into_owned());
        }
    }

    /// The size of the lines.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn into_text(self, ctx: &Context, if_empty: &str, if_cut: &str) -> String {
        let omissions: String = self.left_out.iter().map(describe).collect();
        let mut page = Page::new(ctx).reserving(omissions.len());
        let mut text = if self.lines.is_empty() {
            page.finish_with(if_empty)
        } else if self.lines.iter().all(|line| page.add(line)) {
            page.finish()
        } else {
            page.finish_with(if_cut)
        };
        if !omissions.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text + &omissions
    }
}

fn describe((why, paths): (&Omission, &Paths)) -> String {
    let why = match why {
        Omission::Ignored => "ignored by git (name one as the directory to look in it)",
        Omission::Binary => "binary (name one as the directory to search it)",
        Omission::Link => "links (name one as the directory to follow it)",
        Omission::Special => "not regular files",
        Omission::Protected => "protected",
        Omission::Blacklisted => "blacklisted",
        Omission::Secret => "hidden secrets (only the rest of each file was searched)",
        Omission::Encoding => "not UTF-8 (only ASCII text can be found there)",
    };
    let more = match paths.count - paths.first.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    format!(
        "[INFO] Left out, as {why}: {}{more}\n",
        paths.first.join(", ")
    )
}
