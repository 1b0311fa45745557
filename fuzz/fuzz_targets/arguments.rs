//! Argument repair and validation. The input is a call's arguments, for a derived schema, or else
//! a line `schema: {..}` and then the arguments for that.
#![no_main]

use std::{collections::BTreeMap, sync::LazyLock};

use fellow::{Call, Command};
use fellow_fuzz::{mutate, repair, with_schema};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::Value;

#[fellow::input]
#[derive(Debug, PartialEq)]
struct Order {
    id: Option<u64>,
    offset: Option<i64>,
    price: Option<f64>,
    #[serde(default)]
    rush: bool,
    #[schemars(length(max = 8))]
    note: Option<String>,
    #[schemars(range(min = 1, max = 99))]
    count: Option<u8>,
    #[serde(default)]
    #[schemars(extend("uniqueItems" = true))]
    sizes: Vec<Size>,
    pair: Option<(i8, String)>,
    shape: Option<Shape>,
    either: Option<Either>,
    stock: Option<BTreeMap<String, i32>>,
    #[serde(default)]
    parts: Vec<Order>,
}

#[fellow::input]
#[derive(Debug, PartialEq)]
enum Size {
    /// Fits a letterbox
    Small,
    Large,
    Custom(u16),
}

#[fellow::input]
#[derive(Debug, PartialEq)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Shape {
    Circle {
        radius: u32,
    },
    Group {
        members: Vec<Shape>,
        label: Option<String>,
    },
}

#[fellow::input]
#[derive(Debug, PartialEq)]
#[serde(untagged)]
enum Either {
    Number(i32),
    Text(String),
    Many(Vec<Either>),
}

static ORDER: LazyLock<Command> = LazyLock::new(|| {
    Command::new("it", "Orders.", |order: Order, _| async move {
        check_constraints(&order)
    })
});

fn check_constraints(order: &Order) {
    assert!(order.note.iter().all(|note| note.chars().count() <= 8));
    assert!(order.count.is_none_or(|count| (1..=99).contains(&count)));
    assert!((0..order.sizes.len()).all(|at| !order.sizes[..at].contains(&order.sizes[at])));
    order.parts.iter().for_each(check_constraints);
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// What holds under any schema.
fn check(command: &Command, text: &str) -> Option<Value> {
    let sent_back = Call::new("id", "it", text);
    assert!(
        serde_json::from_str::<Value>(sent_back.arguments())
            .unwrap()
            .is_object()
    );

    let repaired = repair(command, text).ok()?;
    assert!(depth(&repaired) <= 64);
    let again = repair(command, &repaired.to_string());
    assert_eq!(
        again.map(as_floats),
        Ok(as_floats(repaired.clone())),
        "not idempotent"
    );
    if text.starts_with('{')
        && let Some(cut) = text.strip_suffix('}')
    {
        assert!(
            repair(command, cut).is_err(),
            "JSON that was cut off was completed"
        );
    }
    Some(repaired)
}

/// `1e18` and `1000000000000000000` are one number.
fn as_floats(value: Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(as_floats).collect(),
        Value::Object(fields) => fields.into_iter().map(|(k, v)| (k, as_floats(v))).collect(),
        other => other,
    }
}

fuzz_target!(|data: &[u8]| {
    let text = &*String::from_utf8_lossy(data);
    if let Some((schema, text)) = text
        .strip_prefix("schema: ")
        .and_then(|t| t.split_once('\n'))
    {
        if let Ok(schema) = serde_json::from_str::<Value>(schema) {
            check(&with_schema(schema), text);
        }
    } else if let Some(repaired) = check(&ORDER, text)
        && let Ok(meant) = serde_json::from_str::<Order>(text)
    {
        assert_eq!(
            serde_json::from_value::<Order>(repaired).unwrap(),
            meant,
            "changed"
        );
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
    mutate(data, size, max, seed)
});
