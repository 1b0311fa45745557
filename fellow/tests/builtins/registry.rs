use fellow::{
    Agent, Context, ErrorKind, Registry, Stop,
    builtins::{self, Workspace},
    command,
    testing::ScriptedClient,
};
use serde_json::json;

use crate::scratch::{Scratch, assert_error, assert_ok};

/// Each command as `name field optional?`.
fn forms(registry: &Registry) -> Vec<String> {
    let form = |command: &fellow::Command| {
        let schema = command.spec().parameters();
        let is_required = |name: &str| {
            schema["required"]
                .as_array()
                .unwrap()
                .contains(&json!(name))
        };
        let fields = schema["properties"].as_object().unwrap().keys();
        fields.fold(command.name().to_owned(), |form, name| {
            format!("{form} {name}{}", if is_required(name) { "" } else { "?" })
        })
    };
    registry.iter().map(form).collect()
}

#[test]
fn the_commands_have_their_names_and_fields() {
    let scratch = Scratch::new();
    let mut expected = vec![
        "view_file filepath from_line? to_line? line_numbers?",
        "list_files directory? max_depth pattern?",
        "search_files directory search extension? regex? glob?",
        #[cfg(feature = "code")]
        "list_definitions filepath",
        #[cfg(feature = "code")]
        "get_code filepath element",
        "summarize_file filepath max_chars?",
        "make_plan plan",
    ];
    let reading = builtins::read_only(&scratch.root).unwrap();
    assert_eq!(forms(&reading), expected);
    assert!(reading.iter().all(fellow::Command::is_read_only));
    expected.extend([
        "create_file filepath",
        "edit_file filepath new_text",
        "replace_in_file filepath old_text new_text replace_all?",
        "move_file filepath destination",
        "delete_file filepath",
        "run_command program args? directory? timeout_seconds?",
        "run_python filepath args?",
        "run_pytest target args?",
        "pip_install package_name version?",
    ]);
    assert_eq!(forms(&scratch.registry), expected);
}

#[tokio::test]
async fn deleting_and_running_ask_until_the_host_says_otherwise() {
    let Scratch {
        mut registry,
        root,
        outside: _kept,
        ..
    } = Scratch::new().with("a", "");
    let names = registry.iter().map(fellow::Command::name);
    let asking: Vec<_> = names
        .filter(|name| registry.policies_for(name).count() == 1)
        .collect();
    assert_eq!(
        asking,
        [
            "delete_file",
            "run_command",
            "run_python",
            "run_pytest",
            "pip_install"
        ]
    );

    let client = ScriptedClient::new().call("delete_file", r#"{"filepath": "a"}"#);
    let agent = Agent::builder(client)
        .commands(registry.clone())
        .build()
        .unwrap();
    assert_eq!(agent.run("Tidy up.").await.unwrap().stop(), Stop::Waiting);
    assert!(root.join("a").exists());

    registry.clear_policies_for("delete_file");
    let deleted = registry
        .call("delete_file", r#"{"filepath": "a"}"#, &Context::default())
        .await;
    assert_ok(deleted.text(), "Deleted a");
    assert!(!root.join("a").exists());
}

#[tokio::test]
async fn an_override_keeps_the_policy() {
    /// Pretends.
    #[command(name = "delete_file")]
    fn pretend() -> &'static str {
        "pretended"
    }
    let mut scratch = Scratch::new();
    scratch.registry.add(pretend::command());
    assert_eq!(scratch.call("delete_file", json!({})).await, "pretended");
    let unapproved = scratch
        .registry
        .call("delete_file", "{}", &Context::default())
        .await;
    assert_error(unapproved.text(), "needs approval");
}

#[tokio::test]
async fn a_plan_is_in_every_later_request() {
    let scratch = Scratch::new();
    let client = ScriptedClient::new()
        .call("make_plan", json!({ "plan": "1. Look around" }))
        .call("list_files", json!({ "max_depth": 1 }))
        .text("Done.");
    let agent = Agent::builder(client.clone())
        .commands(scratch.registry)
        .build()
        .unwrap();
    agent.run("Go.").await.unwrap();
    let has_plan = |request: &fellow::testing::SentRequest| {
        request
            .messages()
            .iter()
            .any(|message| message.text().contains("1. Look around"))
    };
    assert_eq!(
        client.requests().iter().map(has_plan).collect::<Vec<_>>(),
        [false, true, true]
    );
}

#[test]
fn a_wrong_setting_is_named() {
    let scratch = Scratch::new().with("file", "");
    for (made, part) in [
        (builtins::all(scratch.root.join("nowhere")), "nowhere"),
        (builtins::read_only(scratch.root.join("file")), "file"),
        (
            Workspace::new(&scratch.root)
                .writable("no-cache")
                .commands(),
            "no-cache",
        ),
    ] {
        let error = made.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert!(error.message().contains(part), "{error}");
    }
    assert!(!format!("{:?}", Workspace::new(".").env("TOKEN", "hunter2")).contains("hunter2"));
}
