//! The two kinds of input: a Rust type, and a schema that someone else wrote.

use std::any::Any;

use serde_json::Value;

use crate::{
    message::arguments::{self, Written},
    schema::{Graph, Problems, derived::DerivedSchema, foreign::ForeignSchema},
};

pub(super) type Decoded = Result<Box<dyn Any + Send>, Problems>;
type Decode = dyn Fn(&str) -> Decoded + Send + Sync;

pub(super) trait InputKind: Send + Sync {
    /// The portable schema, or why no model can be offered it.
    fn parameters(&self) -> Result<Value, String>;

    /// What guides a repair.
    fn graph(&self) -> &Graph;

    /// The handler's input, if the arguments are valid as they are.
    fn decode(&self, arguments: &Written<'_>) -> Decoded;

    /// Adds to `shown`, which is `json` parsed, what a policy should know of the fields left out.
    fn show_defaults(&self, json: &str, shown: &mut Value);
}

pub(super) struct Typed {
    schema: DerivedSchema,
    decode: Box<Decode>,
}

impl Typed {
    pub(super) fn new(generate: fn() -> Value, decode: Box<Decode>) -> Self {
        let schema = DerivedSchema::new(generate);
        Self { schema, decode }
    }
}

impl InputKind for Typed {
    fn parameters(&self) -> Result<Value, String> {
        self.schema.portable()
    }

    fn graph(&self) -> &Graph {
        self.schema.graph()
    }

    fn decode(&self, arguments: &Written<'_>) -> Decoded {
        self.schema.validate(&arguments.tree)?;
        if self.schema.is_unit() {
            return (self.decode)("null");
        }
        let input = (self.decode)(&arguments.text)?;
        let decodes = |json: &str| (self.decode)(json).is_ok();
        self.schema
            .check_nothing_is_dropped(&arguments.tree, &decodes)?;
        Ok(input)
    }

    fn show_defaults(&self, json: &str, shown: &mut Value) {
        if let Ok(arguments) = arguments::parse_value(json) {
            self.schema.show_defaults(&arguments.tree, shown);
        }
    }
}

pub(super) struct Foreign(ForeignSchema);

impl Foreign {
    pub(super) fn new(schema: Value) -> Self {
        Self(ForeignSchema::new(schema))
    }
}

impl InputKind for Foreign {
    fn parameters(&self) -> Result<Value, String> {
        self.0.portable()
    }

    fn graph(&self) -> &Graph {
        self.0.graph()
    }

    fn decode(&self, arguments: &Written<'_>) -> Decoded {
        let mut json = serde_json::Deserializer::from_str(&arguments.text);
        let value: Value =
            serde_path_to_error::deserialize(&mut json).map_err(|e| Problems::from_serde(&e))?;
        self.0.validate(&arguments.tree, &value)?;
        Ok(Box::new(value))
    }

    // A foreign default only describes what the other side may do.
    fn show_defaults(&self, _: &str, _: &mut Value) {}
}
