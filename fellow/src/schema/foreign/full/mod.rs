//! Runs boon, with bounds on its time, memory and stack.

mod exact;
mod explain;

use std::thread;

use boon::{Compiler, Draft, SchemaIndex, Schemas, SchemeUrlLoader};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::{Instance, uses};
use crate::schema::{keywords, node::Graph, pattern::respell, problem::Problems, walk::subschemas};
use exact::ExactChecks;
use explain::explain;

const SCHEMA_URL: &str = "https://schema.invalid/arguments";
const VERDICT_URL: &str = "https://schema.invalid/verdict";
const ESCAPED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'~');
const ONLY_IN_2020: [&str; 2] = ["prefixItems", "$dynamicRef"];
/// With these, a reference depends on where a schema stands.
const PLACE_BOUND: [&str; 3] = ["$id", "$dynamicRef", "$recursiveRef"];
const MAX_PARTS_AT_ONCE: usize = 1_000;
/// A deeper value is checked on a thread of its own, since boon takes much stack for each level.
const MAX_DEPTH_ON_THIS_STACK: usize = 8;
const STACK_BYTES_PER_LEVEL: usize = 256 << 10;
/// To explain, boon keeps every error of every branch, so it is asked only about small values.
const MAX_EXPLAINED_DEPTH: usize = 6;
const MAX_EXPLAINED_VALUES: usize = 2_000;

pub(super) struct Validator {
    schemas: Schemas,
    explaining: SchemaIndex,
    /// The same schema under `not` twice, where boon stops at the first error and keeps none.
    deciding: SchemaIndex,
    exact: ExactChecks,
}

impl Validator {
    pub(super) fn new(
        mut schema: Value,
        draft: keywords::Draft,
        _: &Graph,
    ) -> Result<Self, String> {
        let draft = match draft {
            keywords::Draft::V6 => Draft::V6,
            keywords::Draft::V7 => Draft::V7,
            keywords::Draft::V2019 => Draft::V2019_09,
            keywords::Draft::V2020 => Draft::V2020_12,
        };
        let mut exact = ExactChecks::default();
        // Inner schemas go first, since an outer one may rename the keys that lead to them.
        for pointer in subschemas(&schema).iter().rev() {
            if let Some(Value::Object(keywords)) = schema.pointer_mut(pointer) {
                exact.take_over(keywords)?;
                respell_patterns(keywords);
            }
        }
        let fault = match Self::compile(&schema, draft, &exact) {
            Err(fault) if draft == Draft::V2020_12 && !uses(&schema, &ONLY_IN_2020) => fault,
            compiled => return compiled,
        };
        // Many schemas are in an older draft than they say, as when `items` is an array.
        Self::compile(&schema, Draft::V2019_09, &exact).map_err(|_| fault)
    }

    fn compile(schema: &Value, draft: Draft, exact: &ExactChecks) -> Result<Self, String> {
        let describe = |error| format!("{error:#}").replace(SCHEMA_URL, "");
        let mut compiler = Compiler::new();
        compiler.set_default_draft(draft);
        // Its own loader would read files.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        exact::register(&mut compiler);
        let (document, parts) = in_parts(schema);
        compiler
            .add_resource(SCHEMA_URL, document)
            .map_err(describe)?;
        let verdict = json!({"not": {"not": {"$ref": parts.last()}}});
        compiler
            .add_resource(VERDICT_URL, verdict)
            .map_err(describe)?;

        let mut schemas = Schemas::new();
        // The whole comes last, and meets a part's fault again if that matters.
        let mut whole = Err(String::new());
        for url in &parts {
            whole = compiler.compile(url, &mut schemas).map_err(describe);
        }
        Ok(Self {
            explaining: whole?,
            deciding: compiler
                .compile(VERDICT_URL, &mut schemas)
                .map_err(describe)?,
            schemas,
            exact: exact.clone(),
        })
    }

    /// `None` if that is too much work to find out.
    pub(super) fn is_valid(&self, instance: Instance<'_>) -> Option<bool> {
        let value = instance.value;
        let fuel = instance.fuel();
        let decide = move || {
            let is_valid = || self.schemas.validate(value, self.deciding).is_ok();
            self.exact.during(fuel, is_valid)
        };
        let depth = Size::of(value).depth;
        if depth <= MAX_DEPTH_ON_THIS_STACK {
            return decide();
        }
        thread::scope(|scope| {
            let roomy = thread::Builder::new().stack_size(depth * STACK_BYTES_PER_LEVEL);
            roomy.spawn_scoped(scope, decide).ok()?.join().ok()?
        })
    }

    /// What is wrong with an invalid value.
    pub(super) fn problems_in(&self, instance: Instance<'_>) -> Problems {
        let value = instance.value;
        let size = Size::of(value);
        let mut problems = Problems::default();
        if size.depth <= MAX_EXPLAINED_DEPTH && size.values <= MAX_EXPLAINED_VALUES {
            self.exact.during(instance.fuel(), || {
                if let Err(error) = self.schemas.validate(value, self.explaining) {
                    explain(&error, &mut problems);
                }
            });
        }
        if problems.is_empty() {
            return Problems::one(&[], "they break a rule of the schema");
        }
        problems
    }
}

/// The document for boon, and the URLs in it to compile in turn, of which the last is the schema's.
///
/// boon takes quadratic time over what it compiles in one go, and always starts with the root. So a
/// large schema is moved below an empty root, and compiled from its leaves up.
fn in_parts(schema: &Value) -> (Value, Vec<String>) {
    const MOVED_TO: &str = "#/definitions/whole";
    let pointers = subschemas(schema);
    let mut schema = schema.clone();
    if pointers.len() <= MAX_PARTS_AT_ONCE || uses(&schema, &PLACE_BOUND) {
        return (schema, vec![SCHEMA_URL.to_owned()]);
    }
    let mut urls = Vec::new();
    for pointer in pointers.iter().rev() {
        if let Some(Value::String(reference)) = schema.pointer_mut(&format!("{pointer}/$ref"))
            && (reference == "#" || reference.starts_with("#/"))
        {
            reference.replace_range(..1, MOVED_TO);
        }
        let pointer = utf8_percent_encode(pointer, ESCAPED_IN_URL);
        urls.push(format!("{SCHEMA_URL}{MOVED_TO}{pointer}"));
    }
    (json!({"definitions": {"whole": schema}}), urls)
}

fn respell_patterns(schema: &mut Map<String, Value>) {
    if let Some(Value::String(pattern)) = schema.get_mut("pattern") {
        *pattern = respell(pattern).text;
    }
    if let Some(Value::Object(patterned)) = schema.get_mut("patternProperties") {
        let written = std::mem::take(patterned).into_iter();
        patterned.extend(written.map(|(pattern, schema)| (respell(&pattern).text, schema)));
    }
}

struct Size {
    depth: usize,
    values: usize,
}

impl Size {
    fn of(value: &Value) -> Self {
        let items = value.as_array().into_iter().flatten();
        let fields = value.as_object().into_iter().flat_map(|all| all.values());
        let mut size = Self {
            depth: 0,
            values: 1,
        };
        for inner in items.chain(fields).map(Self::of) {
            size.depth = size.depth.max(inner.depth + 1);
            size.values += inner.values;
        }
        size
    }
}
