//! Turns the text of a call's arguments into the handler's input.

use std::{any::Any, sync::Arc};

use serde_json::Value;

use super::{
    kinds::{InputKind, as_value},
    refusal::Refusal,
};
use crate::{
    host_code::catch_panic,
    message::arguments::{self, Allowance, Tree, Written},
    schema::{
        Problems,
        derived::{Decoded, Quoting},
        repair,
    },
};

/// All that a command knows about its input, without the input's type. A clone is cheap.
#[derive(Clone)]
pub(crate) struct Reader(Arc<dyn InputKind>);

/// Arguments that the handler can take.
pub(crate) struct Accepted {
    /// The valid JSON that was decoded, with no default written in. Reading it again gives an equal
    /// call.
    pub(crate) json: String,
    /// The handler's input.
    pub(crate) input: Box<dyn Any + Send>,
}

impl Reader {
    pub(super) fn new(kind: impl InputKind + 'static) -> Self {
        Self(Arc::new(kind))
    }

    /// The portable schema, or why no model can be offered it.
    pub(crate) fn parameters(&self) -> Result<Value, String> {
        self.0.parameters()
    }

    /// Whether the schema says nothing about fields, so that any may come.
    pub(crate) fn leaves_fields_open(&self) -> bool {
        self.0.graph().leaves_fields_open()
    }

    /// Parses, validates, repairs and decodes what a model wrote.
    pub(crate) fn read(&self, raw: &str) -> Result<Accepted, Refusal> {
        self.read_with(raw, Quoting::Rounded)
    }

    pub(super) fn read_with(&self, raw: &str, quoting: Quoting) -> Result<Accepted, Refusal> {
        let written = arguments::parse_arguments(raw).map_err(Refusal::Unreadable)?;
        // The model is always told to send an object, whatever the schema.
        if written.tree.as_object().is_none() {
            return Err(Refusal::Invalid(Problems::not_an_object(&written.tree)));
        }
        self.accept(written, quoting)
    }

    pub(super) fn accept(
        &self,
        mut written: Written<'_>,
        quoting: Quoting,
    ) -> Result<Accepted, Refusal> {
        let decoded = match self.decode(&written.tree, quoting) {
            Err(Refusal::Invalid(problems)) => {
                let allowance = Allowance::for_text(&written.text);
                let repaired = repair(self.0.graph(), &mut written.tree, allowance);
                if !repaired.map_err(Refusal::Invalid)? {
                    return Err(Refusal::Invalid(problems));
                }
                written.text = text_within_limits(&written.tree)?.into();
                self.decode(&written.tree, quoting)?
            }
            decided => decided?,
        };
        let json = match &decoded.quoted {
            Some(quoted) => text_within_limits(quoted)?,
            None => written.text.into_owned(),
        };
        let input = decoded.input;
        Ok(Accepted { json, input })
    }

    fn decode(&self, arguments: &Tree, quoting: Quoting) -> Result<Decoded, Refusal> {
        catch_panic(|| self.0.decode(arguments, quoting))
            .map_err(Refusal::Panicked)?
            .map_err(Refusal::Invalid)
    }

    /// [Accepted](Accepted::json) arguments as policies and approvers see them.
    pub(crate) fn with_defaults(&self, json: &str) -> Value {
        let Ok(Written { tree, .. }) = arguments::parse_value(json) else {
            return serde_json::from_str(json).unwrap_or_default();
        };
        let mut shown = as_value(&tree).unwrap_or_default();
        // A default that panics now is no constant, and is not shown.
        let _ = catch_panic(|| self.0.show_defaults(&tree, &mut shown));
        shown
    }
}

/// The text of arguments that were changed, if it can be read again.
fn text_within_limits(arguments: &Tree) -> Result<String, Refusal> {
    let text = arguments.to_string();
    arguments::check_limits(&text).map_err(Refusal::Unreadable)?;
    Ok(text)
}
