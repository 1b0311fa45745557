//! What an agent, or one run of it, has been told by the host.

use std::{fmt, sync::Arc, time::Duration};

use super::typed::TypedOutput;
use crate::{client::Client, command::Rules, message::Message};

/// For estimates. Prose has about four; JSON and code have fewer.
pub(super) const BYTES_PER_TOKEN: usize = 3;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) name: Option<Arc<str>>,
    /// The first client, and then the fallbacks.
    pub(super) clients: Vec<Arc<dyn Client>>,
    pub(super) instructions: Option<Message>,
    pub(super) rules: Rules,
    pub(super) max_steps: usize,
    pub(super) max_tokens: Option<u64>,
    pub(super) max_time: Option<Duration>,
    pub(super) max_retries: u32,
    pub(super) max_parallel_calls: usize,
    pub(super) context_budget: Option<u64>,
    pub(super) summary_budget: Option<u64>,
    pub(super) detect_loops: bool,
    pub(super) output: Option<TypedOutput>,
}

impl Settings {
    pub(super) fn new(client: Arc<dyn Client>) -> Self {
        Self {
            name: None,
            clients: vec![client],
            instructions: None,
            rules: Rules::default(),
            max_steps: 50,
            max_tokens: None,
            max_time: None,
            max_retries: 3,
            max_parallel_calls: 16,
            context_budget: None,
            summary_budget: None,
            detect_loops: true,
            output: None,
        }
    }

    pub(super) fn set_instructions(&mut self, text: String) {
        self.instructions = (!text.trim().is_empty()).then(|| Message::system(text));
    }
}

pub(super) fn bytes_in(tokens: u64) -> usize {
    usize::try_from(tokens)
        .unwrap_or(usize::MAX)
        .saturating_mul(BYTES_PER_TOKEN)
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field(
                "models",
                &self
                    .clients
                    .iter()
                    .map(|client| client.model())
                    .collect::<Vec<_>>(),
            )
            .field("commands", &self.rules.registry)
            .finish_non_exhaustive()
    }
}
