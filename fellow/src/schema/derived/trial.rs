//! Decodes a value with small changes, to learn what the schema does not show of a type.

use std::{any::Any, collections::HashSet, ptr};

use crate::{
    message::arguments::{Change, Decoder, Failure, Failures, Fields, Probe, Tree},
    schema::{node::Graph, shape::Shape},
};

/// Decodes an input type, which it hides.
pub(crate) type Decode = dyn Fn(Decoder<'_>) -> Result<Box<dyn Any + Send>, Failure> + Send + Sync;

/// A value that its schema has passed, with the means to decode it.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub(super) graph: &'a Graph,
    pub(super) value: &'a Tree,
    pub(super) decode: &'a Decode,
}

impl Trial<'_> {
    /// What serde drops if a field of these objects is changed, or `None` if decoding then fails.
    pub(super) fn with_change(
        &self,
        objects: impl IntoIterator<Item = *const Fields>,
        name: &str,
        change: Change<'_>,
    ) -> Option<Failures> {
        let probe = Probe {
            objects: HashSet::from_iter(objects),
            name,
            change,
        };
        self.failures_of(Decoder::new(self.value, Some(&probe)))
    }

    /// Whether the type would take `other` in place of one part, and refuse no more than it does.
    pub(super) fn would_take(&self, part: &Tree, other: &Tree) -> bool {
        let replacement = |value: &Tree| Some(other).filter(|_| ptr::eq(value, part)).cloned();
        let changed = self.value.copy_with(&replacement);
        let refused = |value| Some(self.failures_of(Decoder::new(value, None))?.refused);
        refused(&changed).is_some_and(|after| after <= refused(self.value).unwrap_or(usize::MAX))
    }

    fn failures_of(&self, decoder: Decoder<'_>) -> Option<Failures> {
        let (decoded, failures) = Failures::during(|| (self.decode)(decoder));
        decoded.ok().map(|_| failures)
    }
}

/// A value of a type that this field cannot have, unless it takes any.
pub(super) fn wrong_type(shape: &Shape<'_>, name: &str) -> Option<Tree> {
    let field = shape.field(name)?;
    let mut candidates = [Tree::Bool(true), Tree::Array(Vec::new())].into_iter();
    candidates.find(|candidate| {
        let options = field.options_for(candidate);
        let options = options.unwrap_or_else(|| vec![field.clone()]);
        !options
            .iter()
            .any(|option| option.types().admits(candidate))
    })
}
