//! `scripts: true`, and the one question about a batch.

use serde_json::json;

use crate::{
    project::{Project, offered},
    server::{Script, Server},
};

const FILES: [&str; 3] = ["a.txt", "b.txt", "c.txt"];
const TASK: [&str; 4] = ["--task", "Tidy up.", "--task_id", "one"];

async fn about_to_delete() -> (Project, Server) {
    let mut project = Project::new();
    project.write("fellow.yml", "scripts: true");
    for file in FILES {
        project.write(file, "");
    }
    let code = format!(
        "await Promise.allSettled({FILES:?}.map(filepath => commands.delete_file({{filepath}})))"
    );
    let replies = [
        Script::call("run_script", json!({"code": code})),
        Script::text("Done."),
    ];
    let model = project.model(replies).await;
    project.fellow(&["trust"]).await.exits(0);
    (project, model)
}

fn left(project: &Project) -> Vec<&str> {
    FILES.into_iter().filter(|file| project.has(file)).collect()
}

#[cfg(unix)]
#[tokio::test]
async fn a_batch_is_shown_whole_and_asked_about_once() {
    let one_by_one = ["o", "y", "n", "y"];
    for (answers, kept) in [
        (&["y"][..], &[][..]),
        (&[""], &FILES),
        (&one_by_one, &["b.txt"]),
    ] {
        let (project, _model) = about_to_delete().await;
        let mut pty = crate::pty::Pty::start(&project, &TASK);
        pty.shows("(3 of 3)")
            .await
            .shows("c.txt")
            .await
            .shows("Allow all 3 calls?")
            .await;
        for answer in answers {
            pty.answers(answer).await;
        }
        pty.exits(0).await;
        assert_eq!(left(&project), kept);
    }
}

#[tokio::test]
async fn with_no_terminal_one_command_decides_the_batch() {
    let (project, model) = about_to_delete().await;
    let ran = project.fellow(&TASK).await.exits(3);
    assert!(offered(&model.last().body).contains(&"run_script"));
    let (_, printed) = ran
        .stdout
        .split_once("To approve 3 calls at once: fellow ")
        .unwrap();
    let mut args: Vec<_> = printed.lines().next().unwrap().split(' ').collect();
    let last = args.len() - 2;
    args[last] = "--deny";
    project.fellow(&args).await.exits(0).prints("Done.");
    assert_eq!(left(&project), ["c.txt"]);
}

#[tokio::test]
async fn a_project_that_is_not_trusted_cannot_turn_them_on() {
    let mut project = Project::new();
    let _model = project.model([Script::text("Done.")]).await;
    project
        .with("scripts: true", &["--task", "Go."])
        .await
        .fails("run the model's scripts");
}
