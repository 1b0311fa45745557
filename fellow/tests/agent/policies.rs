//! Policies.

use fellow::{
    Agent, Command, CommandError, Context, Json, Registry, commands,
    policy::{Decision, DenyIfFieldInBlacklist, Invocation, Policy, RequireUserConfirmation},
};
use serde_json::json;

use crate::fixtures::*;

fn noting(name: &'static str, decision: Decision, seen: &Effects) -> impl Policy {
    let seen = seen.clone();
    move |call: &Invocation, _: &Context| {
        seen.add(format!("{name} {}", call.arguments()));
        decision.clone()
    }
}

#[tokio::test]
async fn own_policies_run_first_on_the_final_arguments_and_a_denial_wins_over_an_ask() {
    let client = script().call("pay", r#"{"n": "1"}"#).text("Sorry.");
    let seen = Effects::default();
    let agent = clerk(client, &seen)
        .policy(noting("general", Decision::deny("not today"), &seen))
        .policy_for("pay", noting("own", Decision::ask("Sure?"), &seen))
        .policy_for("look", noting("other", Decision::Allow, &seen));
    let outcome = agent.build().unwrap().run("Pay.").await.unwrap();
    assert_eq!(
        seen.list(),
        [
            r#"own {"n":1,"seconds":0}"#,
            r#"general {"n":1,"seconds":0}"#
        ]
    );
    assert_eq!(
        results(outcome.conversation()),
        ["[ERROR] denied: not today"]
    );
}

enum Broken {
    Fails,
    Panics,
    Hangs,
}

#[fellow::async_trait]
impl Policy for Broken {
    async fn check(&self, _: &Invocation, _: &Context) -> Result<Decision, CommandError> {
        match self {
            Self::Fails => Err("the rules are missing".into()),
            Self::Panics => panic!(),
            Self::Hangs => std::future::pending().await,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_broken_policy_denies() {
    for policy in [Broken::Fails, Broken::Panics, Broken::Hangs] {
        let said = call(echo().policy(policy), "echo", "{}").await;
        assert!(said.starts_with("[ERROR] denied: a policy"), "{said}");
    }
}

#[test]
fn a_policy_for_an_unknown_name_is_an_error_when_the_agent_is_built() {
    let agent =
        clerk(script(), &Effects::default()).policy_for("pai", RequireUserConfirmation::default());
    assert_has(
        agent.build().unwrap_err().message(),
        &["policy", "`pai`", ": pay"],
    );
}

fn echo() -> Registry {
    Command::from_schema("echo", "Echoes.", json!({}), |args, _| async { Json(args) }).into()
}

#[tokio::test]
async fn an_override_keeps_the_policies_and_an_ask_outside_a_run_is_a_denial() {
    let mut registry = commands![pay];
    registry.policy_for("pay", RequireUserConfirmation::default());
    registry.add(Command::new("pay", "Pays.", |_: Numbered, _| async {
        "paid"
    }));
    assert_has(
        &call(&registry, "pay", n(1)).await,
        &["[ERROR] denied", "needs approval"],
    );

    let approving = Context::builder().approver(|_| async { true }).build();
    assert_eq!(registry.call("pay", n(1), &approving).await.text(), "paid");
}

#[tokio::test]
async fn the_blacklist_judges_paths_and_each_element_of_a_list() {
    let mut registry = echo();
    registry.policy(DenyIfFieldInBlacklist::new(["path"], [".git/*", "*.env"]).unwrap());
    let denied = [
        json!(".git/a/b"),
        json!("./a/../.git/x"),
        json!(".git//x"),
        json!(["a", "b/c.env"]),
    ];
    for path in denied {
        assert_has(
            &call(&registry, "echo", json!({ "path": path })).await,
            &["[ERROR] denied: `path`"],
        );
    }
    for allowed in [
        json!({"path": ".github/x"}),
        json!({"path": []}),
        json!({"other": ".git/x"}),
    ] {
        assert_eq!(call(&registry, "echo", &allowed).await, allowed.to_string());
    }
    assert_has(
        DenyIfFieldInBlacklist::new(["path"], ["["])
            .unwrap_err()
            .message(),
        &["\"[\""],
    );
}

#[tokio::test]
async fn the_blacklist_looks_at_all_that_a_field_holds() {
    let mut registry = echo();
    registry.policy(DenyIfFieldInBlacklist::new(["files"], ["*.env"]).unwrap());
    for files in [
        json!({"from": "a.env"}),
        json!([{"to": ["b", {"path": "a.env"}]}]),
        json!({"a.env": "its new text"}),
    ] {
        assert_has(
            &call(&registry, "echo", json!({ "files": files })).await,
            &["[ERROR] denied: `files`", "a.env"],
        );
    }
}

#[tokio::test]
async fn a_glob_in_a_blacklist_may_be_written_as_for_git() {
    for (glob, denied, allowed) in [
        ("secrets/", "a/secrets/b/c", "secrets.md"),
        ("data/private", "data/private/a", "data/private2/a"),
        (".env", "app/.env", "app/a.env"),
        ("./data/*", "data/a", "app/data/a"),
        ("/data/*.csv", "data/a.csv", "app/data/a.csv"),
        ("/etc", "/etc/hosts", "/usr/etc/hosts"),
    ] {
        let policy = DenyIfFieldInBlacklist::new(["path"], [glob]).unwrap();
        assert!(policy.forbids_path("path", denied), "{glob}");
        assert!(!policy.forbids_path("path", allowed), "{glob}");
        let mut registry = echo();
        registry.policy(policy);
        let said = call(&registry, "echo", json!({ "path": denied })).await;
        assert_has(&said, &["[ERROR] denied", glob]);
        let allowed = json!({ "path": allowed });
        assert_eq!(call(&registry, "echo", &allowed).await, allowed.to_string());
    }
}

#[test]
fn a_blacklist_without_fields_is_an_error() {
    let error = DenyIfFieldInBlacklist::new([""; 0], ["*.env"]).unwrap_err();
    assert_has(error.message(), &["at least one field"]);
}

#[test]
fn a_blacklist_on_a_field_that_no_command_has_is_an_error_when_the_agent_is_built() {
    let taking = |name: &str, field: &str| {
        let schema = json!({"type": "object", "properties": {field: {"type": "string"}}});
        Command::from_schema(name, "Acts.", schema, |_, _| async {})
    };
    let on = |fields: &[&str]| DenyIfFieldInBlacklist::new(fields.to_vec(), ["*.env"]).unwrap();
    let agent = || {
        let clerk = Agent::builder(script()).commands(taking("list", "folder"));
        Agent::builder(script())
            .commands(taking("read", "filepath"))
            .commands(clerk.build().unwrap().into_command("clerk", "Lists."))
    };
    let error = agent().policy(on(&["folder", "path"])).build().unwrap_err();
    assert_has(error.message(), &["`path`", "are: filepath"]);
    let error = agent().policy_for("read", on(&["folder"])).build();
    assert_has(error.unwrap_err().message(), &["`folder`", "`read`"]);
    let both = on(&["filepath", "folder"]);
    let sound = agent().policy(both.clone()).policy_for("read", both);
    sound.build().unwrap();
    agent()
        .commands(echo())
        .policy(on(&["path"]))
        .build()
        .unwrap();
}

#[test]
fn a_generic_policy_can_be_passed_on() {
    fn guarded(policy: impl Policy) -> Registry {
        let mut registry = echo();
        registry.policy(policy);
        registry
    }
    let registry = guarded(RequireUserConfirmation::default());
    assert_eq!(registry.policies_for("echo").count(), 1);
}
