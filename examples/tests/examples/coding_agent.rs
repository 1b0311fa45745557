#![cfg(all(feature = "code", unix))]

use std::fs;

use serde_json::json;

use crate::{
    example,
    server::{Script, Server},
};

const PROGRAM: &str = env!("CARGO_BIN_EXE_coding_agent");

#[tokio::test]
async fn it_fixes_a_project_asks_before_it_acts_and_spares_a_marked_file() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("answer.txt", "41\n"),
        ("test.sh", "grep -q 42 answer.txt"),
        ("marked.txt", "# Do not delete\n"),
        ("old.txt", "old"),
        ("replies", "y\ny\ny\ny\nn\n"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let test = || {
        Script::call(
            "run_command",
            json!({ "program": "sh", "args": ["test.sh"] }),
        )
    };
    let delete = |filepath| Script::call("delete_file", json!({ "filepath": filepath }));
    let fix = json!({ "filepath": "answer.txt", "old_text": "41", "new_text": "42" });
    let model = Server::start([
        test(),
        Script::call("replace_in_file", fix),
        test(),
        delete("marked.txt"),
        delete("old.txt"),
        delete("test.sh"),
        Script::text("Fixed."),
    ])
    .await;

    let mut command = example(PROGRAM, &model);
    command.arg(folder.path()).args(["Fix", "it."]);
    command.stdin(fs::File::open(folder.path().join("replies")).unwrap());
    let ran = command.output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&ran.stdout), "Fixed.\n");
    let expected = [
        "Fix it.",
        "[ERROR] Exit status 1.",
        "[OK] Replaced",
        "[OK] Exit status 0.",
        "[ERROR] not deleted: marked.txt:1:",
        "[OK] Deleted old.txt",
        "[ERROR] denied",
    ];
    for (request, start) in model.received().iter().zip(expected) {
        assert!(
            request.last_text().starts_with(start),
            "{}",
            request.last_text()
        );
    }
    let exists = ["marked.txt", "old.txt", "test.sh"].map(|name| folder.path().join(name).exists());
    assert_eq!(exists, [true, false, true]);
}

#[tokio::test]
async fn without_a_task_it_says_how_to_give_one() {
    let model = Server::start([Script::text("Unasked.")]).await;
    let ran = example(PROGRAM, &model).arg(".").output().await.unwrap();
    assert!(!ran.status.success());
    assert!(String::from_utf8_lossy(&ran.stderr).contains("usage: coding_agent FOLDER TASK"));
}
