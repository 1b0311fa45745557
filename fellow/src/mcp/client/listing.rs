//! What a server offers, gathered from the pages of its list.

use std::borrow::Cow;

use indexmap::{IndexMap, map::Entry};
use rmcp::model::{ListToolsResult, Tool};

use super::{incoming::take_flawed_tools, tools::Notice};

#[derive(Default)]
pub(super) struct Listing {
    pub(super) tools: IndexMap<Cow<'static, str>, Tool>,
    pub(super) left_out: Vec<Notice>,
    pub(super) instructions: Option<String>,
}

impl Listing {
    /// Adds a page's tools, and gives the cursor of the next.
    pub(super) fn add(&mut self, mut page: ListToolsResult) -> Option<String> {
        let flawed = take_flawed_tools(&mut page);
        for tool in page.tools {
            match self.tools.entry(tool.name.clone()) {
                Entry::Vacant(place) => drop(place.insert(tool)),
                Entry::Occupied(first) if *first.get() == tool => {}
                Entry::Occupied(_) => {
                    let reason = "the server lists an earlier tool under the same name";
                    self.left_out.push(Notice::left_out(tool.name, reason));
                }
            }
        }
        let missing = flawed.into_iter();
        let missing = missing.filter(|tool| !self.tools.contains_key(tool.name.as_str()));
        let notices = missing.map(|tool| Notice::left_out(tool.name, tool.flaw));
        self.left_out.extend(notices);
        page.next_cursor
    }
}
