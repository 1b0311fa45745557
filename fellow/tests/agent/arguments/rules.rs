//! Each rule in a typed input's schema is enforced, or else the agent is not built.
#![expect(dead_code, reason = "the fields are read through `Debug`")]

use std::collections::{BTreeMap, BTreeSet};

use fellow::{Agent, CommandInput};
use serde_json::json;

use super::typed::{got, showing};
use crate::fixtures::*;

#[fellow::input]
#[derive(Debug)]
#[schemars(extend(
    "if" = {"properties": {"user": {"const": "guest"}}, "required": ["user"]},
    "then" = {"required": ["days"]},
    "dependentRequired" = {"days": ["user"]},
))]
struct Account {
    #[schemars(extend("not" = {"const": "root"}))]
    user: Option<String>,
    days: Option<u32>,
    #[schemars(extend("contains" = {"const": "staff"}, "maxContains" = 1))]
    groups: Option<Vec<String>>,
    #[schemars(extend("propertyNames" = {"maxLength": 3}))]
    labels: Option<BTreeMap<String, u8>>,
    contact: Option<Contact>,
    #[schemars(extend("enum" = [1, 2], "const" = 3))]
    nothing: Option<u8>,
}

#[fellow::input]
#[derive(Debug)]
#[schemars(extend("oneOf" = [{"required": ["mail"]}, {"required": ["phone"]}]))]
struct Contact {
    mail: Option<String>,
    phone: Option<String>,
}

#[tokio::test]
async fn conditions_are_enforced_and_quoted() {
    for (wrong, wording) in [
        (json!({"user": "root"}), r#"{"not":{"const":"root"}}"#),
        (json!({"user": "guest"}), r#""then":{"required":["days"]}"#),
        (json!({"days": 3}), "dependentRequired"),
        (json!({"groups": ["other"]}), "`groups`"),
        (json!({"groups": ["staff", "staff"]}), "maxContains"),
        (json!({"labels": {"long": 1}}), "propertyNames"),
        (json!({"contact": {"mail": "a", "phone": "1"}}), "`contact`"),
        (json!({"nothing": 3}), "`nothing`"),
    ] {
        assert_has(&got::<Account>(wrong).await, &["[ERROR]", wording]);
    }
    let right = json!({
        "user": "guest", "days": "3", "groups": ["staff"], "labels": {"a": 1},
        "contact": {"mail": "a"},
    });
    assert_has(&got::<Account>(right).await, &["Account {"]);
}

#[fellow::input]
#[derive(Debug)]
struct Cents(u64);

#[fellow::input]
#[derive(Debug)]
struct Code(String);

const MOST: u64 = 500;

#[fellow::input]
#[derive(Debug)]
struct Wrapped {
    #[schemars(range(max = MOST))]
    cents: Option<Cents>,
    #[schemars(length(equal = 2), pattern("^[A-Z]+$"))]
    code: Option<Code>,
    #[schemars(length(max = 1))]
    labels: Option<BTreeMap<String, u8>>,
    #[schemars(inner(length(min = 2)))]
    codes: Option<Vec<Code>>,
    #[schemars(contains(pattern = "a.b"))]
    host: Option<Code>,
}

#[tokio::test]
async fn limits_hold_on_the_types_for_which_schemars_drops_them() {
    for (wrong, wording) in [
        (json!({"cents": 501}), "at most 500"),
        (json!({"code": "ABC"}), "at most 2 characters"),
        (json!({"code": "ab"}), "the pattern"),
        (json!({"labels": {"a": 1, "b": 2}}), "at most 1 fields"),
        (json!({"codes": ["AB", "C"]}), "`codes[1]`"),
        (json!({"host": "axb"}), "the pattern"),
    ] {
        assert_has(&got::<Wrapped>(wrong).await, &["[ERROR]", wording]);
    }
    let right = json!({"cents": 500, "code": "AB", "labels": {"a": 1}, "host": "xa.b"});
    assert_has(&got::<Wrapped>(right).await, &["Wrapped {"]);
}

fn flaw<I: CommandInput + std::fmt::Debug + Send + 'static>() -> String {
    let agent = Agent::builder(script()).commands(showing::<I>());
    agent.build().unwrap_err().message().to_owned()
}

#[test]
fn a_rule_that_cannot_be_enforced_is_an_error_when_the_agent_is_built() {
    #[fellow::input]
    #[derive(Debug)]
    struct RangeOfList {
        #[schemars(range(max = 5))]
        counts: BTreeSet<u8>,
    }
    #[fellow::input]
    #[derive(Debug)]
    struct Unevaluated {
        #[schemars(extend("unevaluatedItems" = false))]
        counts: Vec<u8>,
    }
    #[fellow::input]
    #[derive(Debug)]
    struct Elsewhere {
        #[schemars(extend("$ref" = "other.json"))]
        count: u8,
    }
    #[fellow::input]
    #[derive(Debug)]
    struct Malformed {
        #[schemars(extend("maximum" = "5"))]
        count: u8,
    }
    assert_has(&flaw::<RangeOfList>(), &["`range`", "counts", "inner("]);
    assert_has(&flaw::<Unevaluated>(), &["`unevaluatedItems`"]);
    assert_has(&flaw::<Elsewhere>(), &["other.json"]);
    assert_has(&flaw::<Malformed>(), &["`maximum`"]);
}
