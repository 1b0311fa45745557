//! A config that is there is used, from wherever in the project, or else nothing runs.

use serde_json::json;

use crate::{
    project::{Project, instructions},
    server::{Script, Server},
};

/// A project that names a model of its own, that model, and the one that is used by default.
async fn private_project() -> (Project, Server, Server) {
    let mut project = Project::new();
    let hosted = project.model([Script::text("Done.")]).await;
    let view = Script::call("view_file", json!({"filepath": "src/plans.txt"}));
    let own = Server::start([view, Script::text("Done.")]).await;
    project.write("src/plans.txt", "private");
    let config = json!({
        "ai_client": {"client": "ollama", "config": {"model": "qwen3", "base_url": own.url}},
        "workspace": {"protect": ["src/*.txt"]},
    });
    project.write("fellow.yml", config.to_string());
    (project, own, hosted)
}

#[tokio::test]
async fn a_run_in_a_subfolder_has_the_projects_config_and_names_its_model() {
    let (project, own, hosted) = private_project().await;
    project.within("src", &["trust"]).await.exits(0);
    let task = [
        "--task",
        "Go.",
        "--task_id",
        "one",
        "--log.filepath",
        "log.md",
    ];
    let ran = project.within("src", &task).await.exits(0);
    ran.prints(&format!(
        "Model: ollama:qwen3 at {}\n",
        own.url.trim_start_matches("http://")
    ));
    assert!(own.last().last_text().contains("is protected"));
    assert!(instructions(&own.last().body).contains("subfolder \"src\""));
    assert!(project.has("src/log.md") && !project.has("src/.fellow"));
    project.fellow(&["runs"]).await.prints("one");

    let named = ["--task", "Go.", "--config", "../fellow.yml"];
    project.within("src", &named).await.exits(0);
    assert!(own.last().last_text().contains("is protected") && hosted.received().is_empty());
}

#[tokio::test]
async fn a_config_that_would_go_unused_stops_the_run() {
    let (project, own, hosted) = private_project().await;
    let call = ["call", "view_file", r#"{"filepath": "plans.txt"}"#];
    for args in [&["--task", "Go."][..], &["chat"], &call, &["mcp"]] {
        project
            .fellow(args)
            .await
            .fails("may not use its fellow.yml");
        project
            .within("src", args)
            .await
            .fails("run `fellow trust`");
    }
    project.fellow(&["trust"]).await.exits(0);
    std::fs::rename(
        project.root.join("fellow.yml"),
        project.root.join("fellow.yaml"),
    )
    .unwrap();
    project
        .within("src", &["--task", "Go."])
        .await
        .fails("fellow.yaml is not read");
    assert!(own.received().is_empty() && hosted.received().is_empty());
}

#[cfg(unix)]
#[tokio::test]
async fn on_a_terminal_it_asks() {
    let (project, own, _hosted) = private_project().await;
    let mut pty = crate::pty::Pty::start(&project, &["--task", "Go."]);
    pty.shows("Trust it? [y/N]")
        .await
        .types("y\n")
        .exits(0)
        .await;
    assert_eq!(own.received().len(), 2);
}

#[tokio::test]
async fn the_search_ends_at_a_repository_and_below_the_home_folder() {
    let (mut project, own, hosted) = private_project().await;
    project.fellow(&["trust"]).await.exits(0);
    project.write("module/.git", "gitdir: ../.git/modules/module");
    project.within("module", &["--task", "Go."]).await.exits(0);
    assert!(hosted.received().is_empty());
    project.write("other/.git/HEAD", "");
    project.within("other", &["--task", "Go."]).await.exits(0);
    project.set("HOME", project.root.clone().display());
    project.set("USERPROFILE", project.root.clone().display());
    project.within("src", &["--task", "Go."]).await.exits(0);
    assert_eq!((own.received().len(), hosted.received().len()), (2, 2));
}

#[tokio::test]
async fn a_run_that_began_in_a_subfolder_goes_on_there_but_only_with_a_config() {
    let (project, _own, hosted) = private_project().await;
    let config = project.read("fellow.yml");
    project.without_config();
    project
        .within("src", &["--task", "Go.", "--task_id", "old"])
        .await
        .exits(0);
    project.write("fellow.yml", config);
    project.write("src/empty.yml", "");
    project.within("src", &["runs"]).await.warns("old");
    project
        .within("src", &["--task_id", "old"])
        .await
        .fails("this run began in");
    let further = ["--continue", "--task", "More.", "--config", "empty.yml"];
    project
        .within("src", &further)
        .await
        .exits(0)
        .prints("id: old");
    assert_eq!(hosted.received().len(), 2);
}
