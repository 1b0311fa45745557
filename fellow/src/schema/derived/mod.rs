//! The schema of a Rust type, and the decoding of a value without loss.

pub(super) mod decimals;
mod flattened;
pub(super) mod formats;
mod generate;
mod ignored;
mod limits;
pub(crate) mod marks;
mod trial;
mod values;

use std::{any::Any, cell::LazyCell};

use serde_json::Value;

pub(crate) use generate::schema_of;
pub(crate) use trial::Decode;

use super::{
    keywords::Draft,
    node::{Graph, Origin},
    portable::portable,
    problem::{Problems, Step},
    validate::validate,
};
use crate::message::arguments::{Decoder, Failures, Numeral, Tree};
use decimals::Decimals;
use marks::ComputeDefault;
use trial::Trial;

pub(crate) struct DerivedSchema {
    generate: fn() -> Value,
    decode: Box<Decode>,
    source: Value,
    graph: Graph,
    /// Why the schema cannot be enforced.
    flaw: Option<String>,
    defaults: Vec<ComputeDefault>,
    /// Whether the type is a unit struct, which is offered as `{}` and which serde reads from null.
    is_unit: bool,
    has_decimals: bool,
    has_formats: bool,
    may_have_flattened_option: bool,
}

/// A handler's input.
pub(crate) struct Decoded {
    pub(crate) input: Box<dyn Any + Send>,
    /// The arguments with some decimals put in quotes, if any were.
    pub(crate) quoted: Option<Tree>,
}

/// Which decimals are put in quotes in the arguments that are kept.
#[derive(Clone, Copy)]
pub(crate) enum Quoting {
    /// Those that a `serde_json::Value` would round, so that a policy is shown the right amount.
    Rounded,
    /// All, so that serde_json reads the same digits from the text.
    All,
}

impl DerivedSchema {
    /// `generate` is [`schema_of`] for the type that `decode` reads.
    pub(crate) fn new(generate: fn() -> Value, decode: Box<Decode>) -> Self {
        let (mut source, defaults) = marks::marked(generate);
        let is_unit = source["type"] == "null";
        let completed = generate::complete(&mut source, generate);
        let graph = Graph::compile(&source, Origin::Derived, Draft::V2020);
        let unenforced = graph.unenforced.as_ref().map(|what| {
            format!("{what} is not enforced for a typed input: remove it, and check in the handler")
        });
        Self {
            generate,
            decode,
            source,
            flaw: completed.err().or(graph.flaw.clone()).or(unenforced),
            defaults,
            is_unit,
            has_decimals: graph.nodes.iter().any(|node| node.is_decimal),
            has_formats: graph.nodes.iter().any(|node| node.format.is_some()),
            may_have_flattened_option: flattened::is_possible_in(&graph),
            graph,
        }
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    pub(crate) fn portable(&self) -> Result<Value, String> {
        match &self.flaw {
            Some(flaw) => Err(flaw.clone()),
            None => portable(&self.source, Origin::Derived),
        }
    }

    /// The input, if the value is valid and serde keeps all of it.
    pub(crate) fn decode(&self, value: &Tree, quoting: Quoting) -> Result<Decoded, Problems> {
        if let Some(flaw) = &self.flaw {
            return Err(Problems::broken(flaw));
        }
        let problems = validate(&self.graph, value);
        if !problems.is_empty() {
            return Err(problems);
        }
        if self.has_decimals {
            return self.decode_with_decimals(value, quoting);
        }
        self.decode_as_it_is(if self.is_unit { &Tree::Null } else { value })
    }

    fn decode_with_decimals(&self, value: &Tree, quoting: Quoting) -> Result<Decoded, Problems> {
        let decimals = Decimals::within(&self.graph, value);
        decimals.check_places(&self.trial(value))?;
        // In quotes, a number may fit an earlier variant of an untagged enum. And with some of
        // rust_decimal's features, a decimal takes no string.
        if let Some(all_quoted) = decimals.quote(|_| true)
            && Decimals::within(&self.graph, &all_quoted).count() == decimals.count()
            && let Ok(Decoded { input, .. }) = self.decode_as_it_is(&all_quoted)
        {
            let quoted = match quoting {
                Quoting::Rounded => decimals.quote(Numeral::is_rounded),
                Quoting::All => Some(all_quoted),
            };
            return Ok(Decoded { input, quoted });
        }
        let decoded = self.decode_as_it_is(value)?;
        decimals.check_unquoted()?;
        Ok(decoded)
    }

    fn decode_as_it_is(&self, value: &Tree) -> Result<Decoded, Problems> {
        let trial = self.trial(value);
        let (decoded, failures) = Failures::during(|| (self.decode)(Decoder::new(value, None)));
        let input = decoded.map_err(|failure| formats::explain(&trial, &failure))?;
        if self.may_have_flattened_option {
            flattened::check(&trial, &failures)?;
        }
        ignored::check(&trial, &failures)
            .map_err(|problems| formats::with_hints(&trial, &[], problems))?;
        if self.has_formats {
            formats::check_for_excess(&trial)?;
        }
        Ok(Decoded {
            input,
            quoted: None,
        })
    }

    fn trial<'a>(&'a self, value: &'a Tree) -> Trial<'a> {
        Trial {
            graph: &self.graph,
            value,
            decode: &self.decode,
        }
    }

    /// Shows in `shown`, which is the valid `value` too, the constant defaults of what was left out.
    pub(crate) fn show_defaults(&self, value: &Tree, shown: &mut Value) {
        // A default such as today's date is the same twice in a row, and yet no constant. Only a
        // type without `#[fellow::input]` needs its schema made again to find that out.
        let schema_now = LazyCell::new(self.generate);
        let compute_again = |source: &Value| match source.as_str() {
            Some(pointer) => schema_now.pointer(pointer)?.get("default").cloned(),
            None => self.defaults.get(usize::try_from(source.as_u64()?).ok()?)?(),
        };
        values::for_each(&self.graph, value, &mut |path, shape, value| {
            let Tree::Object(fields) = value else {
                return;
            };
            for (name, id) in shape.declared_fields() {
                let node = &self.graph.nodes[id];
                if let Some(default) = &node.default
                    && !fields.contains_key(name)
                    && compute_again(&node.default_source).as_ref() == Some(default)
                    && let Some(Value::Object(object)) = follow(shown, path)
                {
                    object.insert(name.to_owned(), default.clone());
                }
            }
        });
    }
}

fn follow<'a>(value: &'a mut Value, path: &[Step<'_>]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, step| match *step {
        Step::Field(name) => value.get_mut(name),
        Step::Item(index) => value.get_mut(index),
    })
}
