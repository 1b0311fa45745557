use std::{
    fs,
    os::unix::{fs::symlink, net::UnixListener},
    process::Command,
};

use serde_json::json;

use crate::scratch::{Scratch, assert_error, assert_ok, found};

/// Calls every command that reads a file with this path.
async fn assert_unreadable(scratch: &Scratch, path: &str, why: &str) {
    for result in [
        scratch.on("view_file", path).await,
        scratch.on("summarize_file", path).await,
        scratch.edit(path, "changed").await,
        scratch.replace(path, "secret", "changed").await,
        #[cfg(feature = "code")]
        scratch.on("list_definitions", path).await,
        #[cfg(feature = "code")]
        scratch
            .call("get_code", json!({ "filepath": path, "element": "a" }))
            .await,
    ] {
        assert_error(&result, why);
    }
}

async fn assert_refused(scratch: &Scratch, path: &str, why: &str) {
    assert_unreadable(scratch, path, why).await;
    assert_error(&scratch.on("create_file", path).await, why);
    assert_error(&scratch.on("run_python", path).await, why);
    assert_error(
        &scratch.call("run_pytest", json!({ "target": path })).await,
        why,
    );
    assert_error(&scratch.list(path).await, why);
    assert_error(&scratch.search(path, "secret").await, why);
}

fn link(scratch: &Scratch, name: &str, target: impl AsRef<std::path::Path>) {
    symlink(target, scratch.root.join(name)).unwrap();
}

#[tokio::test]
async fn no_path_leads_out() {
    let scratch = Scratch::new()
        .with("../a.py", "secret")
        .with("../work space2/a.py", "secret");
    let absolute = scratch.outside.path().join("a.py");
    link(&scratch, "up", "..");
    link(&scratch, "file", &absolute);
    link(&scratch, "broken", "../new.py");
    for path in [
        "../a.py",
        absolute.to_str().unwrap(),
        "up/a.py",
        "up/new/b",
        "../work space2/a.py",
    ] {
        assert_refused(&scratch, path, "leads outside the workspace").await;
        assert_error(
            &scratch.on("delete_file", path).await,
            "leads outside the workspace",
        );
    }
    assert_refused(&scratch, "file", "leads outside the workspace").await;
    assert_refused(&scratch, "broken", "is a broken link").await;
    assert_refused(&scratch, "broken/b", "broken link").await;
    assert_refused(&scratch, "nowhere/../../a.py", "does not exist").await;
    assert_refused(&scratch, &"a/a".repeat(2000), "more than 4096 bytes").await;
    assert_refused(&scratch, "a\0b", "cannot be used").await;
    assert_eq!(scratch.list(".").await, "broken\nfile\nup\n");
    assert_eq!(
        scratch.search(".", "secret").await,
        "[INFO] No matches found.\n[INFO] Left out, as links (name one as the directory to follow it): broken, file, up\n"
    );
    assert_ok(&scratch.on("delete_file", "file").await, "Deleted file");
    assert_ok(&scratch.on("delete_file", "broken").await, "Deleted broken");
    assert_eq!(fs::read(absolute).unwrap(), b"secret");
    assert_eq!(fs::read_dir(scratch.outside.path()).unwrap().count(), 3);
}

#[tokio::test]
async fn any_path_to_the_inside_works() {
    let mut scratch = Scratch::new().with("src/a", "text");
    link(&scratch, "../alias", &scratch.root);
    link(&scratch, "short", "src");
    let alias = scratch.outside.path().join("alias");
    scratch.registry = fellow::builtins::all(&alias).unwrap();
    for path in [
        alias.join("src/a"),
        scratch.root.join("src/a"),
        "./src/../short/a".into(),
    ] {
        assert_eq!(
            scratch.on("view_file", path.to_str().unwrap()).await,
            "text"
        );
    }
    let new = alias.join("short/new/b");
    assert_eq!(
        scratch.on("create_file", new.to_str().unwrap()).await,
        "[OK] Created src/new/b"
    );
    assert_error(
        &scratch
            .on("delete_file", scratch.root.to_str().unwrap())
            .await,
        "is a folder",
    );
}

#[tokio::test]
async fn protection_is_judged_on_the_resolved_path() {
    let protected = [
        ".git/config",
        ".fellow/.secrets",
        "sub/.venv/a.py",
        "sub/.git",
    ];
    let scratch = Scratch::new().with(".github/a", "open");
    protected
        .iter()
        .for_each(|path| scratch.write(path, "secret"));
    link(&scratch, "door", ".git");
    link(&scratch, "hook", ".git/hook");
    for path in protected
        .into_iter()
        .chain(["door/config", "sub/../.git/new", ".GIT/x", ".venv"])
    {
        assert_refused(&scratch, path, "is protected").await;
        assert_error(&scratch.on("delete_file", path).await, "is protected");
    }
    assert_refused(&scratch, "hook", "broken link").await;
    assert_refused(&scratch, "hook/a", "broken link").await;
    assert_eq!(
        found(scratch.list(".").await),
        ".github/\n.github/a\ndoor\nhook\nsub/\n"
    );
    assert_eq!(
        found(scratch.search(".", "secret").await),
        "[INFO] No matches found.\n"
    );
    assert_eq!(fs::read_dir(scratch.root.join(".git")).unwrap().count(), 1);
}

