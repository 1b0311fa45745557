//! Reads a run's typed output, from a call or from a reply's text.

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{describe::CommandInput, reader::Reader, refusal::Refusal};
use crate::{
    message::arguments::{self, Fields, Tree},
    schema::{
        derived::{Quoting, schema_of},
        is_object,
    },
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
        let is_wrapped = !is_object(&schema_of::<T>());
        let arguments = if is_wrapped {
            Wrapped::<T>::__describe().into_reader()
        } else {
            T::__describe().into_reader()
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
        Ok(self.output_in(self.arguments.read_with(raw, Quoting::All)?.json))
    }

    /// The output that a model wrote as its reply's text.
    pub(crate) fn read_text(&self, text: &str) -> Result<String, Refusal> {
        let written = arguments::parse_value(text).map_err(Refusal::Unreadable)?;
        if !self.is_wrapped {
            return Ok(self.arguments.accept(written, Quoting::All)?.json);
        }
        if written.tree.as_object().is_some()
            && let Ok(output) = self.read_call(&written.text)
        {
            return Ok(output);
        }
        let wrapped = Fields::from_iter([("value".to_owned(), written.tree)]);
        self.read_call(&Tree::Object(Box::new(wrapped)).to_string())
    }

    fn output_in(&self, arguments: String) -> String {
        if !self.is_wrapped {
            return arguments;
        }
        match serde_json::from_str::<Wrapped<&RawValue>>(&arguments) {
            Ok(wrapped) => wrapped.value.get().to_owned(),
            // Only an `Option` can be left out.
            Err(_) => "null".to_owned(),
        }
    }
}
