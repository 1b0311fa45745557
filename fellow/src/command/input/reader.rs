//! Turns the text of a call's arguments into the handler's input.

use std::{any::Any, sync::Arc};

use serde_json::Value;

use super::{kinds::InputKind, refusal::Refusal};
use crate::{
    host_code::catch_panic,
    message::arguments::{self, Allowance, Written},
    schema::{Problems, repair},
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

    /// Parses, validates, repairs and decodes what a model wrote.
    pub(crate) fn read(&self, raw: &str) -> Result<Accepted, Refusal> {
        let written = arguments::parse_arguments(raw).map_err(Refusal::Unreadable)?;
        // The model is always told to send an object, whatever the schema.
        if written.tree.as_object().is_none() {
            return Err(Refusal::Invalid(Problems::not_an_object(&written.tree)));
        }
        self.accept(written)
    }

    pub(super) fn accept(&self, written: Written<'_>) -> Result<Accepted, Refusal> {
        let problems = match self.decode(&written) {
            Err(Refusal::Invalid(problems)) => problems,
            decided => return decided,
        };
        let mut tree = written.tree;
        let allowance = Allowance::for_text(&written.text);
        if !repair(self.0.graph(), &mut tree, allowance).map_err(Refusal::Invalid)? {
            return Err(Refusal::Invalid(problems));
        }
        let repaired = Written::from(tree);
        arguments::check_limits(&repaired.text).map_err(Refusal::Unreadable)?;
        self.decode(&repaired)
    }

    fn decode(&self, written: &Written<'_>) -> Result<Accepted, Refusal> {
        let input = catch_panic(|| self.0.decode(written))
            .map_err(Refusal::Panicked)?
            .map_err(Refusal::Invalid)?;
        let json = written.text.to_string();
        Ok(Accepted { json, input })
    }

    /// [Accepted](Accepted::json) arguments as policies and approvers see them.
    pub(crate) fn with_defaults(&self, json: &str) -> Value {
        let mut shown = serde_json::from_str(json).unwrap_or_default();
        // A default that panics now is no constant, and is not shown.
        let _ = catch_panic(|| self.0.show_defaults(json, &mut shown));
        shown
    }
}
