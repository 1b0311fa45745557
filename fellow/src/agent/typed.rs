//! A run's typed output. The model gives it as text under the provider's schema where its client
//! takes one, and else by calling one more command. Either is accepted, whichever was asked for.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{
    client::{Client, CommandSpec, OutputMode, Reply, Request},
    command::{AnswerReader, Command, Registry},
    message::{Call, Message},
};

const DESCRIPTION: &str =
    "Gives the final answer and ends the task. Call it when all else is done.";
const SCHEMA_REMINDER: &str =
    "Give your final answer as JSON that meets its schema, and nothing else.";

#[derive(Clone)]
pub(super) struct TypedOutput {
    command: Command,
    reader: AnswerReader,
    /// The instructions for a request under the schema.
    instructions: Option<Message>,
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
        Self {
            command,
            reader,
            instructions: None,
        }
    }

    pub(super) fn command(&self) -> &Command {
        &self.command
    }

    /// Takes the host's instructions, and gives those for a request that offers the command.
    pub(super) fn instruct(&mut self, own: Option<&Message>) -> String {
        let after_own = |text: String| match own {
            Some(own) => format!("{}\n\n{text}", own.text()),
            None => text,
        };
        // Local servers make a grammar of the schema, but do not show it to the model.
        let schema = self.command.spec().parameters();
        let by_schema = format!("{SCHEMA_REMINDER} The schema is:\n{schema}");
        self.instructions = Some(Message::system(after_own(by_schema)));
        after_own(self.call_reminder())
    }

    pub(super) fn other_commands(&self, offered: &[CommandSpec]) -> Vec<CommandSpec> {
        let others = offered
            .iter()
            .filter(|spec| spec.name() != self.command.name());
        others.cloned().collect()
    }

    /// The request as this client is to get it. `by_call` offers the output's command.
    pub(super) fn request_for<'a>(
        &'a self,
        client: &dyn Client,
        by_call: Request<'a>,
        other_commands: &'a [CommandSpec],
    ) -> Request<'a> {
        let by_schema = by_call
            .with_instructions(self.instructions.as_ref())
            .with_commands(other_commands)
            .with_output(self.command.spec());
        match by_call.settings().output_mode() {
            Some(OutputMode::Schema) => by_schema,
            None if client.takes_output_schema(by_schema) => by_schema,
            _ => by_call,
        }
    }

    fn call_reminder(&self) -> String {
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
    pub(super) fn in_text(&self, text: &str, is_under_schema: bool) -> Result<String, String> {
        self.reader.read_text(text).map_err(|refusal| {
            let reminder = if is_under_schema {
                SCHEMA_REMINDER.to_owned()
            } else {
                self.call_reminder()
            };
            if refusal.is_unreadable() {
                return reminder;
            }
            let problems = refusal.message(self.command.name());
            format!("{problems}\n{reminder}")
        })
    }
}
