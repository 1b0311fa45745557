//! What a conversation did, for a person to read: see [`Conversation::timeline`].

mod build;
mod item;
pub(crate) mod page;
mod row;
mod text;
pub(crate) mod words;

use std::collections::BTreeMap;

use serde::Serialize;

pub use crate::journal::SideRequest as Purpose;
use crate::{
    client::Usage,
    conversation::Conversation,
    journal::{Label, Record, SideEffect, Subject},
    store::{ConversationInfo, ConversationStatus},
};
pub use item::{Item, Kind};

/// All that happened in a conversation, in order, with its calls as a tree.
///
/// It is data, which also serializes. `Display` gives text for a terminal, in which long parts are
/// cut unless you write `{:#}`, and [`to_html`](Self::to_html) gives a page. In both, whatever a user,
/// a model or a command wrote stays text.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Timeline {
    id: Option<String>,
    /// A part of a conversation has none.
    status: Option<ConversationStatus>,
    metadata: BTreeMap<String, String>,
    steps: usize,
    usage: Usage,
    cost: Option<f64>,
    in_doubt: Vec<SideEffect>,
    items: Vec<Item>,
}

impl Conversation {
    /// All that has happened, as far as this handle knows it, with the parts that a rewind has left
    /// behind. It has the instructions and the causes of errors, so it is for operators, not for users.
    ///
    /// ```
    /// # use fellow::{Agent, testing::ScriptedClient};
    /// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
    /// # let agent = Agent::builder(ScriptedClient::new().text("An orca.")).build()?;
    /// let outcome = agent.run("Name a whale.").await?;
    /// let timeline = outcome.conversation().timeline();
    /// println!("{timeline}");
    /// assert_eq!(timeline.steps(), 1);
    /// assert!(timeline.to_html().contains("An orca."));
    /// # Ok(()) }
    /// ```
    pub fn timeline(&self) -> Timeline {
        let in_doubt = self.unknown_outcomes();
        let journal = self.journal();
        let info = ConversationInfo::new("", Label::of(&journal.facts));
        Timeline {
            id: self.id().map(str::to_owned),
            status: Some(info.status()),
            metadata: info.metadata().clone(),
            ..build::timeline(&journal.entries, in_doubt)
        }
    }
}

impl Timeline {
    pub(crate) fn of_part(entries: &[(Record, Subject)]) -> Self {
        build::timeline(entries, Vec::new())
    }

    /// What happened, oldest first. What happened within a call is among its
    /// [children](Item::children).
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// How many replies it has, with those of sub-agents.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// The tokens of all its requests.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// What all its requests have cost, in dollars. It is `None` if one of them had no price.
    pub fn cost(&self) -> Option<f64> {
        self.cost
    }

    /// The text of the last reply, unless that has calls.
    pub fn answer(&self) -> Option<String> {
        let last = self.items.iter().rev().find_map(|item| match item.kind() {
            Kind::Reply { message, .. } => Some(message),
            _ => None,
        });
        let answer = last.filter(|message| message.calls().is_empty())?;
        Some(answer.text().into_owned())
    }

    /// One page that has no script and loads nothing. Long parts are folded, and none is cut.
    pub fn to_html(&self) -> String {
        page::of(self)
    }

    /// Each item at any depth, before its children.
    pub(crate) fn all_items(&self) -> impl Iterator<Item = &Item> {
        Item::all_in(&self.items)
    }
}
