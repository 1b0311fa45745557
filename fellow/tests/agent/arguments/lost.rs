//! serde reads `None`, or another variant, when a field fails. Such a call is refused.
#![expect(dead_code, reason = "the fields are read through `Debug`")]

use std::net::Ipv4Addr;

use fellow::schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::typed::got;
use crate::fixtures::*;

#[derive(Debug, Deserialize, JsonSchema)]
struct Only {
    host: Ipv4Addr,
    port: Option<u16>,
}

#[fellow::input]
#[derive(Debug)]
struct Purge {
    via: Option<Address>,
    #[serde(flatten)]
    only: Option<Only>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct DerivedPurge {
    #[serde(flatten)]
    only: Option<Only>,
}

#[fellow::input]
#[derive(Debug)]
#[serde(untagged)]
enum Address {
    Numeric(Ipv4Addr),
    Named(String),
}

#[fellow::input]
#[derive(Debug)]
struct Purges {
    all: Vec<Purge>,
}

#[tokio::test]
async fn a_flattened_option_with_a_value_that_serde_refuses_is_not_none() {
    let wrong = json!({"port": 80, "host": "10.0.0.256"});
    let wording = ["[ERROR]", "`host`", "would be ignored", "invalid IPv4"];
    assert_has(&got::<Purge>(&wrong).await, &wording);
    assert_has(&got::<DerivedPurge>(&wrong).await, &wording);
    let right = json!({"via": "gateway", "host": "10.0.0.1"});
    assert_has(
        &got::<Purges>(json!({"all": [right, {}, wrong]})).await,
        &["[ERROR]", "`all[2]`"],
    );
    assert_has(&got::<Purge>(right).await, &["Named(", "Some(Only"]);
    assert_has(
        &got::<Purge>(json!({"via": "gateway"})).await,
        &["only: None"],
    );
}

#[tokio::test]
async fn a_long_list_of_sound_items_is_read() {
    let all = vec![json!({"via": "gateway", "host": "10.0.0.1"}); 2_000];
    let said = got::<Purges>(json!({ "all": all })).await;
    assert!(said.starts_with("Purges {"), "{said}");
}

#[fellow::input]
#[derive(Debug)]
struct Maybe<T> {
    #[serde(flatten)]
    it: Option<T>,
}

#[tokio::test]
async fn a_flattened_option_that_fails_as_a_whole_is_not_none() {
    #[fellow::input]
    struct Ends {
        from: u32,
        to: u32,
    }
    #[fellow::input]
    #[derive(Debug)]
    #[serde(try_from = "Ends")]
    struct Rows(u32, u32);
    impl TryFrom<Ends> for Rows {
        type Error = &'static str;
        fn try_from(Ends { from, to }: Ends) -> Result<Self, Self::Error> {
            if from > to {
                return Err("it ends before it starts");
            }
            Ok(Self(from, to))
        }
    }
    assert_has(
        &got::<Maybe<Rows>>(json!({"from": 2, "to": 1})).await,
        &["[ERROR]", "it ends before it starts"],
    );
    assert_has(
        &got::<Maybe<Rows>>(json!({"from": 1, "to": 2})).await,
        &["Some(Rows(1, 2))"],
    );
}

#[tokio::test]
async fn a_flattened_option_that_lacks_a_json_value_is_not_none() {
    #[fellow::input]
    #[derive(Debug)]
    struct Filter {
        column: String,
        equals: Value,
    }
    assert_has(
        &got::<Maybe<Filter>>(json!({"column": "id"})).await,
        &["[ERROR]", "without `equals`"],
    );
}

#[tokio::test]
async fn a_flattened_optional_enum_is_whole_or_absent() {
    #[fellow::input]
    #[derive(Debug)]
    #[serde(tag = "by")]
    enum Tagged {
        Host { host: Ipv4Addr },
    }
    #[fellow::input]
    #[derive(Debug)]
    enum External {
        Host(Ipv4Addr),
        Via(Address),
    }
    for wrong in [
        json!({"by": "Host", "host": "10.0.0.256"}),
        json!({"by": "Host"}),
        json!({"host": "10.0.0.1"}),
    ] {
        assert_has(&got::<Maybe<Tagged>>(wrong).await, &["[ERROR]"]);
    }
    let right = json!({"by": "Host", "host": "10.0.0.1"});
    assert_has(&got::<Maybe<Tagged>>(right).await, &["Some(Host"]);
    assert_has(&got::<Maybe<Tagged>>("{}").await, &["it: None"]);
    let wrong = json!({"Host": "10.0.0.256"});
    assert_has(&got::<Maybe<External>>(wrong).await, &["[ERROR]"]);
    let right = json!({"Via": "gateway"});
    assert_has(&got::<Maybe<External>>(right).await, &["Some(Via"]);
}

#[tokio::test]
async fn an_untagged_enum_does_not_go_on_to_a_variant_that_drops_a_field() {
    #[fellow::input]
    #[derive(Debug)]
    #[serde(untagged)]
    enum Scope {
        Host { table: String, host: Ipv4Addr },
        Named { table: String, name: Ipv4Addr },
        Loose { table: String, name: String },
        Everything { table: String },
    }
    assert_has(
        &got::<Scope>(json!({"table": "t", "host": "10.0.0.256"})).await,
        &["[ERROR]", "`host` would be ignored", "invalid IPv4"],
    );
    for (sent, variant) in [
        (json!({"table": "t", "host": "10.0.0.1"}), "Host {"),
        (json!({"table": "t", "name": "gateway"}), "Loose {"),
        (json!({"table": "t"}), "Everything {"),
    ] {
        assert_has(&got::<Scope>(sent).await, &[variant]);
    }
}

#[tokio::test]
async fn a_list_whose_items_all_have_different_fields_is_read() {
    #[fellow::input]
    #[derive(Debug)]
    struct Row {
        via: Address,
        a: Option<u8>,
        b: Option<u8>,
        c: Option<u8>,
        d: Option<u8>,
        e: Option<u8>,
        f: Option<u8>,
        g: Option<u8>,
        h: Option<u8>,
    }
    #[fellow::input]
    #[derive(Debug)]
    struct Rows {
        rows: Vec<Option<Row>>,
    }
    let row = |bits: u8| {
        let mut row = json!({"via": "gateway"});
        for (place, name) in ["a", "b", "c", "d", "e", "f", "g", "h"].iter().enumerate() {
            if bits >> place & 1 == 1 {
                row[name] = 1.into();
            }
        }
        row
    };
    let said = got::<Rows>(json!({"rows": Vec::from_iter((0..=255).map(row))})).await;
    assert!(said.starts_with("Rows {"), "{said}");
}
