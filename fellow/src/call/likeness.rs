//! Whether two calls to one command ask for the same thing.

use serde_json::{Map, Value};

/// Equal, but for what a model varies without meaning anything by it: the order of fields, a null
/// for a field that it left out, and `5.0` for `5`.
pub(super) fn are_alike(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => have_alike_fields(one, other),
        (Value::Array(one), Value::Array(other)) => {
            let mut pairs = one.iter().zip(other);
            one.len() == other.len() && pairs.all(|(one, other)| are_alike(one, other))
        }
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        _ => one == other,
    }
}

fn have_alike_fields(one: &Map<String, Value>, other: &Map<String, Value>) -> bool {
    let is_in_other = |(name, value)| are_alike(value, other.get(name).unwrap_or(&Value::Null));
    let is_in_one = |(name, value): (_, &Value)| one.contains_key(name) || value.is_null();
    one.iter().all(is_in_other) && other.iter().all(is_in_one)
}
