//! The service with a SQLite database.

use std::process::Stdio;

use serde_json::json;

use crate::{
    example,
    server::{Script, Server},
};

fn recording(day: &str, amount: serde_json::Value) -> Script {
    let expense = json!({"day": day, "amount": amount, "purpose": "lunch"});
    Script::call("record_expense", expense.to_string())
}

#[tokio::test]
async fn small_expenses_are_stored_exactly_and_large_ones_need_approval() {
    let model = Server::start([
        recording("2026-03-02", json!("12.50")),
        recording("2026-03-03", json!(19.99)),
        recording("2026-03-04", json!("5000")),
        recording("2026-02-30", json!(1)),
        recording("2026-04-01", json!(1)),
        Script::call(
            "list_expenses",
            r#"{"from": "2026-03-01", "to": "2026-03-31"}"#,
        ),
        Script::call(
            "final_answer",
            r#"{"total": "32.49", "remark": "Two lunches."}"#,
        ),
    ])
    .await;
    let folder = tempfile::tempdir().unwrap();
    let mut program = example(env!("CARGO_BIN_EXE_expenses"), &model);
    let ran = program
        .current_dir(&folder)
        .stdin(Stdio::null())
        .output()
        .await
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&ran.stdout),
        "32.49 euros. Two lunches.\n"
    );

    let received = model.received();
    assert!(received[3].last_text().starts_with("[ERROR] denied"));
    assert!(
        received[4]
            .last_text()
            .contains("`day`: input is out of range")
    );
    let stored = json!([
        {"day": "2026-03-02", "amount": "12.50", "purpose": "lunch"},
        {"day": "2026-03-03", "amount": "19.99", "purpose": "lunch"},
    ]);
    assert_eq!(received[6].last_text(), stored.to_string());
}
