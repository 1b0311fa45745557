use serde_json::json;

use crate::scratch::{FORMS, Scratch, assert_error, assert_ok, utf16};

async fn replace_all(scratch: &Scratch, old: &str, new: &str) -> String {
    let arguments =
        json!({ "filepath": "a", "old_text": old, "new_text": new, "replace_all": true });
    scratch.call("replace_in_file", arguments).await
}

#[tokio::test]
async fn a_file_is_created_filled_and_deleted() {
    let scratch = Scratch::new();
    let path = "new földer/sub/a b.txt";
    assert_error(&scratch.edit(path, "text").await, "call create_file first");
    assert_eq!(
        scratch.on("create_file", path).await,
        format!("[OK] Created {path}")
    );
    assert_ok(&scratch.edit(path, "as\r\ngiven\nhere").await, path);
    assert!(scratch.on("create_file", path).await.starts_with("[INFO]"));
    assert_eq!(scratch.read(path), b"as\r\ngiven\nhere");
    assert_error(&scratch.on("create_file", "other/").await, "names a folder");
    assert_error(
        &scratch.on("create_file", &format!("{path}/x")).await,
        "cannot be used",
    );
    assert_error(
        &scratch.on("delete_file", "new földer/sub").await,
        "is a folder",
    );
    assert_ok(&scratch.on("delete_file", path).await, "Deleted");
    assert_error(&scratch.on("delete_file", path).await, "does not exist");
    assert_eq!(scratch.list(".").await, "new földer/\nnew földer/sub/\n");
}

#[tokio::test]
async fn an_edit_keeps_the_form_of_the_file() {
    for form in FORMS {
        let scratch = Scratch::new().with("a", form("one\ntwö\nthree\nfour"));
        assert_eq!(
            scratch.replace("a", "twö\r\nthree", "2\n😀\r\n3").await,
            "[OK] Replaced 1 match in a\n@@ -1,4 +1,5 @@\n one\n-twö\n-three\n+2\n+😀\n+3\n four"
        );
        assert_eq!(scratch.read("a"), form("one\n2\n😀\n3\nfour"));
        assert_ok(&scratch.edit("a", "all\nnéw\r\nfour\n").await, "Wrote a");
        assert_eq!(scratch.read("a"), form("all\nnéw\nfour\n"));
        assert_ok(&scratch.edit("a", "").await, "Wrote a");
        assert_eq!(scratch.read("a"), form(""));
    }
}

#[tokio::test]
async fn lines_that_stay_keep_their_bytes() {
    let scratch = Scratch::new().with("a", b"caf\xe9 one\r\ntwo\nthree\r\nfour\n\xff");
    assert_ok(
        &scratch
            .replace("a", "one\ntwo\nthree\n", "1\ntwo\n3\n3b\n")
            .await,
        "",
    );
    assert_eq!(
        scratch.read("a"),
        b"caf\xe9 1\r\ntwo\n3\r\n3b\r\nfour\n\xff"
    );
    let shown = scratch.on("view_file", "a").await;
    assert_ok(&scratch.edit("a", &shown.replace("four", "4")).await, "");
    assert_eq!(scratch.read("a"), b"caf\xe9 1\r\ntwo\n3\r\n3b\r\n4\n\xff");
    assert_error(
        &scratch.replace("a", "caf\u{fffd}", "tea").await,
        "bytes that are not UTF-8",
    );

    scratch.write("a", "\u{feff}a\n");
    assert_ok(&scratch.edit("a", "\u{feff}b\n").await, "");
    assert_eq!(scratch.read("a"), "\u{feff}b\n".as_bytes());
}

#[tokio::test]
async fn utf16_is_matched_by_whole_units() {
    // In bytes, these two hold an `a` and a line feed that straddle their units.
    let straddling = "\u{6141}\u{4100}\u{0a41}\u{4100}";
    let broken = [0x00, 0xd8, 0x21];
    let file = |text: String| [utf16(&text, u16::to_le_bytes), broken.into()].concat();
    let scratch = Scratch::new().with("a", file(format!("{straddling}\r\na\r\n")));
    assert_ok(&scratch.replace("a", "a", "b\nc").await, "1 match");
    assert_eq!(
        scratch.read("a"),
        file(format!("{straddling}\r\nb\r\nc\r\n"))
    );
}

#[tokio::test]
async fn a_text_must_match_once() {
    let text = "x = 1\n\ndef total(items):\n    return sum(items)\n\nx = 1\naaa\n";
    let scratch = Scratch::new().with("a", text);
    assert_error(
        &scratch.replace("a", "x = 1", "y").await,
        "matches 2 times, at lines 1, 6.",
    );
    assert_error(&scratch.replace("a", "aa", "b").await, "at lines 7, 7.");
    assert_error(
        &scratch
            .replace("a", "def total(item):\n\treturn sum(item)", "y")
            .await,
        "nearest text is at line 3:\ndef total(items):\n    return sum(items)",
    );
    assert_error(
        &scratch.replace("a", "x = 1 \naaa", "y").await,
        "Only the white space differs",
    );
    assert_error(&scratch.replace("a", "", "y").await, "old_text");
    assert!(
        scratch
            .replace("a", "aaa", "aaa")
            .await
            .starts_with("[INFO]")
    );
    assert_eq!(scratch.read("a"), text.as_bytes());
    assert_ok(
        &replace_all(&scratch, "x = 1", "x = 1 + 1").await,
        "2 matches",
    );
    assert_eq!(
        scratch.read("a"),
        text.replace("x = 1", "x = 1 + 1").as_bytes()
    );
}

