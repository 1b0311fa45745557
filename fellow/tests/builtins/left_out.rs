//! A result says what it left out, and finds what git would find.

use std::process::Command;

use fellow::policy::DenyIfFieldInBlacklist;
use serde_json::json;

use crate::scratch::{Scratch, assert_error};

#[tokio::test]
async fn a_folder_whose_content_is_ignored_is_named_and_can_be_searched() {
    let scratch = Scratch::new()
        .with(".gitignore", "gen/*\n")
        .with("gen/a.rs", "needle")
        .with("cache/.gitignore", "*")
        .with("cache/b.rs", "needle");
    let found = scratch.search(".", "needle").await;
    assert!(
        found.starts_with("[INFO] No matches found.\n[INFO] Left out, as ignored by git"),
        "{found}"
    );
    assert!(
        found.ends_with(": cache/.gitignore, cache/b.rs, gen/a.rs\n"),
        "{found}"
    );
    assert_eq!(
        scratch.search("gen", "needle").await,
        "gen/a.rs:1: needle\n"
    );
    assert_eq!(
        scratch.search("cache", "needle").await,
        "cache/b.rs:1: needle\n"
    );
}

#[tokio::test]
async fn a_tracked_file_is_found_in_spite_of_the_rules() {
    let scratch = Scratch::new().with(".gitignore", "*.cfg\nbuild/\n");
    for name in ["app.cfg", "local.cfg", "build/keep/a", "build/out"] {
        scratch.write(name, "needle");
    }
    for arguments in [
        &["init", "-q"][..],
        &["add", "-f", "app.cfg", "build/keep/a"],
    ] {
        assert!(
            Command::new("git")
                .args(arguments)
                .current_dir(&scratch.root)
                .status()
                .unwrap()
                .success()
        );
    }
    let found = scratch.search(".", "needle").await;
    assert!(
        found.starts_with("app.cfg:1: needle\nbuild/keep/a:1: needle\n[INFO]"),
        "{found}"
    );
    assert!(found.ends_with(": build/out, local.cfg\n"), "{found}");
}

#[tokio::test]
async fn a_file_with_a_nul_is_named_or_searched() {
    let late = format!("needle\n{}\0", "text\n".repeat(30_000));
    let scratch = Scratch::new()
        .with("data", "a\0 needle\n")
        .with("late", late);
    let found = scratch.search(".", "needle").await;
    assert!(
        found.starts_with("late:1: needle\n[INFO] Left out, as binary")
            && found.ends_with(": data\n"),
        "{found}"
    );
    assert_eq!(
        scratch.search("data", "needle").await,
        "data:1: a\\0 needle\n"
    );
}

#[tokio::test]
async fn very_many_rules_are_obeyed_or_the_result_says_that_they_are_not() {
    let rules: String = (0..10_000).map(|n| format!("**/gen{n}*/*.o?\n")).collect();
    let scratch = Scratch::new()
        .with(
            ".gitignore",
            [rules.as_bytes(), b"caf\xe9\n*.log\n!keep.log\n"].concat(),
        )
        .with("x/gen77a/b.ok", "needle")
        .with("a.log", "needle")
        .with("keep.log", "needle");
    let found = scratch.search(".", "needle").await;
    assert!(
        found.starts_with("keep.log:1: needle\n[INFO]")
            && found.ends_with(": a.log, x/gen77a/b.ok\n"),
        "{found}"
    );
    scratch.write(".gitignore", "*.log\n".repeat(200_000));
    assert!(
        scratch
            .list(".")
            .await
            .contains("`.gitignore` is not obeyed in full")
    );
}

#[tokio::test]
async fn a_blacklist_is_judged_on_the_resolved_path_and_searches_obey_it() {
    let mut scratch = Scratch::new()
        .with("secrets/a", "needle")
        .with("open", "needle");
    scratch
        .registry
        .policy(DenyIfFieldInBlacklist::new(["filepath"], ["secrets/*"]).unwrap());
    let mut paths = vec![
        scratch.root.join("secrets/a"),
        "../work space/secrets/a".into(),
    ];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("secrets", scratch.root.join("door")).unwrap();
        paths.push("door/a".into());
    }
    for path in paths.iter().map(|path| path.to_str().unwrap()) {
        assert_error(&scratch.on("view_file", path).await, "blacklist");
        assert_error(&scratch.edit(path, "").await, "blacklist");
        assert_error(&scratch.on("delete_file", path).await, "blacklist");
        assert_error(&scratch.search(path, "needle").await, "blacklist");
    }
    let moved = scratch
        .call(
            "move_file",
            json!({"filepath": "open", "destination": "secrets/b"}),
        )
        .await;
    assert_error(&moved, "blacklist");
    let found = scratch.search(".", "needle").await;
    assert!(
        found.starts_with("open:1: needle\n[INFO]")
            && found.ends_with("as blacklisted: secrets/a\n"),
        "{found}"
    );
    assert_eq!(scratch.read("secrets/a"), b"needle");
}
