//! Arguments that an approver has changed.

use serde_json::Value;

use crate::{command::policy::Invocation, message::Call};

/// The edited arguments, less each default that was shown and has come back unchanged.
///
/// A default is shown as the handler holds it, which need not be how a caller would write it.
pub(super) fn without_shown_defaults(edited: &str, shown: &Value, written: &str) -> String {
    let written = as_object(written);
    let Ok(mut arguments) = serde_json::from_str::<Value>(edited) else {
        return edited.to_owned();
    };
    if !drop_defaults(&mut arguments, shown, &written) {
        return edited.to_owned();
    }
    arguments.to_string()
}

fn as_object(arguments: &str) -> Value {
    let call = Call::new("", "", arguments);
    serde_json::from_str(call.arguments()).unwrap_or(Value::Null)
}

/// Says whether it dropped any.
fn drop_defaults(edited: &mut Value, shown: &Value, written: &Value) -> bool {
    let mut dropped_any = false;
    match edited {
        Value::Object(fields) => fields.retain(|key, value| {
            let is_default = written.is_object() && written.get(key).is_none();
            if is_default && shown.get(key) == Some(value) {
                dropped_any = true;
                return false;
            }
            let nothing = Value::Object(Default::default());
            let written = written.get(key).unwrap_or(&nothing);
            dropped_any |= drop_defaults(value, &shown[key], written);
            true
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                dropped_any |= drop_defaults(item, &shown[index], &written[index]);
            }
        }
        _ => {}
    }
    dropped_any
}

/// Whether a field that neither the caller nor the approver wrote now has a default other than the
/// one that was shown.
pub(super) fn has_unseen_default(call: &Invocation, shown: &Value, written: &str) -> bool {
    let edited = as_object(call.json());
    adds_default(call.arguments(), &edited, shown, &as_object(written))
}

fn adds_default(now: &Value, edited: &Value, shown: &Value, written: &Value) -> bool {
    match (now, shown) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().any(|(key, value)| match edited.get(key) {
                Some(edited) => adds_default(value, edited, &shown[key], &written[key]),
                None => written.get(key).is_none() && shown[key] != *value,
            })
        }
        (Value::Array(items), _) => items.iter().enumerate().any(|(index, item)| {
            adds_default(item, &edited[index], &shown[index], &written[index])
        }),
        _ => false,
    }
}

/// The questions as they would read if they quoted the edited arguments in place of those shown.
pub(super) fn requote(questions: &str, shown: &Value, edited: &Value) -> String {
    let mut changes = vec![(shown.to_string(), edited.to_string())];
    collect_changes(shown, edited, &mut changes);

    let mut requoted = String::new();
    let mut rest = questions;
    while let Some(next) = rest.chars().next() {
        let follows_a_word = requoted.ends_with(char::is_alphanumeric);
        let quoted = changes.iter().find_map(|(old, new)| {
            let after = rest.strip_prefix(old.as_str())?;
            let is_part_of_a_word = follows_a_word || after.starts_with(char::is_alphanumeric);
            if old.is_empty() || is_part_of_a_word {
                return None;
            }
            Some((new, after))
        });
        if let Some((new, after)) = quoted {
            requoted.push_str(new);
            rest = after;
        } else {
            requoted.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    requoted
}

fn collect_changes(shown: &Value, edited: &Value, changes: &mut Vec<(String, String)>) {
    let plain = |value: &Value| match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    match shown {
        _ if shown == edited => {}
        Value::Object(fields) => {
            for (key, value) in fields {
                collect_changes(value, &edited[key], changes);
            }
        }
        _ => changes.push((plain(shown), plain(edited))),
    }
}

/// Whether two values are exactly the same, but for nulls in place of fields that were left out.
pub(super) fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(fields), Value::Object(others)) => {
            let mut names = fields.keys().chain(others.keys());
            names.all(|name| is_same(&one[name], &other[name]))
        }
        _ => one == other,
    }
}
