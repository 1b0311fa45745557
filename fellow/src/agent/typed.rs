//! A run's typed output, which the model gives by calling one more command. Unlike a response
//! format, that works with every provider, and beside other commands.

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::Settings;
use crate::{
    client::Reply,
    command::{Command, CommandInput, Registry, schema::is_object},
    error::Error,
    message::{
        Call, ERROR_PREFIX,
        arguments::{self, MAX_DEPTH},
    },
};

const DESCRIPTION: &str =
    "Gives the final answer and ends the task. Call it when all else is done.";

#[derive(Clone)]
pub(super) struct TypedOutput {
    command: Command,
    is_wrapped: bool,
}

// A command's arguments must be an object, and an output need not be.
#[derive(Deserialize, JsonSchema)]
struct Wrapped<T> {
    #[expect(dead_code, reason = "decoded only to be checked")]
    value: T,
}

impl TypedOutput {
    pub(super) fn of<T: DeserializeOwned + JsonSchema + Send + 'static>(
        commands: &Registry,
    ) -> Self {
        let mut name = "final_answer".to_owned();
        while commands.get(&name).is_some() {
            name.push('_');
        }
        let input = T::__describe();
        let is_wrapped = !is_object(&input.schema);
        let command = match is_wrapped {
            true => Command::answer(&name, DESCRIPTION, Wrapped::<T>::__describe()),
            false => Command::answer(&name, DESCRIPTION, input),
        };
        Self {
            command,
            is_wrapped,
        }
    }

    pub(super) fn offer(&self, settings: &mut Settings) -> Result<(), Error> {
        self.command.check()?;
        settings.rules.registry.add(self.command.clone());
        let own = settings
            .instructions
            .iter()
            .map(|message| format!("{}\n\n", message.text()));
        settings.set_instructions(own.chain([self.reminder()]).collect());
        Ok(())
    }

    fn reminder(&self) -> String {
        format!(
            "Give your final answer by calling `{}`.",
            self.command.name()
        )
    }

    pub(super) fn is_attempt(&self, call: &Call) -> bool {
        call.intended_name() == self.command.name()
    }

    /// The valid output among a reply's calls, if there is one.
    pub(super) fn in_calls(&self, reply: &Reply) -> Option<Value> {
        let calls = reply.message().calls().iter().enumerate();
        calls
            .filter(|&(index, call)| self.is_attempt(call) && !reply.lost_arguments_of(index))
            .filter_map(|(_, call)| arguments::parse_arguments(call.raw_arguments()).ok())
            .find_map(|arguments| self.accept(&arguments).ok())
    }

    /// The output that a model wrote as its text, or what to tell the model.
    pub(super) fn in_text(&self, text: &str) -> Result<Value, String> {
        let value = arguments::parse(text, MAX_DEPTH).map_err(|_| self.reminder())?;
        let as_it_is = self.accept(&value);
        match self.is_wrapped && as_it_is.is_err() {
            true => self.accept(&json!({ "value": value })),
            false => as_it_is,
        }
        .map_err(|problems| {
            format!(
                "{}\n{}",
                problems.trim_start_matches(ERROR_PREFIX).trim(),
                self.reminder()
            )
        })
    }

    fn accept(&self, arguments: &Value) -> Result<Value, String> {
        let mut fitted = self
            .command
            .accept(arguments)
            .map_err(|problems| problems.text().to_owned())?;
        Ok(if self.is_wrapped {
            fitted["value"].take()
        } else {
            fitted
        })
    }
}
