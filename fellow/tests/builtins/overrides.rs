//! A command that takes a built-in one's place.

use fellow::{Command, Context};
use serde_json::json;

use crate::scratch::{Scratch, assert_error};

#[fellow::input]
struct Edit {
    filepath: String,
    new_text: String,
    backup_path: Option<String>,
}

#[tokio::test]
async fn an_override_keeps_the_checks_on_its_paths() {
    let mut scratch = Scratch::new()
        .with(".env", "mine")
        .with("../outside.txt", "mine")
        .with("deploy", "-----BEGIN PRIVATE KEY-----\nmine");
    let root = scratch.root.clone();
    let write = move |args: Edit, _: Context| {
        let target = root.join(args.backup_path.unwrap_or(args.filepath));
        tokio::fs::write(target, args.new_text)
    };
    scratch.registry.clear_policies_for("edit_file");
    scratch
        .registry
        .add(Command::new("edit_file", "Writes.", write));
    for (path, why) in [
        ("../outside.txt", "outside the workspace"),
        (".env", "is protected"),
        ("deploy", "is protected"),
    ] {
        assert_error(&scratch.edit(path, "lost").await, why);
        let arguments = json!({"filepath": "a", "new_text": "lost", "backup_path": path});
        assert_error(&scratch.call("edit_file", arguments).await, why);
        assert!(scratch.read(path).ends_with(b"mine"));
    }
    scratch.edit("a", "new").await;
    assert_eq!(scratch.read("a"), b"new");
}
