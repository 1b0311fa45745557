//! Seeded properties of argument repair.

use fastrand::Rng;
use fellow::commands;
use serde_json::{Map, Value, json};

use crate::{arguments::order, fixtures::call};

/// Text that looks as if it wanted repair.
fn text(random: &mut Rng) -> String {
    let pieces = [
        "7",
        "7.0",
        "true",
        "null",
        "[1,]",
        "{\"a\":1,}",
        "```",
        "\"",
        "\\",
        ",]",
        "é",
        " ",
        "small",
    ];
    (0..random.usize(..4))
        .map(|_| random.choice(pieces).unwrap())
        .collect()
}

fn any_value(random: &mut Rng, depth: usize) -> Value {
    match random.usize(..if depth == 0 { 4 } else { 6 }) {
        0 => random.bool().into(),
        1 => random.i64(..).into(),
        2 => (random.f64() * 1e9).into(),
        3 => text(random).into(),
        4 => (0..random.usize(..3))
            .map(|_| any_value(random, depth - 1))
            .collect(),
        _ => (0..random.usize(..3))
            .map(|_| (text(random), any_value(random, depth - 1)))
            .collect(),
    }
}

fn right_order(random: &mut Rng) -> Value {
    let lines: Value = (0..random.usize(..4))
        .map(|_| json!({"code": "AB", "count": random.u32(1..100)}))
        .collect();
    let fields = [
        ("id", (random.u64(..) >> random.u32(..64)).into()),
        ("offset", (random.i64(..) >> random.u32(..64)).into()),
        (
            "price",
            (random.f64() * 10f64.powi(random.i32(-20..25))).into(),
        ),
        ("rush", random.bool().into()),
        ("note", text(random).into()),
        ("size", random.choice(["Small", "Large"]).into()),
        ("lines", lines),
        ("extra", any_value(random, 3)),
    ];
    let some = fields.into_iter().filter(|_| random.bool());
    some.map(|(name, value)| (name.to_owned(), value))
        .collect::<Map<_, _>>()
        .into()
}

#[tokio::test]
async fn repair_never_changes_what_was_right() {
    let registry = commands![order];
    let mut random = Rng::with_seed(1);
    for _ in 0..3000 {
        let right = right_order(&mut random);
        let written = if random.bool() {
            format!("{right:#}")
        } else {
            right.to_string()
        };
        assert_eq!(call(&registry, "order", written).await, right.to_string());
    }
}

#[tokio::test]
async fn what_was_cut_off_is_never_completed() {
    let registry = commands![order];
    let mut random = Rng::with_seed(2);
    for _ in 0..60 {
        let whole = right_order(&mut random).to_string();
        for (end, _) in whole.char_indices().skip(1) {
            let said = call(&registry, "order", &whole[..end]).await;
            assert!(
                said.starts_with("[ERROR] not run"),
                "{} gave {said}",
                &whole[..end]
            );
        }
    }
}

#[tokio::test]
async fn repair_never_panics() {
    let registry = commands![order];
    let mut random = Rng::with_seed(3);
    let noise: Vec<char> = "{}[]\",:\\`-+.e09 nt\u{0}é".chars().collect();
    let mut accepted = 0;
    let mut refused = 0;
    for _ in 0..5000 {
        let mut written: Vec<char> = right_order(&mut random).to_string().chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..written.len());
            written.splice(at..at + random.usize(..2), random.choice(&noise).copied());
        }
        let said = call(&registry, "order", String::from_iter(written)).await;
        assert!(!said.contains("panicked"), "{said}");
        *if said.starts_with("[ERROR]") {
            &mut refused
        } else {
            &mut accepted
        } += 1;
    }
    assert!(accepted > 100 && refused > 100);
}
