//! For valid arguments, a handler's input equals what `serde_json::from_str` reads.
#![expect(dead_code, reason = "the fields are read through `Debug`")]

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::typed::{euros_as_cents, showing};
use crate::fixtures::call;

#[fellow::input]
#[derive(Debug)]
#[serde(rename_all = "camelCase")]
struct Everything {
    #[serde(default = "seven", deserialize_with = "euros_as_cents")]
    in_cents: u32,
    #[serde(default = "some_seven")]
    some_days: Option<u32>,
    #[serde(rename = "type")]
    kind: Option<Plain>,
    ratio: Option<f32>,
    #[serde(default)]
    external: Vec<External>,
    internal: Option<Internal>,
    adjacent: Option<Adjacent>,
    #[serde(default)]
    untagged: Vec<Untagged>,
    #[serde(default)]
    by_number: BTreeMap<i16, Option<String>>,
    #[serde(default)]
    by_name: BTreeMap<String, Everything>,
    open: Option<Open>,
    #[serde(flatten)]
    paging: Paging,
    #[serde(flatten)]
    span: Option<Span>,
    #[serde(flatten)]
    action: Internal,
}

#[fellow::input]
#[derive(Debug)]
#[serde(rename_all = "kebab-case")]
enum Plain {
    FirstClass,
    /// Documented, and so a branch of its own
    Null,
}

#[fellow::input]
#[derive(Debug)]
enum External {
    Unit,
    Newtype(Option<String>),
    Tuple(i8, bool),
    Struct { inner: Option<Paging> },
}

#[fellow::input]
#[derive(Debug)]
#[serde(tag = "do")]
enum Internal {
    Rest,
    Walk {
        #[serde(default = "seven")]
        miles: u32,
    },
}

#[fellow::input]
#[derive(Debug)]
#[serde(tag = "t", content = "c")]
enum Adjacent {
    Nothing,
    Text(String),
    Number(f64),
}

#[fellow::input]
#[derive(Debug)]
#[serde(untagged)]
enum Untagged {
    Small(u8),
    Number(f64),
    Text(String),
    Both { a: bool, b: String },
    One { a: bool },
    Many(Vec<Untagged>),
}

#[fellow::input]
#[derive(Debug)]
struct Open {
    name: Option<String>,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

#[fellow::input]
#[derive(Debug, Default)]
#[serde(default)]
struct Paging {
    page: u16,
    cursor: Option<String>,
}

#[fellow::input]
#[derive(Debug)]
struct Span {
    from: i64,
    to: i64,
}

fn seven() -> u32 {
    7
}

fn some_seven() -> Option<u32> {
    Some(7)
}

/// Makes valid JSON for the types above.
struct Maker(Rng);

impl Maker {
    fn one_of(&mut self, options: impl IntoIterator<Item = Value>) -> Value {
        self.0.choice(Vec::from_iter(options)).unwrap()
    }

    fn or_null(&mut self, make: fn(&mut Self) -> Value) -> Value {
        let value = make(self);
        self.one_of([value.clone(), value, Value::Null])
    }

    fn some_of(&mut self, fields: Value) -> Map<String, Value> {
        let mut fields = Vec::from_iter(fields.as_object().unwrap().clone());
        self.0.shuffle(&mut fields);
        fields.into_iter().filter(|_| self.0.bool()).collect()
    }

    fn list(&mut self, make: impl Fn(&mut Self) -> Value) -> Value {
        (0..self.0.usize(..3)).map(|_| make(self)).collect()
    }

    /// Text that looks as if it wanted repair.
    fn text(&mut self) -> Value {
        self.one_of(["", "null", "7", "1.10", "true", "[1,]", "{}", "a\n\"é"].map(Value::from))
    }

    fn number(&mut self) -> Value {
        let float = self.0.f64() * 10f64.powi(self.0.i32(-20..25));
        let integer = self.0.i64(..) >> self.0.u32(..64);
        self.one_of([json!(float), json!(integer), json!(7.0), json!(7)])
    }

    fn paging(&mut self) -> Value {
        let fields = json!({"page": self.0.u16(..), "cursor": self.or_null(Self::text)});
        self.some_of(fields).into()
    }

    fn external(&mut self) -> Value {
        let variants = [
            json!("Unit"),
            json!({"Newtype": self.or_null(Self::text)}),
            json!({"Tuple": [self.0.i8(..), self.0.bool()]}),
            json!({"Struct": {"inner": self.or_null(Self::paging)}}),
        ];
        self.one_of(variants)
    }

