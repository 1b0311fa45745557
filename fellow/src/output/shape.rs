//! What is known of a command's results before it has run.

use std::sync::{Arc, LazyLock};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;

type LazySchema = LazyLock<Value, Box<dyn FnOnce() -> Value + Send>>;

/// The form of the text of a command's successes.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub enum Shape {
    /// It may be text in one call, and JSON in the next.
    Unknown,
    Text,
    Number,
    Boolean,
    Json,
    /// JSON with a schema, which is made only if somebody reads it.
    Described(Arc<LazySchema>),
}

impl Shape {
    pub(crate) fn of<T: JsonSchema>() -> Self {
        let generate: fn() -> Value = || {
            let generator = SchemaSettings::draft2020_12().for_serialize();
            let mut schema = generator.into_generator().into_root_schema_for::<T>();
            schema.remove("$schema");
            schema.remove("title");
            schema.to_value()
        };
        Self::Described(Arc::new(LazyLock::new(Box::new(generate))))
    }

    pub(crate) fn described_by(schema: Value) -> Self {
        Self::Described(Arc::new(LazyLock::new(Box::new(|| schema))))
    }

    /// `None` also for a schema that says nothing, as that of a `serde_json::Value`.
    pub(crate) fn schema(&self) -> Option<&Value> {
        let Self::Described(schema) = self else {
            return None;
        };
        let schema: &Value = schema;
        Some(schema).filter(|schema| schema.as_object().is_some_and(|it| !it.is_empty()))
    }
}
