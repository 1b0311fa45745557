//! What the answer "always" covers, on a real terminal.

use serde_json::json;

use crate::{project::Project, pty::Pty, server::Script};

fn run(line: &str) -> Script {
    let words: Vec<_> = line.split(' ').collect();
    Script::call(
        "run_command",
        json!({"program": words[0], "args": words[1..]}),
    )
}

#[tokio::test]
async fn always_to_git_status_does_not_cover_a_reset() {
    let mut project = Project::new();
    project.write("a", "committed");
    let commit =
        "git init -q; git add a; git -c user.name=Ada -c user.email=ada@example.com commit -qm a";
    project.shell(commit).await.exits(0);
    project.write("a", "uncommitted");
    let lines = [
        "git status",
        "git status --short",
        "git reset --hard",
        "git reset",
        "git reset",
        "git reset --hard",
    ];
    let _model = project
        .model(lines.map(run).into_iter().chain([Script::text("Done.")]))
        .await;
    let mut pty = Pty::start(&project, &["--task", "Go."]);
    pty.shows("always allow `git status …`")
        .await
        .answers("a")
        .await;
    pty.shows(" M a")
        .await
        .shows("$ git reset --hard")
        .await
        .answers("n")
        .await;
    pty.shows("always allow `git reset`")
        .await
        .answers("a")
        .await;
    pty.shows("$ git reset --hard")
        .await
        .answers("n")
        .await
        .exits(0)
        .await;
    assert_eq!(project.read("a"), "uncommitted");
    let again = project.fellow(&["--continue", "--task", "Again."]).await;
    again.exits(3);
}

#[tokio::test]
async fn it_covers_one_script_in_one_folder_or_else_the_very_line() {
    let script = |name| Script::call("run_python", json!({"filepath": name}));
    let elsewhere = json!({"program": "sh", "args": ["a.sh"], "directory": "sub"});
    let cases = [
        (run("sh a.sh"), run("sh a.sh again"), run("sh b.sh")),
        (
            run("sh a.sh"),
            run("sh a.sh"),
            Script::call("run_command", elsewhere),
        ),
        (run("sh a.sh"), run("sh a.sh"), run("sh a.sh ;")),
        (run("sh -c true"), run("sh -c true"), run("sh -c false")),
        (run("touch a"), run("touch a"), run("touch a b")),
        (
            run("git -C . status"),
            run("git -C . status"),
            run("git -C . clean"),
        ),
        (script("a.py"), script("a.py"), script("b.py")),
    ];
    for (first, covered, other) in cases {
        let mut project = Project::new();
        let model = project
            .model([first, covered, other, Script::text("Done.")])
            .await;
        let mut pty = Pty::start(&project, &["--task", "Go."]);
        pty.answers("a")
            .await
            .answers("this one")
            .await
            .exits(0)
            .await;
        assert!(
            model.last().last_text().ends_with("declined: this one"),
            "{}",
            pty.screen()
        );
    }
}
