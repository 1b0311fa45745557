//! Whether two calls to one command ask for the same thing. It errs towards yes.

use serde_json::Value;

use crate::journal::Reading;

/// How a new call stands to an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    Equal,
    /// They differ, but in no field that `distinct_by` names.
    Agrees,
    /// They differ in such a field.
    Distinct,
    /// They differ, and the command has no `distinct_by`.
    Other,
}

impl Likeness {
    pub(super) fn of(earlier: &Reading, new: &Reading) -> Self {
        // A field that one of them leaves out may stand for anything, such as "all orders".
        let mut fields = earlier.fields.iter().zip(&new.fields);
        if earlier.arguments == new.arguments {
            Self::Equal
        } else if earlier.fields.is_empty() {
            Self::Other
        } else if fields.any(|pair| matches!(pair, (Some(earlier), Some(new)) if earlier != new)) {
            Self::Distinct
        } else {
            Self::Agrees
        }
    }
}

pub(super) fn reading_of(arguments: &Value, distinct_by: &[String]) -> Reading {
    let field = |name: &String| {
        let value = arguments.get(name).filter(|value| !value.is_null());
        value.map(|value| plain(value).to_string())
    };
    Reading {
        arguments: plain(arguments).to_string(),
        fields: distinct_by.iter().map(field).collect(),
    }
}

pub(super) fn are_equal(one: &Value, other: &Value) -> bool {
    plain(one) == plain(other)
}

/// The value without what a model varies and means nothing by: the order of fields, a null for a
/// field that it left out, the spelling of a number, and the case and the outer spaces of a text.
pub(crate) fn plain(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            let mut fields: Vec<_> = given
                .map(|(name, value)| (name.clone(), plain(value)))
                .collect();
            fields.sort_unstable_by(|one, other| one.0.cmp(&other.0));
            Value::Object(fields.into_iter().collect())
        }
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Number(number) => plain(&number.to_string().into()),
        Value::String(text) => {
            let text = text.trim().to_lowercase();
            plain_number(&text).unwrap_or(text).into()
        }
        Value::Bool(_) | Value::Null => value.clone(),
    }
}

/// A decimal number as its digits without outer zeros, and its power of ten. No digit is lost.
fn plain_number(text: &str) -> Option<String> {
    let sign = if text.starts_with('-') { "-" } else { "" };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, power) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = digits.trim_end_matches('0');
    let shift = (digits.len() - significant.len()) as i64 - fraction.len() as i64;
    let power = power.parse::<i64>().ok()?.checked_add(shift)?;
    Some(match significant.trim_start_matches('0') {
        "" => "0".to_owned(),
        significant => format!("{sign}{significant}e{power}"),
    })
}
