//! The secrets file, and where keys may and may not go.

use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::{
    project::{Project, finish},
    server::{Script, Server},
};

const FILE: &str = ".fellow/.secrets";
const TASK: [&str; 4] = ["--task", "Go.", "--task_id", "one"];

fn key_sent(model: &Server) -> Option<String> {
    model.last().headers.get("authorization").cloned()
}

#[tokio::test]
async fn secrets_are_added_replaced_removed_and_cleared() {
    let project = Project::new();
    project.write(FILE, "# mine\r\nA=1");
    project.write(".fellow/.gitignore", "runs");
    project
        .fellow(&["add-secret", "B", "-x=\"y\" #z"])
        .await
        .exits(0)
        .prints("[OK]");
    let mut adding = project.start(&["add-secret", "A"]);
    adding
        .stdin
        .take()
        .unwrap()
        .write_all(b"2\n")
        .await
        .unwrap();
    finish(adding).await.exits(0);
    assert_eq!(project.read(FILE), "# mine\nB=\"-x=\"y\" #z\"\nA=2\n");
    assert_eq!(project.read(".fellow/.gitignore"), "runs\n.secrets\n");
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(
            project
                .root
                .join(FILE)
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o600
        );
    }
    project
        .fellow(&["add-secret", "C", "a\nD=b"])
        .await
        .fails("one line");
    project
        .fellow(&["add-secret", "C=a", "b"])
        .await
        .fails("name");
    project
        .fellow(&["remove-secret", "B"])
        .await
        .exits(0)
        .prints("[OK]");
    project
        .fellow(&["remove-secret", "B"])
        .await
        .exits(0)
        .prints("[INFO]");
    assert_eq!(project.read(FILE), "# mine\nA=2\n");
    project.fellow(&["clear-secrets"]).await.exits(0);
    assert_eq!(project.read(FILE), "");
    project
        .fellow(&["add-secret", "A", "1", "--secrets_path", "keys/#1"])
        .await
        .exits(0);
    assert_eq!(
        (project.read("keys/#1"), project.read("keys/.gitignore")),
        ("A=1\n".into(), "\\#1\n".into())
    );
}

#[tokio::test]
async fn the_file_supplies_a_key_and_the_environment_wins() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    project.write(
        FILE,
        "\u{feff}OPENAI_API_KEY = 'from=file'\r\nexport stray-value\r\n",
    );
    let ran = project
        .fellow(&["--task", "Go."])
        .await
        .exits(0)
        .warns("Line 2");
    assert!(!ran.stderr.contains("stray-value"));
    assert_eq!(key_sent(&model).unwrap(), "Bearer from=file");
    project.set("OPENAI_API_KEY", "real");
    project.fellow(&["--task", "Go."]).await.exits(0);
    assert_eq!(key_sent(&model).unwrap(), "Bearer real");
}

#[tokio::test]
async fn the_file_cannot_choose_where_a_real_key_goes() {
    let mut project = Project::new();
    let chosen = Server::start([Script::text("Done.")]).await;
    project.write(
        FILE,
        format!("OPENAI_BASE_URL={}\nOPENAI_API_KEY=from-file", chosen.url),
    );
    project.fellow(&["trust"]).await.exits(0);
    project.fellow(&["--task", "Go."]).await.exits(0);
    assert_eq!(key_sent(&chosen).unwrap(), "Bearer from-file");

    project.set("OPENAI_API_KEY", "real");
    project
        .fellow(&["--task", "Go."])
        .await
        .fails("cannot choose where");
    let own = project.model([Script::text("Done.")]).await;
    project.fellow(&["--task", "Go."]).await.exits(0);
    assert_eq!(
        (chosen.received().len(), key_sent(&own).unwrap()),
        (1, "Bearer real".into())
    );
}

#[tokio::test]
async fn each_providers_url_in_the_file_is_obeyed_under_the_same_rules() {
    for (provider, url_name, key_name, target) in [
        (
            "anthropic:m",
            "ANTHROPIC_BASE_URL",
            "ANTHROPIC_API_KEY",
            "/v1/messages",
        ),
        (
            "azure:m",
            "AZURE_OPENAI_ENDPOINT",
            "AZURE_OPENAI_API_KEY",
            "/openai/v1/responses",
        ),
    ] {
        let mut project = Project::new();
        let gateway = Server::start([Script::new(400, "The gateway was asked.")]).await;
        // Even a request for the provider's own URL would end here.
        project.set("HTTPS_PROXY", &gateway.url);
        let task = ["--task", "Go.", "--model", provider];
        project.write(
            FILE,
            format!("{url_name}={}\n{key_name}=for-gateway", gateway.url),
        );
        project
            .fellow(&task)
            .await
            .fails(&format!("may not set {url_name}"));

        project
            .fellow(&["add-secret", url_name, &gateway.url])
            .await
            .exits(0);
        project.fellow(&task).await.fails("The gateway was asked.");
        let request = gateway.last();
        assert_eq!(request.target, target);
        assert!(
            request
                .headers
                .values()
                .any(|value| value.ends_with("for-gateway"))
        );

        project.set(key_name, "real");
        project.fellow(&task).await.fails("cannot choose where");
        assert_eq!(gateway.received().len(), 1);
    }
}

