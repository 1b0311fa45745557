//! What a rehearsal needs of the run that the host has made for it.

use std::sync::Arc;

use super::{options::Start, run::Run};
use crate::{call::StandIn, command::Registry, conversation::Conversation};

impl Run {
    pub(crate) fn resumes(&self, chat: &Conversation) -> bool {
        self.options.conversation.is(chat) && matches!(self.options.start, Start::Resume)
    }

    pub(crate) fn all_commands(&self) -> &Registry {
        self.options.settings.rules.all_commands()
    }

    pub(crate) fn with_stand_in(mut self, stand_in: Arc<dyn StandIn>) -> Self {
        self.options.settings().rules.stand_in = Some(stand_in);
        self
    }

    pub(crate) fn for_one_step(mut self) -> Self {
        self.options.start = Start::Step;
        self
    }
}
