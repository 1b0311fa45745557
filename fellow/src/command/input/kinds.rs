//! The two kinds of input: a Rust type, and a schema that someone else wrote.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    message::arguments::{Decoder, Tree},
    schema::{
        Graph, Problems,
        derived::{Decoded, DerivedSchema, Quoting},
        foreign::ForeignSchema,
    },
};

pub(super) trait InputKind: Send + Sync {
    /// The portable schema, or why no model can be offered it.
    fn parameters(&self) -> Result<Value, String>;

    /// What guides a repair.
    fn graph(&self) -> &Graph;

    /// The handler's input, if the arguments are valid as they are.
    fn decode(&self, arguments: &Tree, quoting: Quoting) -> Result<Decoded, Problems>;

    /// Adds to `shown`, which is `arguments` too, what a policy should know of the fields left out.
    fn show_defaults(&self, arguments: &Tree, shown: &mut Value);
}

impl InputKind for DerivedSchema {
    fn parameters(&self) -> Result<Value, String> {
        self.portable()
    }

    fn graph(&self) -> &Graph {
        self.graph()
    }

    fn decode(&self, arguments: &Tree, quoting: Quoting) -> Result<Decoded, Problems> {
        self.decode(arguments, quoting)
    }

    fn show_defaults(&self, arguments: &Tree, shown: &mut Value) {
        self.show_defaults(arguments, shown);
    }
}

impl InputKind for ForeignSchema {
    fn parameters(&self) -> Result<Value, String> {
        self.portable()
    }

    fn graph(&self) -> &Graph {
        self.graph()
    }

    fn decode(&self, arguments: &Tree, _: Quoting) -> Result<Decoded, Problems> {
        let value = as_value(arguments)?;
        self.validate(arguments, &value)?;
        Ok(Decoded {
            input: Box::new(value),
            quoted: None,
        })
    }

    // A foreign default only describes what the other side may do.
    fn show_defaults(&self, _: &Tree, _: &mut Value) {}
}

pub(super) fn as_value(tree: &Tree) -> Result<Value, Problems> {
    Value::deserialize(Decoder::new(tree, None)).map_err(|failure| Problems::from_serde(&failure))
}
