//! `fellow show`, and `--store` for it and for `fellow runs`.

use std::{collections::BTreeMap, fs, path::PathBuf};

use fellow::{Agent, Conversation, FileStore, Store, testing::ScriptedClient};
use serde_json::json;

use crate::{project::Project, server::Script};

#[tokio::test]
async fn a_run_is_shown_as_text_as_json_and_as_a_page() {
    let mut project = Project::new();
    project.write("a.txt", "first <line>");
    let view = Script::call("view_file", json!({"filepath": "a.txt"}));
    let _model = project
        .model([view, Script::text("One line.\u{1b}[2J")])
        .await;
    project.fellow(&["show"]).await.fails("there are no runs");
    project
        .fellow(&["--task", "Read it.", "--task_id", "one"])
        .await
        .exits(0);

    let shown = project.fellow(&["show", "one"]).await.exits(0);
    let shown = shown.prints("Conversation one\nidle · 2 steps · 20 in, 10 out");
    let shown = shown
        .prints("view_file\n")
        .prints("result: first <line>")
        .prints("One line.\\u001b[2J");
    assert_eq!(
        project.fellow(&["show"]).await.exits(0).stdout,
        shown.stdout
    );
    let data = project
        .fellow(&["show", "--json"])
        .await
        .exits(0)
        .json_lines();
    assert_eq!(
        (&data[0]["id"], &data[0]["steps"]),
        (&json!("one"), &json!(2))
    );

    project.write("fellow.yml", "");
    project.write("sub/b.txt", "");
    project
        .within("sub", &["show", "one", "--html", "run.html"])
        .await
        .exits(0);
    assert!(project.read("sub/run.html").contains("first &lt;line&gt;"));
    project
        .fellow(&["show", "one", "--html", "sub"])
        .await
        .fails("not an ordinary file");
    project
        .fellow(&["show", "two"])
        .await
        .fails("there is no conversation \"two\"");
}

async fn talk_in(store: impl Store + Clone) {
    for (id, prompt) in [("ada", "Where is my lamp?"), ("bob", "Hello.")] {
        let chat = Conversation::open(store.clone(), id).await.unwrap();
        let agent = Agent::builder(ScriptedClient::new().text("On its way."));
        agent
            .build()
            .unwrap()
            .run(prompt)
            .conversation(&chat)
            .await
            .unwrap();
    }
}

async fn assert_is_read(project: &Project, store: &str) {
    let listed = project.fellow(&["runs", "--store", store]).await.exits(0);
    listed
        .prints("ada")
        .prints("idle")
        .prints("Where is my lamp?");
    let latest = project
        .fellow(&["runs", "--store", store, "--limit", "1", "--json"])
        .await;
    let latest = latest.exits(0).warns("the latest 1").json_lines();
    assert_eq!((latest.len(), &latest[0]["task_id"]), (1, &json!("bob")));
    project
        .fellow(&["show", "ada", "--store", store])
        .await
        .exits(0)
        .prints("On its way.");
    project
        .fellow(&["show", "eve", "--store", store])
        .await
        .fails("there is no conversation");
}

fn contents(folder: &tempfile::TempDir) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.clone(), fs::read(path).ok()))
        .collect()
}

#[tokio::test]
async fn a_folder_is_only_read_whatever_the_config_here_says() {
    let folder = tempfile::tempdir().unwrap();
    talk_in(FileStore::new(&folder)).await;
    fs::remove_file(folder.path().join("ada.label")).unwrap();
    let before = contents(&folder);
    let project = Project::new();
    project.write("fellow.yml", "not: [valid");
    assert_is_read(&project, folder.path().to_str().unwrap()).await;
    assert_eq!(contents(&folder), before);

    project
        .fellow(&["runs", "--store", "missing.db"])
        .await
        .fails("missing.db");
    assert!(!project.has("missing.db"));
    let other = project
        .fellow(&["runs", "--store", "mysql://app:hunter2@db/x"])
        .await;
    assert!(!other.stderr.contains("hunter2"));
    other.fails("takes a folder");
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_sqlite_file_is_only_read_while_its_host_has_it_open() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("agents.db");
    let store = fellow::SqliteStore::open(&path).await.unwrap();
    talk_in(store.clone()).await;
    let project = Project::new();
    assert_is_read(&project, path.to_str().unwrap()).await;

    // The test's own look at the files would end the store's locks, so it is done with now.
    let data =
        || ["agents.db", "agents.db-wal"].map(|name| fs::read(folder.path().join(name)).ok());
    let before = data();
    assert_is_read(&project, path.to_str().unwrap()).await;
    assert!(data() == before);

    project.write("empty.db", "");
    project
        .fellow(&["runs", "--store", "empty.db"])
        .await
        .fails("none of Fellow's tables");
    assert_eq!(project.read("empty.db"), "");
    project.write(
        "notes.txt",
        "Not a database, but long enough to have a header.",
    );
    project
        .fellow(&["runs", "--store", "notes.txt"])
        .await
        .fails("not a database");
}