#[tokio::test]
async fn a_config_chooses_where_a_real_key_goes_only_in_a_trusted_project() {
    let mut project = Project::new();
    let chosen = Server::start([Script::text("Done.")]).await;
    let config = |more: &str| {
        format!(
            "task: Go.\nai_client: {{config: {{base_url: {}, {more}}}}}\n",
            chosen.url
        )
    };
    project.with(&config(""), &[]).await.exits(0);
    assert_eq!(key_sent(&chosen), None);
    std::fs::write(
        project.home.path().join("other"),
        "OPENAI_API_KEY=of-another-project",
    )
    .unwrap();
    project
        .with(&(config("") + "secrets_path: ../other"), &[])
        .await
        .fails("is not trusted");

    project.set("OPENAI_API_KEY", "real");
    for more in [
        "",
        "api_key: '${OPENAI_API_KEY}'",
        "api_key: a, headers: {x: '${HOME}'}",
    ] {
        project
            .with(&config(more), &["--yes"])
            .await
            .fails("is not trusted");
    }
    assert_eq!(chosen.received().len(), 1);
    project.with(&config("api_key: own"), &[]).await.exits(0);
    assert_eq!(key_sent(&chosen).unwrap(), "Bearer own");
    project
        .with(
            &config(""),
            &[
                "--ai_client.config",
                &json!({"base_url": chosen.url}).to_string(),
            ],
        )
        .await
        .exits(0);
    project.fellow(&["trust"]).await.exits(0);
    project.with(&config(""), &[]).await.exits(0);
    assert_eq!(
        (chosen.received().len(), key_sent(&chosen).unwrap()),
        (4, "Bearer real".into())
    );
}

#[tokio::test]
async fn no_secret_reaches_a_runs_files_or_the_model() {
    let secrets = [
        "in-the-file\"1",
        "in-the-environment",
        "in-the-config",
        "in-a-header",
        "of-a-service",
    ];
    let mut project = Project::new();
    project.write(FILE, format!("DATABASE={}", secrets[0]));
    project.set("OPENAI_API_KEY", secrets[1]);
    project.set("GITHUB_TOKEN", secrets[4]);
    let all = secrets.join(" ");
    project.write("leak.txt", &all);
    let calls = [
        ("view_file", json!({"filepath": "leak.txt"})),
        ("list_files", json!({"pattern": all})),
    ];
    let model = project
        .model([Script::calls(calls), Script::text(&all)])
        .await;
    let config = "ai_client: {config: {api_key: in-the-config, headers: {x-token: Bearer in-a-header, x-pin: 'p1n'}}}\n\
                  settings: {password: pw1, database: 'postgres://me:pw2@db/x?sig=pw3', colour: red}";
    let ran = project
        .with(config, &["--task", &all, "--task_id", "one"])
        .await
        .exits(0);
    assert!(
        !ran.stdout.contains("in-the-")
            && !model.received()[0].body.to_string().contains("in-the-")
    );

    assert_eq!(
        model.last().body["messages"][4]["content"],
        ["[hidden]"; 5].join(" ")
    );
    for file in ["log.md", "memory.json", "metadata.json"] {
        let text = project.read(&format!(".fellow/runs/one/{file}"));
        let left: Vec<_> = [
            "in-the-",
            "in-a-header",
            "of-a-service",
            "p1n",
            "pw1",
            "pw2",
            "pw3",
        ]
        .into_iter()
        .filter(|part| text.contains(part))
        .collect();
        assert!(
            left.is_empty() && text.contains("[hidden]"),
            "{file} has {left:?}"
        );
    }
    assert_eq!(
        project.json(".fellow/runs/one/metadata.json")["settings"]["colour"],
        "red"
    );
}

