//! What `#[fellow::input]` expands to, so that the error for a field's type names the fix.

use std::{borrow::Cow, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::schema::FLATTENED_FROM;

#[diagnostic::on_unimplemented(
    message = "a model cannot fill in a `{Self}`",
    note = "put `#[fellow::input]` on a type of your own. For another crate's, turn on its `serde` \
            feature, and describe the field with `#[schemars(with = \"String\")]`"
)]
pub trait InputField {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> InputField for T {}

pub const fn field<T: InputField>() {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no schema until one of schemars' features is on",
    note = "run `cargo add schemars --features ..` with `chrono04`, `jiff02`, `rust_decimal1`, \
            `bigdecimal04`, `uuid1` or `url2`, and turn on the `serde` feature of the type's crate",
    note = "for a type of another crate, put `#[schemars(with = \"String\")]` on the field. On one \
            of your own, put `#[fellow::input]`"
)]
pub trait SchemaBehindFeature {
    type Described: JsonSchema;
}

#[diagnostic::do_not_recommend]
impl<T: JsonSchema> SchemaBehindFeature for T {
    type Described = T;
}

/// Has the very schema of `T`.
#[derive(Debug)]
pub struct Described<T>(PhantomData<T>);

impl<T: SchemaBehindFeature> JsonSchema for Described<T> {
    fn inline_schema() -> bool {
        T::Described::inline_schema()
    }

    fn schema_name() -> Cow<'static, str> {
        T::Described::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        T::Described::schema_id()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::Described::json_schema(generator)
    }
}

/// Marks the fields of one flattened `Option`, which the schema would mix with those of another.
#[derive(Debug)]
pub struct Flattened<T>(PhantomData<T>);

impl<T: JsonSchema> JsonSchema for Flattened<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
        for (_, field) in fields.into_iter().flatten() {
            if let Value::Object(keywords) = field {
                keywords.insert(FLATTENED_FROM.to_owned(), T::schema_id().into());
            }
        }
        schema
    }
}
