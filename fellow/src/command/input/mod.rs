//! What a command takes, and how a model's text becomes that.

mod answer;
mod reader;
mod refusal;

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use answer::AnswerReader;
pub(crate) use reader::{Accepted, Reader};
pub(crate) use refusal::Refusal;

use super::schema::Problems;

/// A type that a model can fill in: any that derives `Deserialize` and `JsonSchema`, which
/// [`#[fellow::input]`](macro@crate::input) does.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a command's input",
    label = "needs `Deserialize` and `JsonSchema`",
    note = "put `#[fellow::input]` on `{Self}`, or derive `Deserialize` from serde 1 and \
            `JsonSchema` from schemars 1 (another major version of schemars does not count)"
)]
pub trait CommandInput: Sized {
    #[doc(hidden)]
    fn __describe() -> Input<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> CommandInput for T {
    fn __describe() -> Input<Self> {
        let mut schema = SchemaSettings::draft2020_12()
            .into_generator()
            .into_root_schema_for::<T>();
        // A struct without fields would otherwise read as an object that takes any.
        let says_more = ["additionalProperties", "patternProperties", "properties"];
        if schema.get("type").is_some_and(|name| name == "object")
            && says_more
                .iter()
                .all(|keyword| schema.get(*keyword).is_none())
        {
            schema.insert("properties".to_owned(), json!({}));
        }
        Input {
            schema: schema.to_value(),
            decode,
        }
    }
}

/// An input type's schema and decoder. With them in hand, no further code needs the trait bound, so
/// a type that lacks it gives one compile error.
#[doc(hidden)]
#[derive(Debug)]
pub struct Input<T> {
    schema: Value,
    decode: fn(&Value) -> Result<T, Problems>,
}

impl Input<Value> {
    /// The input of a schema that someone else wrote.
    pub(crate) fn foreign(schema: Value) -> Self {
        Self { schema, decode }
    }
}

impl<T: Send + 'static> Input<T> {
    pub(crate) fn into_reader(self) -> Reader {
        let decode = self.decode;
        Reader::new(self.schema, move |arguments| {
            Ok(Box::new(decode(arguments)?))
        })
    }
}

fn decode<T: DeserializeOwned>(arguments: &Value) -> Result<T, Problems> {
    serde_path_to_error::deserialize(arguments).map_err(|error| Problems::from_serde(&error))
}
