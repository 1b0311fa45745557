//! The policy of `run_command`: it asks, unless the host allows the program.

use async_trait::async_trait;
use serde::Deserialize;

use super::launch::RunCommandInput;
use crate::{
    CommandError, Context,
    policy::{Decision, Invocation, Policy, RequireUserConfirmation},
};

pub(in crate::builtins) struct AskUnlessAllowed {
    /// The first words of each command line that needs no approval.
    allowed: Vec<Vec<String>>,
    ask: RequireUserConfirmation,
}

impl AskUnlessAllowed {
    pub(in crate::builtins) fn new(allowed: Vec<Vec<String>>) -> Self {
        Self {
            allowed,
            ask: RequireUserConfirmation::default(),
        }
    }

    fn allows(&self, input: &RunCommandInput) -> bool {
        // `./check` is another program in another folder.
        let depends_on_folder = input.directory.is_some() && input.program.contains(['/', '\\']);
        let words: Vec<_> = [&input.program]
            .into_iter()
            .chain(&input.args)
            .cloned()
            .collect();
        let is_start = |first: &Vec<String>| !first.is_empty() && words.starts_with(first);
        !depends_on_folder
            && !words.iter().any(|word| has_shell_syntax(word))
            && self.allowed.iter().any(is_start)
    }
}

/// Whether a word would chain, substitute or redirect if the program gave it to a shell.
pub(crate) fn has_shell_syntax(word: &str) -> bool {
    word.contains([';', '&', '|', '<', '>', '`', '\n']) || word.contains("$(")
}

#[async_trait]
impl Policy for AskUnlessAllowed {
    async fn check(&self, call: &Invocation, ctx: &Context) -> Result<Decision, CommandError> {
        if RunCommandInput::deserialize(call.arguments()).is_ok_and(|input| self.allows(&input)) {
            return Ok(Decision::Allow);
        }
        self.ask.check(call, ctx).await
    }

    fn name(&self) -> &str {
        self.ask.name()
    }
}
