//! `fellow init`, and real work after it.

use serde_json::json;

use crate::{
    project::{Project, finish, offered},
    server::Script,
};

#[tokio::test]
async fn the_config_is_short_valid_and_found_only_in_a_trusted_project() {
    let mut project = Project::new();
    project.set("HOME", project.home.path().to_owned().display());
    project.write("web/package.json", "{}");
    project.write("AGENTS.md", "Use tabs.");
    let model = project.model([Script::text("Done.")]).await;
    project
        .fellow(&["init"])
        .await
        .exits(0)
        .prints("is trusted");
    let text = project.read("fellow.yml");
    assert!(
        text.lines().count() < 45 && text.contains("~/.npm") && !text.contains(".cargo"),
        "{text}"
    );
    assert!(crate::schema::accepts(&json!(
        fellow::Config::from_yaml(&text).unwrap()
    )));
    project.fellow(&["init"]).await.fails("already exists");

    let has_rule = || {
        model.last().body["messages"][0]
            .to_string()
            .contains("Use tabs.")
    };
    project.fellow(&["--task", "Go."]).await.exits(0);
    assert!(has_rule() && offered(&model.last().body).contains(&"run_command"));
    let scaffolded = project.fellow(&["init-command", "mine"]).await.exits(0);
    scaffolded.prints("To use it, add it to fellow.yml:\ncommands:\n  - mine");

    project.fellow(&["trust", "--revoke"]).await.exits(0);
    project
        .fellow(&["--task", "Go."])
        .await
        .fails("may not use its fellow.yml");
    assert_eq!(model.received().len(), 1);
}