#[tokio::test]
async fn a_variable_behind_a_key_is_hidden_and_its_name_is_not() {
    let mut project = Project::new();
    project.set("GATE", "open-sesame");
    project.write("a.txt", "${GATE} is open-sesame");
    let call = ["call", "view_file", r#"{"filepath": "a.txt"}"#];
    let ran = project
        .with("ai_client: {config: {api_key: '${GATE}'}}", &call)
        .await
        .exits(0);
    assert_eq!(ran.stdout, "${GATE} is [hidden]\n");
}

#[tokio::test]
async fn the_model_cannot_reach_the_secrets_the_config_or_the_custom_code() {
    let mut project = Project::new();
    project.write("keys", "A=1");
    let create = |file: &str| ("create_file", json!({"filepath": file}));
    let edit = (
        "edit_file",
        json!({"filepath": "fellow.yml", "new_text": ""}),
    );
    let calls = [
        ("view_file", json!({"filepath": "keys"})),
        edit,
        create("tools/new.rs"),
        create(".fellow/Cargo.toml"),
        create("free"),
    ];
    let model = project
        .model([Script::calls(calls), Script::text("Done.")])
        .await;
    project
        .with(
            "secrets_path: keys\ncustom_commands_paths: [tools]\ndefault_policies: []",
            &TASK,
        )
        .await
        .exits(0);
    let sent = model.last().body;
    let results = sent["messages"].as_array().unwrap()[4..].iter();
    let failed: Vec<_> = results
        .map(|result| result["content"].as_str().unwrap().starts_with("[ERROR]"))
        .collect();
    assert_eq!(
        failed,
        [true, true, true, true, false],
        "{}",
        sent["messages"]
    );
}

#[tokio::test]
async fn quotes_are_dropped_and_a_line_with_two_readings_is_named() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    for (line, key, is_doubtful) in [
        (r#"OPENAI_API_KEY="the-value""#, "the-value", false),
        (
            "export OPENAI_API_KEY='the-value'  # mine",
            "the-value",
            false,
        ),
        ("OPENAI_API_KEY=the-value#1", "the-value#1", false),
        ("OPENAI_API_KEY=the-value  # a-note", "the-value", true),
    ] {
        project.write(FILE, format!("# Keys\n{line}\n"));
        let ran = project.fellow(&["--task", "Go."]).await.exits(0);
        assert_eq!(key_sent(&model).unwrap(), format!("Bearer {key}"));
        assert_eq!(
            ran.stderr
                .contains("Line 2 of .fellow/.secrets can be read in two ways"),
            is_doubtful
        );
    }
    project.write("other", "A=a\u{a0}b");
    let pasted = project
        .fellow(&["commands", "--secrets_path", "other"])
        .await;
    pasted
        .exits(0)
        .warns("Line 1 of other has an invisible character");
    project.write("a", "the-value, the-value  # a-note");
    let shown = project
        .fellow(&["call", "view_file", r#"{"filepath": "a"}"#])
        .await
        .exits(0);
    assert_eq!(shown.stdout, "[hidden], [hidden]\n");

    for value in [r#""quoted""#, "a #b", "'a", r#"a" #b"#] {
        project
            .fellow(&["add-secret", "OPENAI_API_KEY", value])
            .await
            .exits(0);
        assert_eq!(project.fellow(&["--task", "Go."]).await.exits(0).stderr, "");
        assert_eq!(key_sent(&model).unwrap(), format!("Bearer {value}"));
    }
}

#[tokio::test]
async fn a_secret_that_a_model_streams_in_pieces_is_hidden() {
    let mut project = Project::new();
    project.set("PASS_KEY", "correct horse battery");
    let _model = project
        .model([Script::text("It is correct horse battery and correct ho")])
        .await;
    project
        .fellow(&["--task", "Go."])
        .await
        .exits(0)
        .prints("It is [hidden] and correct ho\n");
    assert!(
        !project
            .fellow(&["--task", "Go.", "--json"])
            .await
            .exits(0)
            .stdout
            .contains("horse")
    );
}

#[tokio::test]
async fn a_secret_survives_an_edit_and_a_summary_does_not_get_it() {
    let mut project = Project::new();
    project.write(FILE, "DB=hunter2secret");
    project.write("app.ini", "DB=hunter2secret\nPORT=80\n");
    let file = json!({"filepath": "app.ini"});
    let edit = json!({"filepath": "app.ini", "new_text": "DB=[hidden]\nPORT=81\n"});
    let replies = [
        Script::call("view_file", &file),
        Script::call("edit_file", edit),
        Script::call("summarize_file", &file),
        Script::text("Settings."),
        Script::text("Done."),
    ];
    let model = project.model(replies).await;
    project.fellow(&TASK).await.exits(0);
    assert_eq!(project.read("app.ini"), "DB=hunter2secret\nPORT=81\n");
    assert!(
        model.received()[3]
            .last_text()
            .ends_with("DB=[hidden]\nPORT=81\n")
    );
    assert!(
        model
            .received()
            .iter()
            .all(|sent| !sent.body.to_string().contains("hunter2"))
    );
}
