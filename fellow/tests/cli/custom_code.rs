//! Custom code, built by the real cargo, with a copy of the binary that is outside the checkout.

use std::{env, fs, path::Path};

use serde_json::{Value, json};

use crate::{
    project::{BINARY, Project, finish, offered},
    server::Script,
};

const BUILDING: &str = "Building this project's custom code";
const COUNT_WORD: &str = r#"//! Counts words.

#[fellow::input]
struct CountWordInput {
    /// Path to the file
    filepath: String,
    /// The word to count
    word: String,
}

/// Counts how often a given word appears in a file.
#[fellow::command(read_only)]
fn count_word(args: CountWordInput, ctx: &fellow::Context) -> std::io::Result<String> {
    ctx.log(format!("for the task: {}", ctx.task()));
    let count = std::fs::read_to_string(&args.filepath)?.matches(&args.word).count();
    Ok(format!("The word '{}' appears {count} times.", args.word))
}
"#;

/// Its path is the same in every run of the tests, so that the cache does not grow.
fn project(name: &str) -> Project {
    let cache = env::var("FELLOW_CACHE_DIR").expect("FELLOW_CACHE_DIR must name a lasting folder");
    let mut project = Project::new();
    project.root = Path::new(&cache).join("test projects").join(name);
    if project.root.exists() {
        fs::remove_dir_all(&project.root).unwrap();
    }
    fs::create_dir_all(&project.root).unwrap();
    project.binary = project
        .home
        .path()
        .join(Path::new(BINARY).file_name().unwrap());
    // Another process copies it: a file that this one had open for writing could not be started.
    assert!(
        std::process::Command::new("cp")
            .arg(BINARY)
            .arg(&project.binary)
            .status()
            .unwrap()
            .success()
    );
    let own = project
        .variables
        .iter()
        .filter(|(name, _)| name == "FELLOW_DATA_DIR" || name == "FELLOW_CONFIG_DIR")
        .cloned();
    let is_inherited =
        |(name, _): &(String, String)| !name.starts_with("OPENAI_") && name != "CARGO_MANIFEST_DIR";
    project.variables = env::vars().filter(is_inherited).chain(own).collect();
    project
}

#[tokio::test]
#[ignore = "needs cargo and a lasting FELLOW_CACHE_DIR; .ci/full runs it"]
async fn scaffold_edit_list_run_and_override() {
    let mut project = project("count_word");
    project.write("moby.txt", "whale, whale and whale");
    project.write(
        ".cargo/config.toml",
        "[build]\nrustc = \"the-projects-own-compiler\"",
    );
    project.write(
        "rust-toolchain.toml",
        "[toolchain]\nchannel = \"the-projects-own\"",
    );
    project
        .fellow(&["init-command", "count_word"])
        .await
        .exits(0);
    project.write(".fellow/commands/count_word.rs", COUNT_WORD);

    let arguments = json!({"filepath": "moby.txt", "word": "whale"});
    let model = project
        .model([
            Script::call("count_word", &arguments),
            Script::text("Done."),
        ])
        .await;
    let unlisted = project
        .with("commands: [view_file]", &["--task", "Count."])
        .await
        .exits(0);
    assert!(
        model
            .last()
            .last_text()
            .starts_with("[ERROR] unknown command")
            && unlisted.stderr.is_empty()
    );

    let config = "commands: [count_word, edit_file]";
    project
        .with(config, &["--task", "Count."])
        .await
        .exits(0)
        .prints("for the task: Count.");
    assert_eq!(
        offered(&model.last().body),
        ["count_word", "edit_file", "make_plan"]
    );
    assert_eq!(
        model.last().last_text(),
        "The word 'whale' appears 3 times."
    );
    assert!(
        !project.has("target")
            && !project.has(".fellow/target")
            && !project.has(".fellow/Cargo.lock")
    );

    project.set("CARGO", "no-such-cargo");
    project
        .with(config, &["call", "count_word", &arguments.to_string()])
        .await
        .exits(0)
        .prints("3 times");
    let request = (
        "tools/call",
        json!({"name": "count_word", "arguments": arguments}),
    );
    let answers = crate::mcp::served(&project, &["--config", "fellow.yml"], &[request]).await;
    assert_eq!(
        answers[0]["content"][0]["text"],
        "The word 'whale' appears 3 times."
    );
    project.variables.pop();

    project
        .fellow(&["init-command", "edit_file"])
        .await
        .exits(0);
    let scaffold = project.read(".fellow/commands/edit_file.rs");
    project.write(
        ".fellow/commands/edit_file.rs",
        scaffold.replace(
            "    ctx.call(",
            "    ctx.log(\"it is mine\");\n    ctx.call(",
        ),
    );
    project.write("src/empty.txt", "");
    let edit = |file| ("edit_file", json!({"filepath": file, "new_text": "new"}));
    let edits = ["src/empty.txt", "../outside.txt"].map(edit);
    let _model = project
        .model([Script::calls(edits), Script::text("Done.")])
        .await;
    let task = ["--task", "Edit.", "--log.filepath", "log.md"];
    let ran = project.within("src", &task).await.exits(0);
    let ran = ran.warns(BUILDING).warns("Compiling");
    ran.prints("it is mine").prints("outside the workspace");
    assert_eq!(project.read("src/empty.txt"), "new");
    assert!(project.has("src/log.md"));
    project
        .with(config, &["commands"])
        .await
        .exits(0)
        .prints(".fellow/commands/edit_file.rs");

    for (broken, line) in [
        (COUNT_WORD.replace(".count()", ".cuont()"), 15),
        (COUNT_WORD.replace("String> {", "String> {{"), 17),
    ] {
        project.write(".fellow/commands/count_word.rs", broken);
        let ran = project.with("commands: [count_word]", &["commands"]).await;
        ran.fails(&format!(".fellow/commands/count_word.rs:{line}:"));
    }
}

