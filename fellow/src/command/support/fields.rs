//! What `#[fellow::input]` expands to, so that a field's schema is complete and its errors name the fix.

use std::{borrow::Cow, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::schema::derived::marks::{self, FLATTENED_FROM};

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
    note = "run `cargo add schemars --features ..` with `chrono04`, `rust_decimal1`, \
            `bigdecimal04`, `uuid1` or `url2`, and turn on the `serde` feature of the type's crate",
    note = "for a type of another crate, such as `jiff` or `time`, put `#[schemars(with = \"String\")]` on the field. On one \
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
            if let Ok(field) = <&mut Schema>::try_from(field) {
                field.insert(FLATTENED_FROM.to_owned(), T::schema_id().into());
            }
        }
        schema
    }
}

pub fn limit(levels: usize, keyword: &str, value: impl Into<Value>) -> impl FnMut(&mut Schema) {
    let value = value.into();
    move |schema| marks::limit(schema, levels, keyword, value.clone())
}

/// The pattern for `#[schemars(contains(..))]`.
pub fn containing(text: impl ToString) -> String {
    regex_lite::escape(&text.to_string())
}

pub fn holds<T: ?Sized>(reader: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| marks::holds::<T>(schema, reader)
}

pub fn default_from(compute: fn() -> Option<Value>) -> impl FnMut(&mut Schema) {
    move |schema| marks::default_from(schema, compute)
}

/// A field's default. `to_json` is the method below if its type is `Serialize`, and else that of
/// [`NotSerializable`], since the compiler prefers an inherent method whose bounds hold.
#[derive(Debug)]
pub struct FieldDefault<T>(pub T);

impl<T: Serialize> FieldDefault<T> {
    pub fn to_json(&self) -> Option<Value> {
        serde_json::to_value(&self.0).ok()
    }
}

pub trait NotSerializable {
    fn to_json(&self) -> Option<Value> {
        None
    }
}

impl<T> NotSerializable for FieldDefault<T> {}

/// The names of an input's fields, as a model writes them. `#[fellow::input]` gives a struct whose
/// names it can tell an inherent constant of this name, which the compiler prefers.
pub trait UnknownFields {
    const __FELLOW_FIELDS: Option<&[&str]> = None;
}

impl<T> UnknownFields for T {}

/// False only if the fields are known, and none has this name.
pub const fn may_have_field(fields: Option<&[&str]>, name: &str) -> bool {
    let Some(mut fields) = fields else {
        return true;
    };
    while let [first, rest @ ..] = fields {
        if is_same(first.as_bytes(), name.as_bytes()) {
            return true;
        }
        fields = rest;
    }
    false
}

/// A `const fn` cannot use `==` on slices.
const fn is_same(mut one: &[u8], mut other: &[u8]) -> bool {
    while let ([first, rest @ ..], [other_first, other_rest @ ..]) = (one, other) {
        if *first != *other_first {
            return false;
        }
        one = rest;
        other = other_rest;
    }
    one.is_empty() && other.is_empty()
}
