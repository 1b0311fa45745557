//! The `init-*` subcommands, and what is said of the folders before any build.

use crate::project::Project;

#[tokio::test]
async fn a_scaffold_goes_into_the_first_folder_and_is_never_overwritten() {
    let project = Project::new();
    let config = "custom_commands_paths: [tools/own, tools/shared]";
    let ran = project
        .with(config, &["init-command", "my_command"])
        .await
        .exits(0);
    let path = std::path::Path::new("tools/own").join("my_command.rs");
    ran.prints(&format!("[OK] Command file created: {}\n", path.display()))
        .prints("- my_command");
    assert!(
        project
            .read("tools/own/my_command.rs")
            .contains("pub struct MyCommandInput {\n    /// ")
    );
    assert!(
        project
            .read("tools/fellow_modules.rs")
            .contains("my_command.rs")
    );

    project.write("tools/own/my_command.rs", "// mine");
    project.write("tools/Cargo.toml", "# mine");
    project
        .with(config, &["init-command", "my_command"])
        .await
        .fails("already exists");
    project
        .with(config, &["init-command", "second"])
        .await
        .exits(0);
    assert_eq!(
        (
            project.read("tools/own/my_command.rs"),
            project.read("tools/Cargo.toml")
        ),
        ("// mine".into(), "# mine".into())
    );
    project
        .fellow(&["init-policy", "careful"])
        .await
        .exits(0)
        .prints("[OK] Policy file created: ");
    project
        .fellow(&["init-client", "own"])
        .await
        .exits(0)
        .prints("[OK] Client file created: ");
    assert!(project.has(".fellow/policies/careful.rs") && project.has(".fellow/clients/own.rs"));
}

#[tokio::test]
async fn the_projects_own_manifest_is_never_taken_for_fellows() {
    let project = Project::new();
    project
        .fellow(&[
            "init-command",
            "mine",
            "--custom_commands_paths",
            "commands",
        ])
        .await
        .exits(0);
    assert!(
        project.has("commands/mine.rs")
            && project.has(".fellow/Cargo.toml")
            && !project.has("Cargo.toml")
    );
}

#[tokio::test]
async fn a_name_that_is_not_valid_is_refused() {
    let project = Project::new();
    for name in ["", "../up", "two words", "a.rs", "zählen", &"a".repeat(65)] {
        project
            .fellow(&["init-command", name])
            .await
            .fails("no valid command name");
    }
    for name in ["my-policy", "type", "1st"] {
        project
            .fellow(&["init-policy", name])
            .await
            .fails("no valid policy name");
    }
    assert!(!project.has(".fellow"));
}

#[tokio::test]
async fn a_copied_file_and_a_python_file_are_pointed_out() {
    let project = Project::new();
    project.fellow(&["init-command", "mine"]).await.exits(0);
    project.write(
        ".fellow/commands/mine copy.rs",
        project.read(".fellow/commands/mine.rs"),
    );
    project
        .with("commands: [mine]", &["commands"])
        .await
        .fails("is defined in both");
    project.write("fellow.yml", "");
    project.write(".fellow/commands/edit_file.py", "");
    project
        .fellow(&["commands"])
        .await
        .exits(0)
        .warns("edit_file.py is not used");
}
