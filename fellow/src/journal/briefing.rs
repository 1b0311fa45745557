//! What each agent was last given beside its messages.

use std::sync::Arc;

use super::{entry::Entry, node::CallNode};
use crate::{client::CommandSpec, message::Message};

/// All calls of one sub-agent share a briefing, so that its instructions are stored once.
#[derive(Default)]
pub(crate) struct Briefings(Vec<Briefing>);

#[derive(Default)]
struct Briefing {
    /// The sub-agent's command. It is empty for the root agent.
    agent: String,
    instructions: Option<Message>,
    commands: Arc<[String]>,
}

impl Briefings {
    /// The entries for what has changed since this agent's last request.
    pub(crate) fn changes(
        &self,
        agent: Option<&CallNode>,
        instructions: Option<&Message>,
        commands: &[CommandSpec],
    ) -> Vec<Entry> {
        let last = self.0.iter().find(|last| last.agent == name_of(agent));
        let mut entries = Vec::new();
        if last.and_then(|last| last.instructions.as_ref()) != instructions {
            let message = instructions.cloned();
            entries.push(Entry::Instructions { message });
        }
        let names = || commands.iter().map(CommandSpec::name);
        if !names().eq(last.iter().flat_map(|last| last.commands.iter())) {
            let names = names().map(str::to_owned).collect();
            entries.push(Entry::Commands { names });
        }
        entries
    }

    pub(super) fn set_instructions(&mut self, agent: Option<&CallNode>, message: Option<Message>) {
        self.of(agent).instructions = message;
    }

    pub(super) fn set_commands(&mut self, agent: Option<&CallNode>, names: Arc<[String]>) {
        self.of(agent).commands = names;
    }

    fn of(&mut self, agent: Option<&CallNode>) -> &mut Briefing {
        let name = name_of(agent);
        let known = self.0.iter().position(|last| last.agent == name);
        let place = known.unwrap_or(self.0.len());
        if known.is_none() {
            self.0.reserve_exact(1);
            self.0.push(Briefing {
                agent: name.to_owned(),
                ..Briefing::default()
            });
        }
        &mut self.0[place]
    }
}

fn name_of(agent: Option<&CallNode>) -> &str {
    agent.map_or("", |call| call.call().intended_name())
}
