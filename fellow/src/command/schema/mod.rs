//! A command's JSON Schema: checking arguments against it, and the form that providers are sent.

mod choice;
mod constraint;
mod fit;
mod merge;
mod node;
mod portable;
mod problem;
mod types;

use serde_json::Value;

pub(crate) use portable::{is_object, portable};
pub(crate) use problem::Problems;

/// A schema, compiled for checking.
pub(crate) struct Schema(Vec<node::Node>);

impl Schema {
    pub(crate) fn compile(schema: &Value) -> Self {
        Self(node::compile(schema))
    }

    /// The arguments, repaired and with defaults filled in, or all that is wrong with them.
    pub(crate) fn fit(&self, arguments: &Value) -> Result<Value, Problems> {
        fit::fit(&self.0, arguments)
    }
}

/// What a `$ref` points at, if it points into the same document.
fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
    root.pointer(&pointer.decode_utf8().ok()?)
}

/// Keeps the options that pass, unless none does.
fn narrow<T>(options: &mut Vec<T>, passes: impl Fn(&T) -> bool) {
    if options.iter().any(&passes) {
        options.retain(passes);
    }
}
