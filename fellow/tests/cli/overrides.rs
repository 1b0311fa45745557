//! The scaffolds that override a built-in command. `scaffolded/` has some, so that they are compiled.
#![allow(unreachable_pub, reason = "a scaffold's items are public")]

use std::{fs, path::Path};

use fellow::{Agent, Catalog, Config, Stop, builtins, testing::ScriptedClient};
use serde_json::json;

use crate::project::Project;

#[tokio::test]
async fn init_command_writes_them_for_the_names_of_built_ins() {
    let project = Project::new();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/scaffolded");
    for name in ["edit_file", "run_command", "view_file"] {
        project
            .fellow(&["init-command", name])
            .await
            .exits(0)
            .prints("is in use from now on");
        let compiled = fs::read_to_string(folder.join(name).with_extension("rs")).unwrap();
        assert_eq!(
            project.read(&format!(".fellow/commands/{name}.rs")),
            compiled.replace('\r', "")
        );
    }
}

fn agent(project: &Project, config: &str, client: &ScriptedClient) -> Agent {
    let catalog = Catalog::from(builtins::all(&project.root).unwrap())
        .commands(fellow::commands_in!("tests/cli/scaffolded"));
    let builder = Config::from_yaml(config)
        .unwrap()
        .agent_with_client(client.clone(), catalog);
    builder.unwrap().build().unwrap()
}

#[tokio::test]
async fn they_reach_the_built_in_with_all_its_guards() {
    let project = Project::new();
    project.write("a", "old\n");
    let edit = |path| json!({"filepath": path, "new_text": "new\n"});
    let client = ScriptedClient::new()
        .call("edit_file", edit("a"))
        .call("edit_file", edit(".env"))
        .call("view_file", json!({"filepath": "a"}))
        .call("edit_file", edit("a"))
        .text("Done.");
    agent(&project, "", &client).run("Go.").await.unwrap();
    let requests = client.requests();
    let expected = ["have not read", "is protected", "old\n", "[OK] Wrote a"];
    for (request, part) in requests[1..].iter().zip(expected) {
        assert!(
            request.last_text().contains(part),
            "{}",
            request.last_text()
        );
    }
    assert_eq!(project.read("a"), "new\n");
}

#[cfg(unix)]
#[tokio::test]
async fn one_that_asks_does_so_once_or_as_the_config_says() {
    let project = Project::new();
    let touch = |name| {
        let arguments = json!({"program": "touch", "args": [name]});
        ScriptedClient::new()
            .call("run_command", arguments)
            .text("Done.")
    };
    let asking = agent(&project, "", &touch("a"));
    let outcome = asking.run("Go.").await.unwrap();
    let chat = outcome.conversation();
    chat.approve(outcome.pending()[0].id()).await.unwrap();
    assert_eq!(asking.resume(chat).await.unwrap().stop(), Stop::Finished);

    let unasked = agent(&project, "commands: {run_command: {ask: no}}", &touch("b"));
    assert_eq!(unasked.run("Go.").await.unwrap().stop(), Stop::Finished);
    assert!(project.has("a") && project.has("b"));
}