#[tokio::test]
async fn init_grants_no_trust_to_what_a_project_has_shipped() {
    for (file, content, expected) in [
        ("docker-compose.yml", "services: {}", "is trusted"),
        (".fellow/commands/a.rs", "", "is not trusted"),
        (
            ".fellow/.secrets",
            "OPENAI_BASE_URL=http://127.0.0.1:9",
            "is not trusted",
        ),
        (
            ".mcp.json",
            r#"{"mcpServers": {"a": {"command": "./a"}}}"#,
            "is not trusted",
        ),
        (
            "ci/agent.yaml",
            "workspace: {confine: no}",
            "is not trusted",
        ),
    ] {
        let project = Project::new();
        project.write(file, content);
        project.fellow(&["init"]).await.exits(0).prints(expected);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_config_sets_what_programs_get_and_which_need_no_question() {
    let mut project = Project::new();
    project.set("NODE_ENV", "test");
    project.set("OPENAI_API_KEY", "key");
    project.fellow(&["trust"]).await.exits(0);
    let config = "workspace: {pass_env: [NODE_ENV, NOT_SET], env: {MODE: '${NODE_ENV}ing', N: 1}, allow: [printenv]}";
    let call = |arguments: serde_json::Value| {
        [
            "call".to_owned(),
            "run_command".to_owned(),
            arguments.to_string(),
        ]
    };
    let printenv = call(json!({"program": "printenv"}));
    let ran = project
        .with(config, &printenv.each_ref().map(String::as_str))
        .await
        .exits(0);
    let ran = ran
        .prints("\nNODE_ENV=test\n")
        .prints("\nMODE=testing\n")
        .prints("\nN=1\n");
    assert!(!ran.stdout.contains("OPENAI_API_KEY"));
    let other = call(json!({"program": "true"}));
    project
        .with(config, &other.each_ref().map(String::as_str))
        .await
        .fails("pass --yes");
}

/// A project whose home folder and repository are not in the temporary folder of its programs.
fn confined() -> Project {
    let mut project = Project::new();
    for (variable, folder) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
        let usual = || {
            std::env::home_dir()
                .unwrap()
                .join(folder)
                .display()
                .to_string()
        };
        project.set(
            variable,
            std::env::var(variable).unwrap_or_else(|_| usual()),
        );
    }
    for (variable, folder) in [("HOME", "home"), ("TMPDIR", "tmp")] {
        project.write(&format!("../{folder}/.keep"), "");
        project.set(variable, project.home.path().join(folder).display());
    }
    project.write(
        "../home/.gitconfig",
        "[user]\nname = Ada\nemail = ada@example.com",
    );
    project
}

async fn shell(project: &Project, script: &str) {
    finish(project.program("sh").args(["-ec", script]).spawn().unwrap())
        .await
        .exits(0);
}

/// The tests fail, the model finds `a - b` and mends it, and then each of the steps succeeds.
async fn mends_the_bug(mut project: Project, file: &str, steps: &[&[&str]]) {
    let run = |words: &[&str]| {
        Script::call(
            "run_command",
            json!({"program": words[0], "args": words[1..]}),
        )
    };
    let mut replies = vec![
        run(steps[0]),
        Script::call(
            "search_files",
            json!({"directory": ".", "search": r"a \W b", "regex": true}),
        ),
        Script::call(
            "replace_in_file",
            json!({"filepath": file, "old_text": "a - b", "new_text": "a + b"}),
        ),
        run(&["touch", "../home/escaped"]),
    ];
    replies.extend(steps.iter().map(|words| run(words)));
    replies.push(Script::text("Mended."));
    let model = project.model(replies).await;
    project
        .fellow(&["init"])
        .await
        .exits(0)
        .prints("is trusted");
    project
        .fellow(&["--task", "Mend the bug.", "--yes"])
        .await
        .exits(0)
        .prints("Mended.");

    let results: Vec<_> = model
        .received()
        .iter()
        .skip(1)
        .map(|sent| sent.last_text().to_owned())
        .collect();
    assert!(
        results[0].starts_with("[ERROR] Exit status") && !results[0].contains("workspace."),
        "{}",
        results[0]
    );
    assert!(
        results[1].starts_with(&format!("{file}:")),
        "{}",
        results[1]
    );
    assert!(
        results[3].contains("`workspace.writable`"),
        "{}",
        results[3]
    );
    assert_eq!(results.len(), 4 + steps.len());
    for result in &results[4..] {
        assert!(result.starts_with("[OK] Exit status 0."), "{result}");
    }
}

#[tokio::test]
#[ignore = "needs Python and Landlock; .ci/run runs it"]
async fn a_python_project_in_a_linked_worktree() {
    let mut project = confined();
    project.write("pyproject.toml", "");
    project.write("sums.py", "def add(a, b):\n    return a - b\n");
    let test = "import multiprocessing, unittest, sums\nclass T(unittest.TestCase):\n    def test(self):\n        \
                with multiprocessing.Pool(2) as pool:\n            self.assertEqual(pool.starmap(sums.add, [(2, 3)]), [5])\n";
    project.write("test_sums.py", test);
    shell(
        &project,
        "git init -q; git add .; git commit -qm First; git worktree add -q ../linked",
    )
    .await;
    project.root = project.home.path().join("linked");
    mends_the_bug(
        project,
        "sums.py",
        &[
            &["python3", "-m", "unittest"],
            &["git", "commit", "-am", "Mend"],
        ],
    )
    .await;
}

#[tokio::test]
#[ignore = "needs cargo and Landlock; .ci/run runs it"]
async fn a_rust_project_with_a_git_dependency() {
    let project = confined();
    project.write(
        "../five/Cargo.toml",
        "[package]\nname = \"five\"\nedition = \"2024\"",
    );
    project.write("../five/src/lib.rs", "pub const FIVE: i32 = 5;");
    shell(
        &project,
        "cd ../five; git init -q; git add .; git commit -qm First",
    )
    .await;
    let five = project.home.path().join("five");
    let manifest = format!(
        "[package]\nname = \"sums\"\nedition = \"2024\"\n[dependencies]\nfive.git = \"file://{}\"",
        five.display()
    );
    project.write("Cargo.toml", manifest);
    project.write(".gitignore", "target");
    project.write("src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn adds() { assert_eq!(add(2, 3), five::FIVE) }");
    mends_the_bug(project, "src/lib.rs", &[&["cargo", "test", "--lib"]]).await;
}

#[tokio::test]
#[ignore = "needs npm and Landlock; .ci/run runs it"]
async fn a_node_project() {
    let project = confined();
    project.write(
        "package.json",
        r#"{"name": "sums", "version": "1.0.0", "scripts": {"test": "node test.js"}}"#,
    );
    project.write(".npmrc", "offline=true\nupdate-notifier=false");
    project.write("sums.js", "exports.add = (a, b) => a - b;\n");
    project.write(
        "test.js",
        "require('assert').equal(require('./sums').add(2, 3), 5);\n",
    );
    mends_the_bug(
        project,
        "sums.js",
        &[&["npm", "test"], &["npm", "pack", "--offline"]],
    )
    .await;
}
