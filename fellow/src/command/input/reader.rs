//! Turns the text of a call's arguments into the handler's input.

use std::{any::Any, sync::Arc};

use serde_json::Value;

use super::refusal::Refusal;
use crate::{
    command::{
        execute::catch_panic,
        schema::{self, Problems, Schema},
    },
    message::arguments::parse_arguments,
};

type Decode = dyn Fn(&Value) -> Result<Box<dyn Any + Send>, Problems> + Send + Sync;

/// All that a command knows about its input, without the input's type. A clone is cheap.
#[derive(Clone)]
pub(crate) struct Reader(Arc<Parts>);

struct Parts {
    source: Value,
    schema: Schema,
    decode: Box<Decode>,
}

/// Arguments that the handler can take.
pub(crate) struct Accepted {
    /// The valid JSON that was decoded. Reading it again gives an equal call.
    pub(crate) json: String,
    /// The handler's input.
    pub(crate) input: Box<dyn Any + Send>,
}

impl Reader {
    pub(super) fn new(
        source: Value,
        decode: impl Fn(&Value) -> Result<Box<dyn Any + Send>, Problems> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Parts {
            schema: Schema::compile(&source),
            source,
            decode: Box::new(decode),
        }))
    }

    /// The portable schema, or why no model can be offered it.
    pub(crate) fn parameters(&self) -> Result<Value, String> {
        schema::portable(&self.0.source)
    }

    /// Parses, validates, repairs and decodes what a model wrote.
    pub(crate) fn read(&self, raw: &str) -> Result<Accepted, Refusal> {
        let written = parse_arguments(raw).map_err(Refusal::Unreadable)?;
        let fitted = self.0.schema.fit(&written).map_err(Refusal::Invalid)?;
        let input = catch_panic(|| (self.0.decode)(&fitted))
            .map_err(Refusal::Panicked)?
            .map_err(Refusal::Invalid)?;
        let json = fitted.to_string();
        Ok(Accepted { json, input })
    }

    /// [Accepted](Accepted::json) arguments as policies and approvers see them.
    pub(crate) fn with_defaults(&self, json: &str) -> Value {
        serde_json::from_str(json).unwrap_or_default()
    }
}
