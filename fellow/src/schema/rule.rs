//! The keywords that set a condition, such as `not` or `if`. They describe no form, so they guide no
//! repair and are not sent to providers.

use std::ops::RangeInclusive;

use serde_json::{Map, Value, json};

use super::{keywords::Draft, node::Id, problem::MAX_REASON};
use crate::text::excerpt;

pub(super) struct Rule {
    pub(super) condition: Condition,
    /// What a model is told if a value breaks it. It quotes the rule, which the model has not seen.
    pub(super) breach: String,
    /// Whether it holds for every value that fits a branch, as the `oneOf` of a tagged enum does.
    pub(super) is_implied: bool,
}

pub(super) enum Condition {
    Not(Id),
    OnlyOne(Vec<Id>),
    If {
        test: Id,
        then: Option<Id>,
        or: Option<Id>,
    },
    /// So many of the items fit the schema.
    Contains(Id, RangeInclusive<usize>),
    /// Each key fits the schema.
    Names(Id),
    FieldNeedsFields(String, Vec<String>),
    FieldNeedsSchema(String, Id),
}

/// The rules that one keyword of a schema sets. `id` gives the node of a schema in it.
pub(super) fn rules_of<'a>(
    keyword: &str,
    schema: &'a Value,
    draft: Draft,
    id: &mut dyn FnMut(&'a Value) -> Id,
) -> Vec<Rule> {
    let value = &schema[keyword];
    let (condition, companions): (_, &[&str]) = match keyword {
        "not" => (Condition::Not(id(value)), &[]),
        "propertyNames" => (Condition::Names(id(value)), &[]),
        "oneOf" => {
            let branches = value.as_array().map_or(&[][..], Vec::as_slice);
            return vec![Rule {
                condition: Condition::OnlyOne(branches.iter().map(id).collect()),
                breach: "fits several forms or none, and must fit exactly one".to_owned(),
                is_implied: branches.iter().all(is_tagged_variant),
            }];
        }
        "if" => {
            let condition = Condition::If {
                test: id(value),
                then: schema.get("then").map(&mut *id),
                or: schema.get("else").map(id),
            };
            (condition, &["then", "else"])
        }
        "contains" => {
            let count = |name: &str| {
                let count = schema[name].as_f64().filter(|_| draft.heeds(name, schema));
                count.map(|count| count as usize)
            };
            let least = count("minContains").unwrap_or(1);
            let most = count("maxContains").unwrap_or(usize::MAX);
            let condition = Condition::Contains(id(value), least..=most);
            (condition, &["minContains", "maxContains"])
        }
        "dependencies" | "dependentRequired" | "dependentSchemas" => {
            let dependencies = value.as_object().into_iter().flatten();
            let rules = dependencies.map(|(name, need)| {
                let condition = match need.as_array() {
                    Some(others) => {
                        let others = others.iter().filter_map(Value::as_str);
                        Condition::FieldNeedsFields(name.clone(), others.map(From::from).collect())
                    }
                    None => Condition::FieldNeedsSchema(name.clone(), id(need)),
                };
                quoting(condition, &json!({keyword: {name: need}}))
            });
            return rules.collect();
        }
        _ => return Vec::new(),
    };
    let quoted: Map<String, Value> = [&[keyword], companions]
        .concat()
        .into_iter()
        .filter_map(|keyword| Some((keyword.to_owned(), schema.get(keyword)?.clone())))
        .collect();
    vec![quoting(condition, &quoted.into())]
}

fn quoting(condition: Condition, keywords: &Value) -> Rule {
    let source = keywords.to_string();
    Rule {
        condition,
        breach: format!(
            "this value is not allowed, since it breaks the rule {}",
            excerpt(&source, MAX_REASON)
        ),
        is_implied: false,
    }
}

/// Whether a branch has one of the forms in which schemars tells an enum's variants apart.
fn is_tagged_variant(branch: &Value) -> bool {
    let required = branch["required"].as_array().map_or(&[][..], Vec::as_slice);
    let is_constant = |schema: &Value| schema.get("const").is_some();
    let is_tag = |name: &str| is_constant(&branch["properties"][name]);
    is_constant(branch)
        || branch.get("enum").is_some()
        || required.iter().filter_map(Value::as_str).any(is_tag)
        || required.len() == 1 && branch["additionalProperties"] == false
}
