//! The example programs, as real processes, against a model on loopback.

#[path = "../../../fellow/tests/support/server.rs"]
mod server;

use tokio::process::Command;

/// The example at this path, set to use the server as its model.
fn example(path: &str, model: &server::Server) -> Command {
    let mut command = Command::new(path);
    command.env("OPENAI_BASE_URL", format!("{}/v1", model.url)).env_remove("OPENAI_API_KEY");
    command.kill_on_drop(true);
    command
}

#[tokio::test]
async fn count_word_shows_the_call_and_prints_the_answer_last() {
    let call = server::Script::call(
        "count_word",
        r#"{"filepath": "data/lighthouse.txt", "word": "lantern"}"#,
    );
    let model = server::Server::start([call, server::Script::text("Seven\ntimes.\u{1b}")]).await;
    let ran =
        example(env!("CARGO_BIN_EXE_count_word"), &model).arg("Count.").output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&ran.stdout), "Seven times.\n");
    assert!(String::from_utf8_lossy(&ran.stderr).contains("-> count_word {"));
    assert_eq!(model.received()[0].last_text(), "Count.");
    assert_eq!(model.last().last_text(), "The word 'lantern' appears 7 times.");
}