#[tokio::test]
#[ignore = "needs cargo and a lasting FELLOW_CACHE_DIR; .ci/full runs it"]
async fn every_scaffold_compiles_as_it_is_and_works() {
    let project = project("scaffolds");
    let commands = [
        "my_command",
        "type",
        "self",
        "my-tool",
        "2fa",
        "String",
        "str",
        "fellow",
        "command",
        "mod",
        "_",
    ];
    for name in commands {
        project.fellow(&["init-command", name]).await.exits(0);
    }
    for (kind, name) in [
        ("init-policy", "my_policy"),
        ("init-policy", "policy"),
        ("init-client", "my_client"),
        ("init-client", "error"),
    ] {
        project.fellow(&[kind, name]).await.exits(0);
    }
    let config = json!({
        "commands": commands,
        "default_policies": [{"name": "my_policy", "config": {"forbidden": ["rude"]}}],
        "ai_client": {"client": "my_client", "config": {"model": "mine"}},
        "planning": {"prompt": "Plan."},
    });
    let config = config.to_string();
    let ran = project
        .with(&config, &["--task", "Go."])
        .await
        .exits(0)
        .prints("mine heard: Plan.");
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    for name in commands {
        project
            .with(&config, &["call", name, r#"{"text": "hi"}"#])
            .await
            .exits(0)
            .prints("[OK] hi");
    }
    project
        .with(&config, &["call", "type", r#"{"text": "rude"}"#])
        .await
        .exits(1)
        .prints("`rude` is not allowed");
    project
        .with(&config.replace("forbidden", "forbiden"), &["commands"])
        .await
        .fails("did you mean `forbidden`?");

    // An editor starts from what cargo says of the manifest.
    let mut cargo = project.program("cargo");
    cargo.args([
        "metadata",
        "--no-deps",
        "--format-version=1",
        "--manifest-path",
        ".fellow/Cargo.toml",
    ]);
    let metadata: Value = finish(cargo.spawn().unwrap())
        .await
        .exits(0)
        .json_lines()
        .remove(0);
    let root = fs::read_to_string(
        metadata["packages"][0]["targets"][0]["src_path"]
            .as_str()
            .unwrap(),
    );
    assert!(
        root.unwrap()
            .contains("#[path = \"clients\"]\nmod clients {\n    #[path = \"error.rs\"]")
    );
}

#[tokio::test]
#[ignore = "needs cargo and a lasting FELLOW_CACHE_DIR; .ci/full runs it"]
async fn a_command_has_its_own_crates_and_the_secrets() {
    let project = project("crates");
    project.fellow(&["init-command", "mine"]).await.exits(0);
    let dependencies =
        "heck = \"0.5\"\n[target.'cfg(all())'.dependencies]\nwords = { path = \"../words\" }\n";
    project.write(
        ".fellow/Cargo.toml",
        project.read(".fellow/Cargo.toml") + dependencies,
    );
    project.write(
        "words/Cargo.toml",
        "[package]\nname = \"words\"\nedition = \"2024\"",
    );
    project.write(
        "words/src/lib.rs",
        "pub const TEXT: &str = \"first words\";",
    );
    project.write(
        ".fellow/commands/mine.rs",
        r#"/// Shouts.
        #[fellow::command]
        fn mine() -> String {
            let variables = ["PIN", "NOWHERE_PROXY"].map(|name| std::env::var(name).ok());
            format!("{} {variables:?}", heck::AsShoutySnakeCase(words::TEXT))
        }"#,
    );
    project.fellow(&["add-secret", "PIN", "123"]).await.exits(0);
    project
        .fellow(&["add-secret", "NOWHERE_PROXY", "456"])
        .await
        .exits(0);
    let call = || project.with("commands: [mine]", &["call", "mine"]);
    call()
        .await
        .exits(0)
        .prints("FIRST_WORDS [Some(\"123\"), None]");
    assert!(!call().await.exits(0).stderr.contains(BUILDING));
    project.write(
        "words/src/lib.rs",
        "pub const TEXT: &str = \"later words\";",
    );
    call().await.exits(0).prints("LATER_WORDS");
}

#[tokio::test]
#[ignore = "needs cargo and a lasting FELLOW_CACHE_DIR; .ci/full runs it"]
async fn every_form_of_command_works_and_gets_the_whole_config() {
    let mut project = project("forms");
    project.fellow(&["init"]).await.exits(0);
    project.write(
        ".fellow/commands/shop.rs",
        r#"use fellow::{Context, Error, State, command};

        pub struct Shop(String);

        #[command]
        impl Shop {
            pub fn new() -> std::io::Result<Self> {
                std::fs::read_to_string("stock").map(Self)
            }

            /// Tells the stock.
            #[command(name = "stock", read_only)]
            async fn tell(&self, ctx: &Context) -> Result<String, Error> {
                let model: String = ctx.config().get("ai_client.config.model")?;
                let limit: u32 = ctx.config().get("steps_limit")?;
                Ok(format!("{} {model} {limit} {}", self.0, ctx.task()))
            }
        }

        pub struct Plain;

        #[command]
        impl Plain {
            /// Adds.
            #[command]
            fn add(#[arg] a: i64, rate: State<Rate>) -> i64 {
                a + rate.0
            }
        }

        pub struct Rate(i64);

        pub fn state() -> Rate {
            Rate(2)
        }"#,
    );
    let calls = [("stock", json!({})), ("add", json!({"a": 40}))];
    let model = project
        .model([Script::calls(calls), Script::text("Done.")])
        .await;
    project.write("fellow.yml", "commands: [stock, add]");
    let task = ["--task", "Count.", "--steps_limit", "5"];
    project
        .fellow(&task)
        .await
        .fails("the custom code cannot start");
    project.write("stock", "plenty");
    let ran = project.fellow(&task).await.exits(0);
    ran.prints(&format!("plenty {} 5 Count.\n", fellow::DEFAULT_MODEL));
    assert_eq!(model.last().last_text(), "42");
}

#[tokio::test]
async fn the_editors_manifest_names_the_source_that_cargo_installed_from() {
    let version = env!("CARGO_PKG_VERSION");
    for (source, expected) in [
        (
            "git+https://example.com/fellow?branch=next#0123abc",
            r#"git = "https://example.com/fellow", rev = "0123abc""#,
        ),
        (
            "sparse+https://example.com/index/",
            r#"registry-index = "sparse+https://example.com/index/""#,
        ),
        (
            "registry+https://example.com/index",
            r#"registry-index = "https://example.com/index""#,
        ),
        ("path+file:///somewhere", env!("CARGO_MANIFEST_DIR")),
    ] {
        let mut project = Project::new();
        let installed = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::create_dir(installed.path().join("bin")).unwrap();
        project.binary = installed
            .path()
            .join("bin")
            .join(Path::new(BINARY).file_name().unwrap());
        fs::hard_link(BINARY, &project.binary).unwrap();
        let record = format!("[v1]\n\"fellow {version} ({source})\" = [\"fellow\"]");
        fs::write(installed.path().join(".crates.toml"), record).unwrap();
        project.fellow(&["init-command", "mine"]).await.exits(0);
        assert!(
            project.read(".fellow/Cargo.toml").contains(expected),
            "{}",
            project.read(".fellow/Cargo.toml")
        );
    }
}

const NAP: &str = r#"
/// Sleeps.
#[fellow::command(resumable)]
async fn nap(#[arg] seconds: u64, ctx: &fellow::Context) -> Result<&'static str, fellow::Error> {
    ctx.sleep(std::time::Duration::from_secs(seconds)).await?;
    Ok("Awake.")
}
"#;

#[tokio::test]
#[ignore = "needs cargo and a lasting FELLOW_CACHE_DIR; .ci/full runs it"]
async fn a_short_sleep_is_waited_out_and_a_long_one_is_reported() {
    let mut project = project("waits");
    project.write(".fellow/commands/nap.rs", NAP);
    project.write("fellow.yml", "commands: [nap]");
    project.fellow(&["trust"]).await.exits(0);
    let nap = |seconds: u64| Script::call("nap", json!({"seconds": seconds}));
    let model = project
        .model([nap(1), nap(7200), Script::text("Done.")])
        .await;

    let go_on = ["--task_id", "one", "--yes"];
    for args in [&[&["--task", "Rest."][..], &go_on].concat()[..], &go_on] {
        let ran = project
            .fellow(args)
            .await
            .exits(3)
            .prints("`nap` sleeps until 2");
        assert!(!ran.stdout.contains("--approve"), "{}", ran.stdout);
        assert_eq!(
            (model.received().len(), model.last().last_text()),
            (2, "Awake.")
        );
    }
    let ran = project.fellow(&go_on).await;
    let id = ran
        .stdout
        .split("--deny ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    project
        .fellow(&["--task_id", "one", "--deny", id])
        .await
        .exits(0)
        .prints("Done.");
}
