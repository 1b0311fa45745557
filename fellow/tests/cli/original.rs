//! The Python Fellow's end-to-end test and its default config, against our binary.

use std::{env, fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{
    project::{Project, offered},
    server::{Script, Server},
};

const TASK: &str = "Write a hello world python script";

fn shared(name: &str) -> PathBuf {
    let folder = env::var_os("FELLOW_SHARED").expect("FELLOW_SHARED must name the shared folder");
    PathBuf::from(folder).join("python-fellow").join(name)
}

async fn hello_world(args: &[&str]) -> Server {
    let recorded: Value =
        serde_json::from_slice(&fs::read(shared("hello-world.replies.json")).unwrap()).unwrap();
    let replies = recorded["responses"].as_array().unwrap().iter();
    let mut project = Project::new();
    project.set("OPENAI_API_KEY", "test_api_key");
    let model = project
        .model(replies.map(|reply| Script::ok(reply).header("content-type", "application/json")))
        .await;
    let ran = project
        .fellow(&[&["--task", TASK], args].concat())
        .await
        .exits(0)
        .prints("hello_world.py");

    let id = ran
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("Starting task with id: "))
        .unwrap();
    assert_eq!(
        id.split('-').map(str::len).collect::<Vec<_>>(),
        [8, 4, 4, 4, 12]
    );
    for file in ["log.md", "memory.json", "metadata.json"] {
        assert!(
            project
                .read(&format!(".fellow/runs/{}/{file}", id.replace('-', "")))
                .contains(TASK)
        );
    }
    assert_eq!(project.read("hello_world.py"), "print('Hello, World!')");
    assert_eq!(model.received().len(), 6);
    assert!(
        model.last().last_text().contains("Hello, World!"),
        "{}",
        model.last().last_text()
    );
    assert!(
        !model.last().body["messages"]
            .to_string()
            .contains("\"[ERROR]")
    );
    model
}

#[tokio::test]
#[ignore = "needs FELLOW_SHARED and python3; .ci/run runs it"]
async fn its_end_to_end_test_passes() {
    let names = [
        "create_file",
        "view_file",
        "edit_file",
        "list_files",
        "run_python",
    ];
    let commands = Value::from_iter(names.map(|name| (name, json!({"policies": []}))));
    let model = hello_world(&["--commands", &commands.to_string()]).await;
    assert_eq!(offered(&model.last().body).len(), names.len() + 1);
}

#[tokio::test]
#[ignore = "needs FELLOW_SHARED and python3; .ci/run runs it"]
async fn its_default_config_works_and_means_what_ours_does() {
    let file = shared("default-config.yml");
    let model = hello_world(&["--config", file.to_str().unwrap(), "--yes"]).await;
    let theirs = json!(fellow::Config::load(&file).unwrap());
    assert_eq!(
        model.received()[0].last_text(),
        theirs["planning"]["prompt"]
    );
    assert!(crate::schema::accepts(&theirs));

    let project = Project::new();
    let listed = project
        .fellow(&["commands", "--config", file.to_str().unwrap()])
        .await
        .exits(0);
    let rows = |text: &str| -> Vec<String> {
        text.lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect()
    };
    let default = rows(&project.fellow(&["commands"]).await.exits(0).stdout);
    let listed = rows(&listed.stdout);
    assert!(
        listed.len() == 12 && listed.iter().all(|row| default.contains(row)),
        "{listed:?}"
    );
    let ours = json!(fellow::Config::default());
    for (key, value) in theirs.as_object().unwrap() {
        let differs = [
            "introduction_prompt",
            "first_message",
            "planning",
            "ai_client",
            "commands",
        ];
        assert!(
            ours[key] == *value || differs.contains(&key.as_str()),
            "{key}"
        );
    }
}
