//! Which keywords each draft of JSON Schema has, and which values they take.

use serde_json::Value;

use super::{
    types::Types,
    walk::{HOLDS_LIST, HOLDS_NAMED, HOLDS_ONE},
};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Draft {
    /// It also stands for draft 4, whose few differences are rewritten.
    V6,
    V7,
    V2019,
    V2020,
}

impl Draft {
    /// The draft that a `$schema` names.
    pub(super) fn named(url: &Value) -> Option<Self> {
        let url = url.as_str()?.trim_end_matches('#');
        let address = url
            .strip_prefix("https://")
            .or(url.strip_prefix("http://"))?;
        match address.strip_prefix("json-schema.org/")? {
            "draft-04/schema" | "draft-06/schema" => Some(Self::V6),
            "draft-07/schema" => Some(Self::V7),
            "draft/2019-09/schema" => Some(Self::V2019),
            "draft/2020-12/schema" | "schema" => Some(Self::V2020),
            _ => None,
        }
    }

    /// Whether this keyword of a schema asserts anything in this draft.
    pub(super) fn heeds(self, keyword: &str, schema: &Value) -> bool {
        let since = match keyword {
            "$ref" => return true,
            _ if self <= Self::V7 && schema.get("$ref").is_some() => return false,
            "if" => Self::V7,
            "$recursiveRef"
            | "dependentRequired"
            | "dependentSchemas"
            | "maxContains"
            | "minContains"
            | "unevaluatedItems"
            | "unevaluatedProperties" => Self::V2019,
            "$dynamicRef" | "prefixItems" => Self::V2020,
            _ => Self::V6,
        };
        self >= since
    }
}

pub(super) fn is_well_formed(keyword: &str, value: &Value) -> bool {
    let number = value.as_f64();
    match keyword {
        "$schema" => Draft::named(value).is_some(),
        // Some generators give each schema its own JSON pointer as an id.
        "$id" => value.as_str().is_some_and(|id| !id.starts_with("#/")),
        "$ref" | "pattern" => value.is_string(),
        "type" => Types::are_known(value),
        "enum" => value.is_array(),
        "required" => value
            .as_array()
            .is_some_and(|names| names.iter().all(Value::is_string)),
        "uniqueItems" => value.is_boolean(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => number.is_some(),
        "multipleOf" => number.is_some_and(|divisor| divisor > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => {
            number.is_some_and(|count| count >= 0.0 && count.fract() == 0.0)
        }
        _ if HOLDS_LIST.contains(&keyword) => match value {
            Value::Array(schemas) => !schemas.is_empty(),
            _ => HOLDS_ONE.contains(&keyword),
        },
        _ if HOLDS_NAMED.contains(&keyword) => value.is_object(),
        _ => true,
    }
}
