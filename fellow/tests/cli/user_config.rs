//! The user's own config and keys, beneath the project's.

use serde_json::json;

use crate::{
    project::Project,
    server::{Script, Server},
};

const USER_CONFIG: &str = "../config/config.yml";
const TASK: [&str; 4] = ["--task", "Go.", "--task_id", "one"];

#[tokio::test]
async fn a_projects_keys_win_one_by_one_and_protections_add_up() {
    let project = Project::new();
    let model = Server::start([Script::text("Done.")]).await;
    let user = json!({
        "ai_client": {"client": "ollama", "config": {"model": "mine", "base_url": model.url, "temperature": 1}},
        "workspace": {"protect": ["*.diary"], "allow": ["ls"], "timeout": 9},
        "commands": {"edit_file": {"ask": true}},
        "log": {"spoiler": false},
        "steps_limit": 7,
    });
    project.write(USER_CONFIG, user.to_string());
    project.fellow(&["--task", "Go."]).await.exits(0);
    assert_eq!(model.last().body["model"], "mine");
    project.fellow(&["init"]).await.exits(0);
    project
        .fellow(&["--task", "Go."])
        .await
        .exits(0)
        .prints("ollama:mine");
    let listed = project.fellow(&["commands", "--json"]).await.json_lines();
    let edit = listed
        .iter()
        .find(|command| command["name"] == "edit_file")
        .unwrap();
    assert_eq!(edit["policies"][0], "require_user_confirmation");

    let own = "ai_client: {config: {model: ours}}\nworkspace: {protect: [data], allow: []}\nlog: {active: yes}\nsteps_limit: null";
    project.with(own, &TASK).await.exits(0);
    let effective = project.json(".fellow/runs/one/metadata.json");
    let keys = [
        "/ai_client/config/model",
        "/ai_client/config/temperature",
        "/workspace/protect",
        "/workspace/allow",
        "/workspace/timeout",
        "/log/spoiler",
        "/steps_limit",
    ];
    assert_eq!(
        json!(keys.map(|key| effective.pointer(key))),
        json!(["ours", 1, ["*.diary", "data"], ["ls"], 9, false, null])
    );
}

#[tokio::test]
async fn the_users_key_stays_with_the_users_url() {
    let project = Project::new();
    let other = Server::start([Script::text("Done.")]).await;
    let user = "ai_client: {config: {base_url: 'http://127.0.0.1:9', api_key: my-own-key, headers: {x-me: me}, model: mine}}";
    project.write(USER_CONFIG, user);
    let config = json!({"ai_client": {"config": {"base_url": other.url}}});
    project.with(&config.to_string(), &TASK).await.exits(0);
    assert_eq!(other.last().body["model"], "mine");
    let sent = other.last().headers;
    assert!(!sent.contains_key("authorization") && !sent.contains_key("x-me"));
}

#[tokio::test]
async fn a_mistake_names_the_file_that_has_it() {
    let project = Project::new();
    project.write(USER_CONFIG, "\nai_client: {config: {temprature: 1}}");
    let ran = project
        .with("ai_client: {config: {model: a}}", &["commands"])
        .await;
    ran.fails("config.yml, line 2");
    project.write(USER_CONFIG, "steps_limit: 1");
    project
        .with("commands: [nope]", &["commands"])
        .await
        .fails("fellow.yml, line 1");
    let path = project.root.join(USER_CONFIG);
    std::fs::rename(&path, path.with_extension("yaml")).unwrap();
    project
        .fellow(&["commands"])
        .await
        .fails("config.yaml is not read");
}

#[tokio::test]
async fn the_users_keys_serve_every_project_that_has_none() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    let add = ["add-secret", "OPENAI_API_KEY", "users-key-1", "--user"];
    project.fellow(&add).await.exits(0);
    assert!(!project.has(".fellow"));
    project
        .fellow(&["--task", "Use users-key-1."])
        .await
        .exits(0)
        .warns("holds a known secret");
    assert_eq!(model.last().headers["authorization"], "Bearer users-key-1");
    assert!(!model.last().body.to_string().contains("users-key-1"));

    project
        .variables
        .retain(|(name, _)| name != "OPENAI_BASE_URL");
    project
        .fellow(&["add-secret", "OPENAI_BASE_URL", &model.url])
        .await
        .exits(0);
    project
        .fellow(&TASK)
        .await
        .fails("cannot choose where such a key is sent");
    project
        .fellow(&["add-secret", "OPENAI_API_KEY", "projects-key"])
        .await
        .exits(0);
    project.fellow(&TASK).await.exits(0);
    assert_eq!(model.last().headers["authorization"], "Bearer projects-key");

    project
        .fellow(&["remove-secret", "--user", "OPENAI_API_KEY"])
        .await
        .exits(0);
    assert_eq!(project.read("../config/secrets"), "");
}
