//! Reads a run's typed output, from a call or from a reply's text.

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};

use super::{CommandInput, Reader, Refusal};
use crate::{
    command::schema::is_object,
    message::arguments::{self, MAX_DEPTH},
};

/// Reads a typed output, and gives it as JSON text that decodes to the output's type.
#[derive(Clone)]
pub(crate) struct AnswerReader {
    arguments: Reader,
    is_wrapped: bool,
}

// A command's arguments must be an object, and an output need not be.
#[derive(Deserialize, JsonSchema)]
struct Wrapped<T> {
    value: T,
}

impl AnswerReader {
    pub(crate) fn of<T: DeserializeOwned + JsonSchema + Send + 'static>() -> Self {
        let input = T::__describe();
        let is_wrapped = !is_object(&input.schema);
        let arguments = if is_wrapped {
            Wrapped::<T>::__describe().into_reader()
        } else {
            input.into_reader()
        };
        Self {
            arguments,
            is_wrapped,
        }
    }

    /// The reader for the command that takes the output.
    pub(crate) fn arguments(&self) -> &Reader {
        &self.arguments
    }

    /// The output in the arguments of that command.
    pub(crate) fn read_call(&self, raw: &str) -> Result<String, Refusal> {
        let json = self.arguments.read(raw)?.json;
        if !self.is_wrapped {
            return Ok(json);
        }
        let wrapped = serde_json::from_str::<Wrapped<&RawValue>>(&json);
        // Only an `Option` can be left out.
        Ok(wrapped
            .map_or("null", |wrapped| wrapped.value.get())
            .to_owned())
    }

    /// The output that a model wrote as its reply's text.
    pub(crate) fn read_text(&self, text: &str) -> Result<String, Refusal> {
        let value = arguments::parse(text, MAX_DEPTH).map_err(Refusal::Unreadable)?;
        match self.read_call(&value.to_string()) {
            Err(_) if self.is_wrapped => self.read_call(&json!({ "value": value }).to_string()),
            read => read,
        }
    }
}