#[tokio::test]
async fn the_host_sets_what_is_protected() {
    let scratch = Scratch::new();
    for path in [
        "a/.env",
        "a/keys/k",
        "b/a/keys/k",
        "data/x",
        "b/data/x",
        ".venv/x",
        "real/x",
    ] {
        scratch.write(path, "x");
    }
    link(&scratch, ".fellow", "real");
    let scratch = scratch.configured(|workspace| {
        let workspace = workspace
            .protect(".env")
            .protect("a/keys/")
            .protect("./data");
        workspace.protect("../elsewhere").unprotect(".venv")
    });
    assert_eq!(
        found(scratch.search(".", "x").await),
        ".venv/x:1: x\nb/a/keys/k:1: x\nb/data/x:1: x\n"
    );
    assert_refused(&scratch, ".fellow/x", "is protected").await;
}

#[tokio::test]
async fn what_is_no_text_file_is_named() {
    let scratch = Scratch::new()
        .with("folder/a", "")
        .with("binary", b"secret\0\x01");
    for name in ["fifo", ".gitignore"] {
        assert!(
            Command::new("mkfifo")
                .arg(scratch.root.join(name))
                .status()
                .unwrap()
                .success()
        );
    }
    let _socket = UnixListener::bind(scratch.root.join("socket")).unwrap();
    link(&scratch, "loop", "loop");
    assert_unreadable(&scratch, "binary", "is a binary file").await;
    assert_unreadable(&scratch, "folder", "is a folder").await;
    assert_refused(&scratch, "fifo", "is a FIFO").await;
    assert_refused(&scratch, "socket", "is a socket").await;
    assert_refused(&scratch, "loop", "is a broken link").await;
    assert_error(&scratch.on("delete_file", "fifo").await, "is a FIFO");
    assert_eq!(
        found(scratch.search(".", "secret").await),
        "[INFO] No matches found.\n"
    );
    assert_eq!(scratch.read("binary"), b"secret\0\x01");
}

#[tokio::test]
async fn a_name_stays_on_its_line() {
    assert_eq!(
        Scratch::new().with("a\n[OK] b", "").list(".").await,
        "a\\n[OK] b\n"
    );
}

#[tokio::test]
#[ignore = "needs root; .ci/run runs it"]
async fn a_device_is_named_and_an_owner_is_kept() {
    use std::os::unix::fs::{MetadataExt, chown};

    let scratch = Scratch::new().with("a", "old");
    let null = Command::new("mknod")
        .arg(scratch.root.join("null"))
        .args(["c", "1", "3"])
        .status();
    assert!(null.unwrap().success());
    assert_refused(&scratch, "null", "is a device").await;

    chown(scratch.root.join("a"), Some(1234), Some(5678)).unwrap();
    assert_ok(&scratch.edit("a", "new").await, "");
    let written = scratch.root.join("a").metadata().unwrap();
    assert_eq!((written.uid(), written.gid()), (1234, 5678));
}

#[tokio::test]
async fn a_models_tilde_is_refused() {
    let scratch = Scratch::new();
    for path in ["~/notes.txt", "~", "./~/a", "~ada/notes.txt"] {
        assert_error(&scratch.on("create_file", path).await, "home folder");
    }
    assert_ok(&scratch.on("create_file", "~draft.txt").await, "");
    assert_eq!(scratch.list(".").await, "~draft.txt\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_name_in_another_unicode_form_is_pointed_out_and_gets_no_twin() {
    let scratch = Scratch::new()
        .with("cafe\u{301}.txt", "")
        .with("re\u{301}s/a", "");
    for command in ["view_file", "create_file"] {
        assert_error(
            &scratch.on(command, "caf\u{e9}.txt").await,
            r#""cafe\u0301.txt""#,
        );
        assert_error(
            &scratch.on(command, "r\u{e9}s/b").await,
            "`re\u{301}s` does",
        );
    }
    assert_eq!(fs::read_dir(&scratch.root).unwrap().count(), 2);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_edit_neither_drops_nor_gains_an_acl() {
    use std::os::unix::fs::PermissionsExt;

    // The owner and the user 1234 may read and write, and the group may not.
    let entries = [
        (1_u16, 6_u16, u32::MAX),
        (2, 6, 1234),
        (4, 0, u32::MAX),
        (16, 6, u32::MAX),
        (32, 0, u32::MAX),
    ];
    let mut acl = 2_u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        acl.extend(
            [
                &tag.to_le_bytes()[..],
                &rights.to_le_bytes(),
                &id.to_le_bytes(),
            ]
            .concat(),
        );
    }
    let scratch = Scratch::new()
        .with("shared", "old")
        .with("dir/plain", "old");
    let access = |name| xattr::get(scratch.root.join(name), "system.posix_acl_access").unwrap();
    xattr::set(scratch.root.join("shared"), "system.posix_acl_access", &acl).unwrap();
    xattr::set(scratch.root.join("dir"), "system.posix_acl_default", &acl).unwrap();
    fs::set_permissions(
        scratch.root.join("dir/plain"),
        fs::Permissions::from_mode(0o660),
    )
    .unwrap();
    assert_ok(&scratch.edit("shared", "new").await, "");
    assert_ok(&scratch.edit("dir/plain", "new").await, "");
    assert_eq!(access("shared"), Some(acl));
    assert_eq!(access("dir/plain"), None);
}
