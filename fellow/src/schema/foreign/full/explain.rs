//! Words boon's errors for a model.

use boon::{ErrorKind, InstanceToken, ValidationError};

use crate::{
    schema::problem::{Fault, MAX_REASON, Problems, Step},
    text::excerpt,
};

/// Lists boon's errors, without the ones that only group others.
pub(super) fn explain(error: &ValidationError<'_, '_>, problems: &mut Problems) {
    let text = match &error.kind {
        ErrorKind::Group
        | ErrorKind::Schema { .. }
        | ErrorKind::Reference { .. }
        | ErrorKind::AllOf => {
            return (error.causes.iter()).for_each(|cause| explain(cause, problems));
        }
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => {
            let reasons: Vec<String> = error.causes.iter().map(first_reason).collect();
            format!("fits none of the allowed forms: {}", reasons.join("; or "))
        }
        _ => first_reason(error),
    };
    let tokens = error.instance_location.tokens.iter();
    let path = tokens.map(|token| match token {
        InstanceToken::Prop(name) => Step::Field(name),
        InstanceToken::Item(index) => Step::Item(*index),
    });
    problems.add(&Vec::from_iter(path), || {
        Fault::Other(excerpt(&text, MAX_REASON).into_owned())
    });
}

fn first_reason(error: &ValidationError<'_, '_>) -> String {
    match (&error.kind, error.causes.first()) {
        (ErrorKind::Format { err, .. }, _) => err.to_string(),
        (ErrorKind::Not | ErrorKind::FalseSchema, _) => "this value is not allowed".to_owned(),
        (ErrorKind::OneOf(Some(_)), _) => "fits several forms, and must fit only one".to_owned(),
        (ErrorKind::PropertyName { prop }, Some(cause)) => {
            format!("the key `{prop}` is not allowed: {}", first_reason(cause))
        }
        (ErrorKind::Contains | ErrorKind::MinContains { .. }, _) | (_, None) => {
            error.kind.to_string()
        }
        (_, Some(cause)) => first_reason(cause),
    }
}
