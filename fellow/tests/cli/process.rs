//! The binary as a process among others: its files, its streams and its signals.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio, time::Duration};

use serde_json::json;
use tokio::{io::AsyncReadExt, process::Child, time::timeout};

use crate::{
    project::{Project, finish, signal, until},
    server::Script,
};

const TASK: [&str; 5] = ["--task", "Go.", "--task_id", "one", "--yes"];

async fn git(project: &Project, args: &[&str]) -> String {
    finish(project.program("git").args(args).spawn().unwrap())
        .await
        .exits(0)
        .stdout
}

#[tokio::test]
async fn git_stages_no_transcript_and_cleaning_loses_no_run() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    git(&project, &["init", "-q"]).await;
    project.write(".fellow/commands/mine.rs", "");
    project.fellow(&["add-secret", "A", "b"]).await.exits(0);
    project.fellow(&TASK).await.exits(0);
    git(&project, &["add", "-A"]).await;
    assert_eq!(
        git(&project, &["ls-files"]).await,
        ".fellow/.gitignore\n.fellow/commands/mine.rs\n"
    );

    git(&project, &["add", "-f", ".fellow/.secrets"]).await;
    project
        .fellow(&["add-secret", "B", "value"])
        .await
        .fails("git tracks .fellow/.secrets");
    assert_eq!(git(&project, &["diff"]).await, "");
    git(&project, &["clean", "-fdx"]).await;
    project
        .fellow(&["--task_id", "one"])
        .await
        .exits(0)
        .prints("Done.");
    assert_eq!(model.received().len(), 1);
}

#[tokio::test]
async fn the_files_of_a_run_are_private() {
    let mut project = Project::new();
    let _model = project.model([Script::text("Done.")]).await;
    project.write(".fellow/runs/one/log.md", "from before");
    let mut shell = project.program("sh");
    shell
        .args(["-c", r#"umask 022; exec "$0" "$@""#])
        .arg(&project.binary)
        .args(TASK);
    finish(shell.spawn().unwrap()).await.exits(0);
    let mut files = project.files();
    files.retain(|file| !file.ends_with(".gitignore"));
    assert!(files.len() >= 5, "{files:?}");
    for file in files {
        assert_eq!(
            fs::metadata(&file).unwrap().permissions().mode() & 0o077,
            0,
            "{file:?}"
        );
    }
}

#[tokio::test]
async fn a_folder_in_which_nothing_can_be_written_is_no_obstacle() {
    let mut project = Project::new();
    // No mode would keep root out.
    project.write(".fellow", "not a folder");
    let view = Script::call("view_file", json!({"filepath": "a"}));
    project.write("a", "content");
    let _model = project.model([view, Script::text("Done.")]).await;
    project
        .fellow(&[&TASK[..], &["--log.active", "no"]].concat())
        .await
        .exits(0)
        .prints("content");
    project
        .fellow(&["--continue"])
        .await
        .exits(0)
        .prints("Done.");
}

#[tokio::test]
async fn edits_and_secrets_from_many_processes_are_all_kept() {
    let project = Project::new();
    let padding = "padding\n".repeat(20_000);
    let text = |word: &str| (0..8).map(|n| format!("{word} {n};\n")).collect::<String>() + &padding;
    project.write("a", text("old"));
    let mut running = Vec::new();
    for n in 0..8 {
        let edit = json!({"filepath": "a", "old_text": format!("old {n};"), "new_text": format!("new {n};")});
        running.push(project.start(&["call", "replace_in_file", &edit.to_string()]));
        running.push(project.start(&["add-secret", &format!("KEY_{n}"), "value"]));
    }
    for child in running {
        finish(child).await.exits(0);
    }
    assert!(project.read("a") == text("new"));
    assert_eq!(project.read(".fellow/.secrets").lines().count(), 8);
}

#[tokio::test]
#[ignore = "needs strace; .ci/run runs it"]
async fn a_secret_is_synced_before_its_rename_and_its_folder_after() {
    let project = Project::new();
    let mut strace = project.program("strace");
    strace.args([
        "-fy",
        "-e",
        "trace=fsync,fdatasync,rename,renameat,renameat2",
    ]);
    strace
        .arg(&project.binary)
        .args(["add-secret", "A_KEY", "abcdefgh"]);
    let trace = finish(strace.spawn().unwrap()).await.exits(0).stderr;
    let calls: Vec<_> = trace
        .lines()
        .filter(|line| line.contains("/.fellow"))
        .collect();
    let [before, rename, after] = calls[..] else {
        panic!("{trace}")
    };
    assert!(
        before.contains("fsync(") && before.contains("/.fellow/.tmp"),
        "{trace}"
    );
    assert!(
        rename.contains("rename") && after.contains("fsync(") && after.contains("/.fellow>"),
        "{trace}"
    );
}

/// Starts a run through this program, and waits until the model's own program runs.
async fn running_a_program(project: &Project, through: &str) -> Child {
    let child = project
        .program(through)
        .arg(&project.binary)
        .args(TASK)
        .spawn()
        .unwrap();
    let has_started = || project.has("pid") && project.read("pid").ends_with('\n');
    until(has_started, || "the program did not start".to_owned()).await;
    child
}

fn waiting_program() -> [Script; 2] {
    let script = "echo $$ > pid; until [ -e go ]; do sleep 0.05; done; touch late";
    [
        Script::call(
            "run_command",
            json!({"program": "sh", "args": ["-c", script]}),
        ),
        Script::text("Done."),
    ]
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_program_does_not_outlive_a_hangup_or_a_kill() {
    for name in ["HUP", "TERM", "KILL"] {
        let mut project = Project::new();
        let _model = project.model(waiting_program()).await;
        // An outer `nohup` must not reach the test.
        project.write("start", "#!/bin/sh\nexec env --default-signal=HUP \"$@\"");
        fs::set_permissions(
            project.root.join("start"),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
        let running =
            running_a_program(&project, project.root.join("start").to_str().unwrap()).await;
        signal(&running, name).await;
        let ran = finish(running).await;
        if name != "KILL" {
            ran.exits(130);
        }
        let stat = format!("/proc/{}/stat", project.read("pid").trim());
        let is_gone = || fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "));
        until(is_gone, || format!("the program outlived {name}")).await;
    }
}

#[tokio::test]
async fn under_nohup_the_run_goes_on() {
    let mut project = Project::new();
    let _model = project.model(waiting_program()).await;
    let running = running_a_program(&project, "nohup").await;
    signal(&running, "HUP").await;
    project.write("go", "");
    finish(running).await.exits(0);
    assert!(project.has("late"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn output_that_is_lost_is_a_failure() {
    let mut project = Project::new();
    let _model = project.model([Script::text("Done.")]).await;
    for args in [&["--json", "--task", "Go."][..], &["schema"], &["commands"]] {
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        let running = project
            .program(&project.binary)
            .args(args)
            .stdout(Stdio::from(full))
            .spawn();
        finish(running.unwrap())
            .await
            .fails("cannot write to stdout");
    }
}

#[tokio::test]
async fn a_pipe_that_nobody_reads_does_not_hold_up_a_stop() {
    let mut project = Project::new();
    let _model = project.model([Script::text(&"x".repeat(1 << 20))]).await;
    let mut running = project.start(&TASK);
    let mut stdout = running.stdout.take().unwrap();
    stdout.read_exact(&mut [0; 4096]).await.unwrap();
    signal(&running, "TERM").await;
    let status = timeout(Duration::from_secs(120), running.wait()).await;
    assert_eq!(status.unwrap().unwrap().code(), Some(130));
}
