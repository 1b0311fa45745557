//! The types that can be a command's input.

use std::{any::Any, fmt, marker::PhantomData};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::reader::Reader;
use crate::{
    message::arguments::{Decoder, Failure},
    schema::{
        derived::{Decode, DerivedSchema, schema_of},
        foreign::ForeignSchema,
    },
};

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
        Input(Source::Type {
            generate: schema_of::<T>,
            decode,
        })
    }
}

/// The arguments of a call that a program makes: anything that displays as JSON, such as a text, a
/// `serde_json::Value` or [`Json(value)`](crate::Json).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a call's arguments as it is",
    label = "write `fellow::Json(..)` around this",
    note = "the value in a `Json` must derive `Serialize`"
)]
pub trait CallArguments: fmt::Display {}

#[diagnostic::do_not_recommend]
impl<T: fmt::Display> CallArguments for T {}

/// An input type's schema and decoder. With them in hand, no further code needs the trait bound, so
/// a type that lacks it gives one compile error.
#[doc(hidden)]
pub struct Input<T>(Source<T>);

enum Source<T> {
    Type {
        generate: fn() -> Value,
        decode: fn(Decoder<'_>) -> Result<T, Failure>,
    },
    /// Made at once, so that only a program with foreign schemas links their validator.
    Foreign(Reader),
}

impl Input<Value> {
    /// The input of a schema that someone else wrote.
    pub(crate) fn foreign(schema: Value) -> Self {
        Self(Source::Foreign(Reader::new(ForeignSchema::new(schema))))
    }
}

impl<T: Send + 'static> Input<T> {
    pub(crate) fn into_reader(self) -> Reader {
        match self.0 {
            Source::Type { generate, decode } => {
                let erased: Box<Decode> =
                    Box::new(move |decoder| Ok(Box::new(decode(decoder)?) as Box<dyn Any + Send>));
                Reader::new(DerivedSchema::new(generate, erased))
            }
            Source::Foreign(reader) => reader,
        }
    }
}

impl<T> fmt::Debug for Input<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Input").field(&PhantomData::<T>).finish()
    }
}

fn decode<T: DeserializeOwned>(decoder: Decoder<'_>) -> Result<T, Failure> {
    T::deserialize(decoder)
}
