//! When a project's code may be built. Cargo is missing here, so a trusted project gets as far as
//! the message about that.

use tokio::process::Child;

use crate::{
    project::{Project, silence, until_asked},
    server::{Script, Server},
};

const MINE: &str = ".fellow/commands/mine.rs";
const SOURCE: &str = "#[fellow::command]\nfn mine() {}\n";
const USE_MINE: [&str; 4] = ["commands", "--yes", "--commands", r#"["mine"]"#];
const WOULD_BUILD: &str = "needs a Rust toolchain";

async fn trusted() -> Project {
    let project = Project::new();
    project.write(MINE, SOURCE);
    project.write("fellow.yml", "task: Go.");
    project.fellow(&["trust"]).await.exits(0);
    project
}

async fn run_under_way(project: &mut Project) -> (Child, Server) {
    let model = project.model([silence()]).await;
    let running = project.start(&["--config", "fellow.yml"]);
    until_asked(&model, 1).await;
    (running, model)
}

#[tokio::test]
async fn only_code_that_is_listed_needs_trust() {
    let project = Project::new();
    project.write(MINE, SOURCE);
    project.write(
        ".fellow/policies/careful.rs",
        "pub fn careful(config: Config) {}",
    );
    project.write(".fellow/clients/own.rs", "pub fn own(config: Config) {");
    project.fellow(&["commands"]).await.exits(0);
    project.fellow(&USE_MINE).await.fails("run `fellow trust`");
    for config in [
        "default_policies: [careful]",
        "commands: {view_file: {policies: [careful]}}",
        "ai_client: {client: own}",
    ] {
        project
            .with(config, &["commands"])
            .await
            .fails("is not trusted");
    }
    project.write(
        ".fellow/commands/other.rs",
        "#[command]\npub fn make_plan() {}",
    );
    project
        .with("commands: []", &["commands"])
        .await
        .fails("is not trusted");
    assert!(!project.home.path().join("cache").exists());
}

#[tokio::test]
async fn trust_is_kept_outside_and_lasts_through_edits_until_it_is_revoked() {
    let mut project = trusted().await;
    let _model = project.model([Script::text("Done.")]).await;
    project.fellow(&["--config", "fellow.yml"]).await.exits(0);
    project.write(MINE, format!("{SOURCE}// edited"));
    project.fellow(&USE_MINE).await.fails(WOULD_BUILD);

    let original = project.root.clone();
    let moved = project.home.path().join("clone");
    std::fs::rename(&original, &moved).unwrap();
    project.root = moved;
    project.fellow(&USE_MINE).await.fails("is not trusted");
    std::fs::rename(&project.root, &original).unwrap();
    project.root = original;
    project.fellow(&["trust", "--revoke"]).await.exits(0);
    project.fellow(&USE_MINE).await.fails("is not trusted");
}

#[tokio::test]
async fn init_grants_trust_only_where_there_was_nothing() {
    for (existing, expected) in [
        ("README.md", WOULD_BUILD),
        (".fellow/commands/.gitkeep", WOULD_BUILD),
        (".fellow/commands/planted.rs", "is not trusted"),
        (".fellow/policies/deep/planted.rs", "is not trusted"),
        (".fellow/Cargo.toml", "is not trusted"),
    ] {
        let project = Project::new();
        project.write(existing, "");
        project.fellow(&["init-command", "mine"]).await.exits(0);
        project.fellow(&USE_MINE).await.fails(expected);
    }
    let project = Project::new();
    project.write(MINE, SOURCE);
    project
        .fellow(&[
            "init-command",
            "other",
            "--custom_commands_paths",
            "elsewhere/commands",
        ])
        .await
        .exits(0);
    project.fellow(&USE_MINE).await.fails("is not trusted");
}

#[cfg(unix)]
#[tokio::test]
async fn a_change_during_a_run_withdraws_trust() {
    for changed in [
        ".fellow/commands/new.rs",
        ".fellow/clients/a/b.rs",
        ".fellow/Cargo.toml",
        "fellow.yml",
    ] {
        let mut project = trusted().await;
        let (running, _model) = run_under_way(&mut project).await;
        project.fellow(&USE_MINE).await.fails(WOULD_BUILD);
        project.write(changed, "");
        crate::project::interrupt(running)
            .await
            .warns("Trust is withdrawn");
        project.fellow(&USE_MINE).await.fails("Trust was withdrawn");
        project.fellow(&["trust"]).await.exits(0);
        project.fellow(&USE_MINE).await.fails(WOULD_BUILD);
    }
}

#[tokio::test]
async fn a_change_is_seen_while_the_run_is_still_under_way() {
    let mut project = trusted().await;
    let (_running, _model) = run_under_way(&mut project).await;
    project.write(".fellow/commands/.mine.rs.swp", "an editor's");
    project.fellow(&USE_MINE).await.fails(WOULD_BUILD);
    project.write(MINE, format!("{SOURCE}// edited"));
    project.fellow(&USE_MINE).await.fails("Trust was withdrawn");
    project.fellow(&["trust"]).await.exits(0);
    project.fellow(&USE_MINE).await.fails(WOULD_BUILD);
    project.write(MINE, SOURCE);
    project.fellow(&USE_MINE).await.fails("Trust was withdrawn");
}

#[tokio::test]
async fn after_a_crash_a_change_withdraws_trust_and_no_change_does_not() {
    for (is_changed, expected) in [(true, "Trust was withdrawn"), (false, WOULD_BUILD)] {
        let mut project = trusted().await;
        let (mut running, _model) = run_under_way(&mut project).await;
        running.kill().await.unwrap();
        if is_changed {
            project.write(MINE, format!("{SOURCE}// edited"));
        }
        project.fellow(&USE_MINE).await.fails(expected);
        project.write(MINE, format!("{SOURCE}// edited later"));
        project.fellow(&USE_MINE).await.fails(expected);
    }
}
