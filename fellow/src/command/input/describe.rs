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
///
/// # What a handler gets
///
/// The handler gets the value that `serde_json::from_str` reads from the arguments, except that a
/// decimal gets exactly the digits that the model wrote. Fellow writes no defaults into the
/// arguments, so a `#[serde(default = "..")]` runs anew for each call. Policies and approvers still
/// see the constant default of each field that was left out, if its type implements `Serialize`.
///
/// Fellow enforces each rule of the schema: ranges, lengths, patterns, multiples, enums, item
/// counts, and conditions such as `not`, `if` or `contains`. A rule that it cannot enforce is an
/// error when the agent is built. A pattern with look-around, a backreference or a Unicode class
/// needs the feature `json-schema`. `format` only describes a value, and checks nothing.
///
/// schemars drops a `range`, `length` or `pattern` on a field whose type is a newtype or a map, and
/// `#[fellow::input]` puts it back. If you derive `JsonSchema` yourself, put the limit inside the
/// newtype.
///
/// A decimal's limits hold whether or not the model quotes it, and one with more digits than its
/// type holds is refused. A date's description and its errors name its form, with an example. A
/// text that says more than its type holds, such as an offset for a local time, is refused. For the
/// types of `jiff` and `time`, this needs `#[fellow::input]` or `#[arg]`.
///
/// # What is refused
///
/// Fellow refuses a call in which serde would silently lose something:
///
/// | The model sends | Why it is refused |
/// | --- | --- |
/// | a field that the input does not have | It would be ignored, unless the input collects extra fields. |
/// | the fields of one variant of an untagged enum, where an earlier variant fits some of them | serde would take the earlier one. List the variant with more fields first, or add `#[serde(deny_unknown_fields)]`. |
/// | a part of a flattened `Option<Struct>` | serde would read `None`. |
/// | a value that its type refuses, such as the address `10.0.0.256`, in a flattened `Option` or an untagged enum | serde would read `None`, or go on to a variant that lacks the field. |
/// | an integer of more than 64 bits, for a `serde_json::Value` | It would be rounded. A `u128` gets it exactly. |
///
/// To find such losses, Fellow may decode the arguments several times, so a `Deserialize` should
/// have no side effects. Without `#[fellow::input]`, several flattened `Option`s in one struct
/// count as one, which is sent whole or not at all.
///
/// # What is repaired
///
/// When the arguments are invalid, Fellow repairs what has only one meaning, and checks the result
/// again. This is the same for typed inputs, typed outputs and [schemas from
/// elsewhere](crate::Command::from_schema). A valid string is never reinterpreted.
///
/// | The model sends | It is read as |
/// | --- | --- |
/// | `"7"` for an integer, `"1.5"` for a number, `"true"` for a boolean | that value, with no digit changed |
/// | `7.0` for a typed integer | `7` |
/// | a number for a string | its text, as it was written: `1.10` is `"1.10"` |
/// | an array or object inside a string, at any depth | the array or object |
/// | an enum's value in another letter case | that value |
/// | `"null"` in a field that takes null and no string | `null` |
/// | `null` in an optional field that takes no null, or `""` in one that takes no string | the field left out |
/// | nothing, `""` or `null` as the arguments | `{}` |
/// | a raw line break or other control character in a string | that character |
/// | the same object twice, or a key twice with the same value | that object or key, once |
/// | a code fence, a trailing comma, or a chat template's token in the command's name | the same call without it |
///
/// A key that comes twice with different values is refused, and so are two different objects. JSON
/// that was cut off is never completed: the model is told to send smaller pieces.
///
/// # What is sent
///
/// Providers get a portable form of the schema, which
/// [`CommandSpec::parameters`](crate::CommandSpec::parameters) shows. Arguments are always checked
/// against the original.
///
/// - References are inlined. A recursive type is spelled out at most three times.
/// - `Option<T>` is a plain `T` that is not required. It also allows `null` where that differs from
///   leaving it out, as with a default of `Some(30)`. In a provider's strict mode the model must
///   send every field, so there `null` leaves it out.
/// - Conditions such as `not` and `if` are left out. A call that breaks one has it quoted in its
///   error.
/// - A default that is computed anew each time, such as an id, is not shown.
/// - Formats such as `uint32` go, and their bounds stay. A map with numbers as keys describes its
///   keys in words.
/// - A unit enum is one string `enum`, with its variants' docs in the description.
/// - An input that is a tagged enum becomes one object with the fields of all its variants.
/// - A `serde_json::Value` is a union of the JSON types, since llama.cpp builds no grammar without
///   a type.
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