#[tokio::test]
async fn a_diff_is_short_and_shows_the_change() {
    let padding = "p".repeat(5000);
    let scratch = Scratch::new().with("a", format!("{padding} old {padding}\n"));
    let diff = scratch.replace("a", "old", "new").await;
    assert!(
        diff.contains("p old p") && diff.contains("p new p") && diff.len() < 1000,
        "{diff}"
    );
    scratch.write("a", "old\n".repeat(500));
    let diff = replace_all(&scratch, "old", "new").await;
    assert!(
        diff.lines().count() < 50 && diff.ends_with("view_file shows the result."),
        "{diff}"
    );
    assert_error(
        &replace_all(&scratch, "new", &"x".repeat(40_000)).await,
        "larger than 16 MiB",
    );
    assert_eq!(scratch.read("a"), "new\n".repeat(500).as_bytes());
}

#[tokio::test]
async fn replacing_agrees_with_replacing_in_a_string() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut text = |lengths| -> String {
        (0..random.usize(lengths))
            .map(|_| ["a", "b", "é", "\n", "\n"][random.usize(..5)])
            .collect()
    };
    let scratch = Scratch::new();
    for form in FORMS.into_iter().cycle().take(250) {
        let before = text(0..30) + "\n" + &text(0..3);
        let old = text(1..4);
        let new = text(0..5);
        scratch.write("a", form(&before));
        let result = replace_all(&scratch, &old, &new).await;
        assert_eq!(
            result.starts_with("[ERROR]"),
            !before.contains(&old),
            "{result}"
        );
        assert_eq!(
            scratch.read("a"),
            form(&before.replace(&old, &new)),
            "{before:?} {old:?} {new:?}"
        );
    }
}

#[tokio::test]
async fn edits_at_once_are_all_kept() {
    let text = |word: &str| {
        (0..16)
            .map(|n| format!("{word} {n};\n"))
            .collect::<String>()
    };
    let scratch = Scratch::new().with("a", text("old"));
    let edit = async |n| {
        scratch
            .replace("a", &format!("old {n};"), &format!("new {n};"))
            .await
    };
    futures_util::future::join_all((0..16).map(edit)).await;
    assert_eq!(scratch.read("a"), text("new").as_bytes());
}

#[cfg(unix)]
#[tokio::test]
async fn a_write_is_atomic_and_keeps_the_mode_and_the_link() {
    use std::{
        fs,
        os::unix::fs::{PermissionsExt, symlink},
    };

    let scratch = Scratch::new().with("bin/run", "old\n");
    let real = scratch.root.join("bin/run");
    let link = scratch.root.join("link");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o750)).unwrap();
    symlink(&real, &link).unwrap();
    let reader = fs::File::open(&real).unwrap();
    assert_ok(&scratch.edit("link", "new\n").await, "bin/run");
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old\n");
    assert_eq!(scratch.read("bin/run"), b"new\n");
    assert_eq!(
        real.metadata().unwrap().permissions().mode() & 0o7777,
        0o750
    );
    assert!(link.is_symlink());
    assert_ok(&scratch.on("delete_file", "link").await, "Deleted link");
    assert_eq!(scratch.list(".").await, "bin/\nbin/run\n");
}

#[tokio::test]
async fn a_file_in_another_encoding_keeps_it() {
    let before = b"caf\xe9=1\ncaf\xe8=1\nb=1\n";
    let scratch = Scratch::new().with("a", before);
    let shown = scratch.on("view_file", "a").await;
    for (refused, why) in [
        (scratch.edit("a", &shown.replace('1', "2")).await, "U+FFFD"),
        (
            scratch.edit("a", &shown.replace('\u{fffd}', "é")).await,
            "must be ASCII",
        ),
        (scratch.replace("a", "b=1", "b=é").await, "must be ASCII"),
        (
            scratch.edit("a", "caf\u{fffd}=1\nb=1\n").await,
            "look the same",
        ),
    ] {
        assert_error(&refused, why);
    }
    assert_eq!(scratch.read("a"), before);
    assert_ok(&replace_all(&scratch, "=1", "=2").await, "");
    assert_eq!(scratch.read("a"), b"caf\xe9=2\ncaf\xe8=2\nb=2\n");
}

#[tokio::test]
async fn a_file_is_moved_but_never_over_another() {
    let scratch = Scratch::new()
        .with("a", "first")
        .with("b", "second")
        .with("dir/c", "");
    let move_file = async |from, to| {
        scratch
            .call("move_file", json!({"filepath": from, "destination": to}))
            .await
    };
    for (from, to, why) in [
        ("a", "b", "already exists"),
        ("a", "dir/", "names a folder"),
        ("a", "../a", "outside"),
        ("a", ".git/hooks/a", "protected"),
        (".env", "c", "protected"),
        ("dir", "other", "is a folder"),
        ("none", "c", "does not exist"),
    ] {
        assert_error(&move_file(from, to).await, why);
    }
    assert_eq!(
        move_file("a", "new/place").await,
        "[OK] Moved a to new/place"
    );
    assert_eq!(scratch.list(".").await, "b\ndir/\ndir/c\nnew/\nnew/place\n");
    assert_eq!(
        [scratch.read("new/place"), scratch.read("b")],
        [&b"first"[..], b"second"]
    );
}
