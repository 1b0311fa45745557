//! A run's typed output, which the model gives by calling one more command. Unlike a response
//! format, that works with every provider, and beside other commands.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{
    client::Reply,
    command::{AnswerReader, Command, Registry},
    message::Call,
};

const DESCRIPTION: &str =
    "Gives the final answer and ends the task. Call it when all else is done.";

#[derive(Clone)]
pub(super) struct TypedOutput {
    command: Command,
    reader: AnswerReader,
}

impl TypedOutput {
    pub(super) fn of<T: DeserializeOwned + JsonSchema + Send + 'static>(
        commands: &Registry,
    ) -> Self {
        let mut name = "final_answer".to_owned();
        while commands.get(&name).is_some() {
            name.push('_');
        }
        let reader = AnswerReader::of::<T>();
        let command = Command::answer(&name, DESCRIPTION, reader.arguments().clone());
        Self { command, reader }
    }

    pub(super) fn command(&self) -> &Command {
        &self.command
    }

    pub(super) fn reminder(&self) -> String {
        format!(
            "Give your final answer by calling `{}`.",
            self.command.name()
        )
    }

    pub(super) fn is_attempt(&self, call: &Call) -> bool {
        call.intended_name() == self.command.name()
    }

    /// The JSON of the valid output among a reply's calls, if there is one.
    pub(super) fn in_calls(&self, reply: &Reply) -> Option<String> {
        let calls = reply.message().calls().iter().enumerate();
        calls
            .filter(|&(index, call)| self.is_attempt(call) && !reply.lost_arguments_of(index))
            .find_map(|(_, call)| self.reader.read_call(call.raw_arguments()).ok())
    }

    /// The JSON of the output that a model wrote as its text, or what to tell the model.
    pub(super) fn in_text(&self, text: &str) -> Result<String, String> {
        self.reader.read_text(text).map_err(|refusal| {
            if refusal.is_unreadable() {
                return self.reminder();
            }
            let problems = refusal.message(self.command.name());
            format!("{problems}\n{}", self.reminder())
        })
    }
}