    fn internal(&mut self) -> Value {
        let walk = json!({"miles": self.0.u32(..), "do": "Walk"});
        self.one_of([json!({"do": "Rest"}), json!({"do": "Walk"}), walk])
    }

    fn adjacent(&mut self) -> Value {
        let variants = [
            json!({"t": "Nothing"}),
            json!({"t": "Text", "c": self.text()}),
            json!({"c": self.number(), "t": "Number"}),
        ];
        self.one_of(variants)
    }

    fn untagged(&mut self) -> Value {
        match self.0.u8(..5) {
            0 => self.number(),
            1 => self.text(),
            2 => json!({"a": true, "b": self.text()}),
            3 => json!({"a": false}),
            _ => self.list(Self::untagged),
        }
    }

    fn open(&mut self) -> Value {
        let fields = json!({"name": self.or_null(Self::text), "x": self.untagged(), "y": null});
        self.some_of(fields).into()
    }

    fn everything(&mut self, depth: usize) -> Value {
        let optional = json!({
            "inCents": self.0.u32(..1000),
            "someDays": self.or_null(|maker| maker.0.u32(..).into()),
            "type": self.one_of([json!("first-class"), json!("null"), Value::Null]),
            "ratio": self.or_null(Self::number),
            "external": self.list(Self::external),
            "internal": self.or_null(Self::internal),
            "adjacent": self.or_null(Self::adjacent),
            "untagged": self.list(Self::untagged),
            "byNumber": {self.0.i16(..).to_string(): self.or_null(Self::text)},
            "open": self.or_null(Self::open),
        });
        let mut fields = self.some_of(optional);
        if depth > 0 && self.0.bool() {
            fields.insert("byName".into(), json!({"": self.everything(depth - 1)}));
        }
        let span = json!({"from": self.0.i64(..), "to": self.0.i64(..)});
        for flattened in [
            self.paging(),
            self.one_of([span, json!({})]),
            self.internal(),
        ] {
            fields.extend(flattened.as_object().unwrap().clone());
        }
        fields.into()
    }
}

#[fellow::input]
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Id(u64);

#[fellow::input]
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Left,
}

#[fellow::input]
#[derive(Debug)]
struct Rare {
    #[schemars(with = "Option<Value>")]
    raw: Option<Box<serde_json::value::RawValue>>,
    by_id: Option<BTreeMap<Id, ()>>,
    by_flag: Option<BTreeMap<bool, char>>,
    by_side: Option<BTreeMap<Side, [u8; 2]>>,
    wide: Option<(i128, u128, f32, f64)>,
    bytes: Option<std::ffi::CString>,
}

#[tokio::test]
async fn rare_types_are_read_or_refused_as_serde_does() {
    let registry = showing::<Rare>();
    let widest = format!(r#"{{"wide": [{}, {}, 0, 0]}}"#, i128::MIN, u128::MAX);
    for written in [
        r#"{"raw": {"a":[1.50,"\"",null]}}"#,
        r#"{"by_id": {"7": null}, "by_flag": {"true": "é"}, "by_side": {"Left": [1, 2]}}"#,
        r#"{"by_id": {"07": null}}"#,
        r#"{"by_flag": {"yes": "a"}}"#,
        r#"{"wide": [1, 2, 1.00000017881393432617187499, -0]}"#,
        r#"{"wide": [-1, 18446744073709551616, 16777217, 18446744073709551616]}"#,
        r#"{"wide": [0, 0, 1e39, 0]}"#,
        r#"{"bytes": "text"}"#,
        &widest,
    ] {
        let got = call(&registry, "it", written).await;
        match serde_json::from_str::<Rare>(written) {
            Ok(by_serde) => assert_eq!(got, format!("{by_serde:?}")),
            Err(_) => assert!(got.starts_with("[ERROR]"), "{got}"),
        }
    }
}

#[tokio::test]
async fn the_input_is_what_serde_reads() {
    let registry = showing::<Everything>();
    let mut maker = Maker(Rng::with_seed(14));
    for _ in 0..1000 {
        let written = format!("{:#}", maker.everything(2));
        let by_serde: Everything = serde_json::from_str(&written).unwrap();
        let got = call(&registry, "it", &written).await;
        assert_eq!(got, format!("{by_serde:?}"), "{written}");
    }
}
