//! What an agent, or one run of it, has been told by the host.

use std::{fmt, sync::Arc, time::Duration};

use super::{meter::Limits, typed::TypedOutput};
use crate::{
    call::Rules,
    client::{Client, ModelSettings},
    command::Command,
    error::Error,
    message::Message,
};

/// For estimates. Prose has about four; JSON and code have fewer.
pub(super) const BYTES_PER_TOKEN: usize = 3;

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) name: Option<Arc<str>>,
    /// The first client, and then the fallbacks.
    pub(super) clients: Vec<Arc<dyn Client>>,
    pub(super) instructions: Option<Message>,
    pub(super) model_settings: ModelSettings,
    pub(crate) rules: Rules,
    pub(super) max_steps: usize,
    pub(super) limits: Limits,
    pub(super) max_time: Option<Duration>,
    pub(crate) max_retries: u32,
    pub(super) max_parallel_calls: usize,
    pub(super) max_calls_per_reply: usize,
    pub(super) context_budget: Option<u64>,
    pub(super) summary_budget: Option<u64>,
    pub(super) detect_loops: bool,
    pub(super) output: Option<TypedOutput>,
    /// `run_script`, until the agent is built and it follows the host's commands.
    pub(crate) script_runner: Option<Command>,
}

impl Settings {
    pub(crate) fn new(clients: Vec<Arc<dyn Client>>, rules: Rules) -> Self {
        Self {
            name: None,
            clients,
            instructions: None,
            model_settings: ModelSettings::new(),
            rules,
            max_steps: 50,
            limits: Limits::default(),
            max_time: None,
            max_retries: 3,
            max_parallel_calls: 16,
            max_calls_per_reply: 1000,
            context_budget: None,
            summary_budget: None,
            detect_loops: true,
            output: None,
            script_runner: None,
        }
    }

    pub(super) fn set_instructions(&mut self, text: String) {
        self.instructions = None;
        if !text.trim().is_empty() {
            self.instructions = Some(Message::system(text));
        }
    }

    /// Gives the model the command for the typed output, and tells it to use that.
    pub(super) fn offer(&mut self, mut output: TypedOutput) -> Result<(), Error> {
        output.command().check()?;
        self.rules.registry.add(output.command().clone());
        let instructions = output.instruct(self.instructions.as_ref());
        self.set_instructions(instructions);
        self.output = Some(output);
        Ok(())
    }

    /// Every client that it or a sub-agent may ask, but for those that a sub-agent has priced.
    pub(super) fn all_clients(&self) -> impl Iterator<Item = &Arc<dyn Client>> {
        let commands = self.rules.registry.iter();
        let agents = commands.filter_map(|command| command.sub_agent());
        let below = agents.flat_map(|agent| &agent.unpriced_clients);
        self.clients.iter().chain(below)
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
