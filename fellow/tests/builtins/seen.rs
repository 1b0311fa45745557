//! An edit replaces only what the model has seen, as it still is.

use fellow::{
    Agent, Conversation, FileStore, Registry, Role, Stop, policy::RequireUserConfirmation,
    testing::ScriptedClient,
};
use serde_json::{Value, json};

use crate::scratch::{Scratch, assert_error, assert_ok};

fn view() -> (&'static str, Value) {
    ("view_file", json!({"filepath": "a"}))
}

fn view_lines(from: u64, to: u64) -> (&'static str, Value) {
    (
        "view_file",
        json!({"filepath": "a", "from_line": from, "to_line": to}),
    )
}

fn edit(text: &str) -> (&'static str, Value) {
    ("edit_file", json!({"filepath": "a", "new_text": text}))
}

fn replace(old: &str, new: &str) -> (&'static str, Value) {
    (
        "replace_in_file",
        json!({"filepath": "a", "old_text": old, "new_text": new}),
    )
}

async fn stored(scratch: &Scratch) -> Conversation {
    let store = FileStore::new(scratch.outside.path().join("journals"));
    Conversation::open(store, "one").await.unwrap()
}

fn agent(client: ScriptedClient, commands: Registry) -> Agent {
    Agent::builder(client).commands(commands).build().unwrap()
}

fn last_result(chat: &Conversation) -> String {
    let history = chat.history();
    history
        .iter()
        .rfind(|message| message.role() == Role::Tool)
        .unwrap()
        .text()
        .into_owned()
}

/// Makes the calls one to a reply, as a new process would: nothing but the journal is kept.
async fn turn(scratch: &Scratch, calls: &[(&str, Value)]) -> String {
    let client = calls
        .iter()
        .fold(ScriptedClient::new(), |client, (name, arguments)| {
            client.call(name, arguments)
        });
    let commands = fellow::builtins::all(&scratch.root).unwrap();
    let chat = stored(scratch).await;
    agent(client.text("Done."), commands)
        .run("Go.")
        .conversation(&chat)
        .await
        .unwrap();
    last_result(&chat)
}

#[tokio::test]
async fn a_file_that_was_never_read_is_kept() {
    let scratch = Scratch::new().with("a", "one\ntwo\n");
    assert_error(&turn(&scratch, &[edit("new\n")]).await, "have not read");
    assert_eq!(scratch.read("a"), b"one\ntwo\n");
    assert_ok(&turn(&scratch, &[view(), edit("new\n")]).await, "Wrote a");

    scratch.write("a", "");
    assert_ok(&turn(&scratch, &[edit("first\n")]).await, "Wrote a");
    assert_ok(&scratch.edit("a", "by the host\n").await, "Wrote a");
}

#[tokio::test]
async fn a_view_in_the_same_reply_is_not_yet_seen() {
    let scratch = Scratch::new().with("a", "one\n");
    let call = |id: &str, (name, arguments): (&str, Value)| {
        fellow::Call::new(id, name, arguments.to_string())
    };
    let both = fellow::Message::assistant("")
        .with_call(call("v", view()))
        .with_call(call("e", edit("blind\n")));
    let client = ScriptedClient::new()
        .reply(fellow::Reply::new(both))
        .text("Done.");
    let outcome = agent(client, scratch.registry.clone())
        .run("Go.")
        .await
        .unwrap();
    assert_error(&last_result(outcome.conversation()), "have not read");
    assert_eq!(scratch.read("a"), b"one\n");
}

#[tokio::test]
async fn only_the_lines_that_were_shown_can_be_dropped() {
    let scratch = Scratch::new().with("a", "1\n2\n3\n4\n");
    assert_error(
        &turn(&scratch, &[view_lines(1, 2), edit("1\ntwo\n")]).await,
        "from_line=3",
    );
    assert_error(
        &turn(&scratch, &[replace("1\n", "0\n1\n"), edit("0\n1\n2\n4\n")]).await,
        "from_line=4",
    );
    assert_ok(
        &turn(&scratch, &[view_lines(4, 5), edit("all new\n")]).await,
        "Wrote a",
    );

    let long: String = (0..9000).map(|n| format!("line {n}\n")).collect();
    scratch.write("a", &long);
    assert_error(
        &turn(&scratch, &[view(), edit("short\n")]).await,
        "have not read",
    );
    assert_eq!(scratch.read("a"), long.as_bytes());
}

#[tokio::test]
async fn the_users_change_survives_and_the_models_own_need_no_new_read() {
    let scratch = Scratch::new().with("a", "one\n");
    turn(&scratch, &[view()]).await;
    let own = [
        edit("two\nlines\n"),
        replace("two", "three\nmore"),
        edit("four\n"),
    ];
    assert_ok(&turn(&scratch, &own).await, "Wrote a");

    scratch.write("a", "four\nmine\n");
    assert_error(
        &turn(&scratch, &[edit("five\n")]).await,
        "has changed since you read it",
    );
    assert_error(
        &turn(&scratch, &[replace("four", "4"), edit("five\n")]).await,
        "has changed",
    );
    assert_eq!(scratch.read("a"), b"4\nmine\n");
}

#[tokio::test]
async fn a_change_while_an_edit_waits_for_approval_survives() {
    let scratch = Scratch::new().with("a", "one\n");
    let mut commands = scratch.registry.clone();
    commands.policy_for("edit_file", RequireUserConfirmation::default());
    let client = ScriptedClient::new()
        .call("view_file", view().1)
        .call("edit_file", edit("two\n").1)
        .text("Done.");
    let agent = agent(client, commands);
    let waiting = agent
        .run("Go.")
        .conversation(&stored(&scratch).await)
        .await
        .unwrap();
    assert_eq!(waiting.stop(), Stop::Waiting);
    let preview = fellow::builtins::Workspace::new(&scratch.root).preview(&waiting.pending()[0]);
    assert_eq!(preview.unwrap(), "--- a\n+++ a\n@@ -1 +1 @@\n-one\n+two");

    scratch.write("a", "one\nmine\n");
    let chat = stored(&scratch).await;
    chat.approve(waiting.pending()[0].id()).await.unwrap();
    agent.resume(&chat).await.unwrap();
    assert_error(&last_result(&chat), "has changed");
    assert_eq!(scratch.read("a"), b"one\nmine\n");
}

#[tokio::test]
async fn a_moved_file_needs_no_new_read() {
    let scratch = Scratch::new().with("old", "one\n");
    let calls = [
        ("view_file", json!({"filepath": "old"})),
        ("move_file", json!({"filepath": "old", "destination": "a"})),
        edit("two\n"),
    ];
    assert_ok(&turn(&scratch, &calls).await, "Wrote a");
}

#[tokio::test]
async fn a_hosts_own_viewer_counts_if_it_showed_the_whole_file() {
    /// Shows a file.
    #[fellow::command]
    fn view_file() -> &'static str {
        "The file:\none\ntwo"
    }
    for (content, start) in [
        ("one\ntwo\n", "[OK]"),
        ("one\ntwo\nthree\n", "[ERROR]"),
        ("wo", "[ERROR]"),
    ] {
        let mut scratch = Scratch::new().with("a", content);
        scratch.registry.add(view_file::command());
        let client = ScriptedClient::new()
            .call("view_file", "{}")
            .call("edit_file", edit("new").1)
            .text("Done.");
        let outcome = agent(client, scratch.registry.clone())
            .run("Go.")
            .await
            .unwrap();
        assert!(
            last_result(outcome.conversation()).starts_with(start),
            "{content}"
        );
    }
}
