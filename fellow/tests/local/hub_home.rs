//! The settings, the token and the cache of Hugging Face's own tools.

use std::{env, fs, path::Path};

use fellow::Local;
use tokio::process::Command;

use crate::{greet, mock_hub::MockHub, toy_model::ToyModel};

const CACHE_VARIABLE: &str = "FELLOW_TEST_CACHE";

/// In the process that `greet_with` starts, greets the model and prints what came of it.
async fn has_greeted_as_child() -> bool {
    let Some(cache) = env::var_os(CACHE_VARIABLE) else {
        return false;
    };
    let client = Local::builder()
        .model("toy/model")
        .cache_dir(cache)
        .build()
        .unwrap();
    println!("{:?}", greet(&client).await);
    true
}

/// What `test` prints in a process with an empty cache, this hub and these variables.
async fn greet_with(test: &str, hub: &MockHub, home: &Path, variables: &[(&str, &str)]) -> String {
    let cache = tempfile::tempdir().unwrap();
    let mut child = Command::new(env::current_exe().unwrap());
    for (name, _) in env::vars_os() {
        if ["HF_", "HUGGINGFACE_"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            child.env_remove(name);
        }
    }
    child
        .env(CACHE_VARIABLE, cache.path())
        .env("HF_HOME", home)
        .env("HF_ENDPOINT", &hub.url);
    child
        .envs(variables.to_vec())
        .args(["--exact", test, "--nocapture"]);
    String::from_utf8(child.output().await.unwrap().stdout).unwrap()
}

#[tokio::test]
async fn a_token_goes_to_the_hub_and_to_no_other_host() {
    if has_greeted_as_child().await {
        return;
    }
    let model = ToyModel::saying(&["ok"]);
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("token"), "saved\n").unwrap();
    for (variable, token) in [("", "saved"), ("given", "given")] {
        let hub = MockHub::serving(&model).await;
        let storage = MockHub::serving(&model).await;
        hub.state().commit = Some("c0ffee");
        hub.state().redirects_to = Some(storage.url.clone());
        storage.state().redirects_to = Some(storage.url.clone());

        let test = "hub_home::a_token_goes_to_the_hub_and_to_no_other_host";
        let said = greet_with(test, &hub, home.path(), &[("HF_TOKEN", variable)]).await;
        assert!(said.contains("Ok(\"ok\")"), "{said}");
        assert!(
            hub.state()
                .requests
                .iter()
                .all(|asked| asked.token.as_deref() == Some(token))
        );
        let elsewhere: Vec<_> = storage
            .state()
            .requests
            .iter()
            .map(|asked| asked.token.clone())
            .collect();
        assert_eq!(elsewhere, [None, None]);
    }
}

#[tokio::test]
async fn offline_only_a_model_in_their_cache_is_used() {
    if has_greeted_as_child().await {
        return;
    }
    let model = ToyModel::saying(&["ok"]);
    let hub = MockHub::serving(&model).await;
    let home = tempfile::tempdir().unwrap();
    let repository = home.path().join("hub/models--toy--model");
    let snapshot = repository.join("snapshots/c0ffee");
    fs::create_dir_all(&snapshot).unwrap();
    fs::create_dir_all(repository.join("refs")).unwrap();
    fs::write(repository.join("refs/main"), "c0ffee").unwrap();
    fs::copy(
        model.folder().join("config.json"),
        snapshot.join("config.json"),
    )
    .unwrap();

    let test = "hub_home::offline_only_a_model_in_their_cache_is_used";
    let said = greet_with(test, &hub, home.path(), &[("HF_HUB_OFFLINE", "1")]).await;
    assert!(said.contains("HF_HUB_OFFLINE forbids"), "{said}");

    for file in fs::read_dir(model.folder()).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), snapshot.join(file.file_name())).unwrap();
    }
    for offline in ["1", "0"] {
        let said = greet_with(test, &hub, home.path(), &[("HF_HUB_OFFLINE", offline)]).await;
        assert!(said.contains("Ok(\"ok\")"), "{said}");
    }
    assert!(hub.state().requests.is_empty());
    assert!(snapshot.join("model.safetensors").is_file());
}
