//! What a confined program may write to and signal.

use std::{env, fs, path::PathBuf, process::Command};

use tempfile::TempDir;

use crate::{
    programs::shell,
    scratch::{Scratch, assert_error, assert_ok, is_own_process},
};

/// Programs may write to the temporary folder, so a test of their limits moves that aside.
pub(crate) fn with_own_tmp(program: PathBuf, around: &TempDir) -> Command {
    let mut command = Command::new(program);
    let tmp = around.path().join("tmp");
    fs::create_dir(&tmp).unwrap();
    command.env("TMPDIR", tmp);
    command
}

pub(crate) fn outside_tmp() -> Scratch {
    Scratch::within(TempDir::new_in(env::temp_dir().parent().unwrap()).unwrap())
}

#[tokio::test]
#[ignore = "needs Landlock; .ci/run runs it"]
async fn landlock_limits_where_a_program_writes() {
    let around = TempDir::new().unwrap();
    if !is_own_process(|program| with_own_tmp(program, &around)) {
        return;
    }
    let scratch = outside_tmp().with("../kept", "kept").with("../cache/a", "");
    let scratch = scratch.configured(|set| set.writable("../cache").require_landlock(true));
    let allowed =
        "mkdir d && echo > d/a && mv d/a b && echo > /dev/null && mktemp && echo > ../cache/b";
    assert_ok(&scratch.call("run_command", shell(allowed)).await, "");
    assert_ok(
        &scratch.call("run_command", shell("cat ../kept")).await,
        "kept",
    );

    let escape = scratch.call("run_command", shell("echo > ../new")).await;
    assert_error(&escape, "Programs can write only to the workspace");
    for script in [
        "echo x >> ../kept",
        "rm ../kept",
        "mv ../kept .",
        "ln -s ../kept l; echo x > l",
    ] {
        assert_error(
            &scratch.call("run_command", shell(script)).await,
            "Permission denied",
        );
    }
    assert_eq!(scratch.read("../kept"), b"kept");
    assert_error(&escape, "`workspace.writable`");
    // This is what `mv` and git print where Landlock, in its first version, refuses a move.
    let moved = scratch
        .call(
            "run_command",
            shell("echo 'Invalid cross-device link'; false"),
        )
        .await;
    assert_error(&moved, "`workspace.confine: false`");
    // The host itself stays free.
    scratch.write("../by-host", "");
    let free = scratch.configured(|set| set.confine(false));
    assert_ok(&free.call("run_command", shell("echo > ../new")).await, "");
}

#[tokio::test]
#[ignore = "needs the Landlock of Linux 6.12; .ci/run runs it"]
async fn a_program_signals_only_what_it_has_started() {
    let mut bystander = tokio::process::Command::new("sleep")
        .arg("600")
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let end_it = shell(&format!("kill {}", bystander.id().unwrap()));
    let scratch = Scratch::new();
    let refused = scratch.call("run_command", end_it.clone()).await;
    assert_error(&refused, "`workspace.confine: false`");
    let own = shell("sleep 600 & kill $!");
    assert_ok(&scratch.call("run_command", own).await, "");

    let free = scratch.configured(|set| set.confine(false));
    assert_ok(&free.call("run_command", end_it).await, "");
    assert!(!bystander.wait().await.unwrap().success());
}

#[tokio::test]
#[ignore = "needs Landlock; .ci/run runs it"]
async fn git_works_in_a_subfolder_and_a_worktree_but_a_forged_git_file_opens_nothing() {
    let around = TempDir::new().unwrap();
    if !is_own_process(|program| with_own_tmp(program, &around)) {
        return;
    }
    let mut scratch = outside_tmp()
        .with("sub/a", "")
        .with("../forged/.git", "gitdir: ../work space/.git");
    let commit =
        "echo x >> a && git add a && git -c user.name=a -c user.email=a@example.com commit -qm a";
    let setup = format!("git init -q && {commit} && git worktree add -q ../linked");
    assert!(
        Command::new("sh")
            .args(["-c", &setup])
            .current_dir(&scratch.root)
            .status()
            .unwrap()
            .success()
    );
    for (folder, start) in [
        ("sub", "[OK]"),
        ("../linked", "[OK]"),
        ("../forged", "[ERROR]"),
    ] {
        scratch.registry = fellow::builtins::all(scratch.root.join(folder)).unwrap();
        let result = scratch.call("run_command", shell(commit)).await;
        assert!(result.starts_with(start), "{folder}: {result}");
    }
}
