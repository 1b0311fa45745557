//! What a browser says that it has. It decides only what is sent to that browser.

use std::collections::{HashMap, HashSet};

#[derive(Debug, Clone, Default)]
pub(super) struct PageCopy {
    /// The id of the message to which the browser will add the response.
    pub(super) continued: Option<String>,
    /// What it has of that message, if it has posted it.
    pub(super) parts: Option<KnownParts>,
    /// The state of each call, by its id.
    pub(super) states: HashMap<String, String>,
}

#[derive(Debug, Clone)]
pub(super) struct KnownParts {
    pub(super) steps: usize,
    /// The ids of its calls and its steering messages.
    pub(super) ids: HashSet<String>,
    /// Whether its last step has none of those, so that it can be sent again.
    pub(super) ends_with_text: bool,
}
