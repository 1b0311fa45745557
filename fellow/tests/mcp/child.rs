//! A server that is a real child process, here a shell script.

use std::{fs, path::Path};

use fellow::{Agent, Registry, mcp::Remote, testing::ScriptedClient};
use serde_json::json;

use crate::{call, eventually, mock::greeting};

/// `env` gives the environment, and `die` exits. `$1` runs first, and `$2` once stdin has closed.
const SCRIPT: &str = r#"
eval "$1"
echo "a banner that is not JSON"
while read -r line; do
  id=${line#*\"id\":}; id=${id%%[,\}]*}
  reply() { printf '%s\n' "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
  case $line in
    *'"initialize"'*) reply "$GREETING" ;;
    *tools/list*) reply '{"tools":[{"name":"env","inputSchema":{}},{"name":"die","inputSchema":{}}]}' ;;
    *'"env"'*) reply "{\"content\":[{\"type\":\"text\",\"text\":\"$GIVEN,$CARGO_PKG_NAME\"}]}" ;;
    *'"die"'*) echo "out of memory" >&2; exit 1 ;;
  esac
  case $line in *'"exit"'*) exit ;; esac
done
eval "$2"
"#;
const WITH_HELPER: &str = "sleep 600 >/dev/null & echo $$ $! > pids";

fn script(folder: &Path, first: &str, last: &str) -> Remote {
    let remote = Remote::stdio("sh")
        .args(["-c", SCRIPT, "sh", first, last])
        .current_dir(folder);
    remote.env("GREETING", greeting()["result"].to_string())
}

async fn connect(remote: Remote) -> Registry {
    remote.connect(&Registry::new()).await.unwrap()
}

fn running(folder: &Path) -> usize {
    let is_running = |pid: &&str| {
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
    };
    fs::read_to_string(folder.join("pids"))
        .unwrap()
        .split_whitespace()
        .filter(is_running)
        .count()
}

#[tokio::test]
async fn a_child_gets_only_the_variables_that_it_was_given() {
    assert_eq!(std::env::var("CARGO_PKG_NAME").unwrap(), "fellow");
    let folder = tempfile::tempdir().unwrap();
    // More than a pipe holds, so that the script would block if nobody read its stderr.
    let noisy = script(folder.path(), "head -c 200000 /dev/zero >&2", "");
    let tools = connect(noisy.env("GIVEN", "a b; $c")).await;
    assert_eq!(call(&tools, "env", json!({})).await.text(), "a b; $c,");
}

#[tokio::test]
async fn a_child_that_fails_to_start_is_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let failing = script(folder.path(), "echo 'TOKEN is not set' >&2; exit 1", "");
    assert_eq!(
        failing
            .connect(&Registry::new())
            .await
            .unwrap_err()
            .message(),
        "cannot connect to the MCP server `sh`: it ended at once, and its stderr ends with:\n\
         TOKEN is not set"
    );
}

#[tokio::test]
async fn a_dead_child_gives_errors_and_only_the_operator_sees_its_stderr() {
    let folder = tempfile::tempdir().unwrap();
    let tools = connect(script(folder.path(), "", "")).await;
    let output = call(&tools, "die", "{}").await;
    assert_eq!(
        output.text(),
        "[ERROR] the connection to the MCP server `sh` failed, so the call's outcome is unknown"
    );
    let cause = output.source().unwrap().to_string();
    assert!(cause.ends_with("out of memory"), "{cause}");
}

#[tokio::test]
async fn a_dead_child_is_started_again_for_the_next_call_and_not_for_its_last() {
    let folder = tempfile::tempdir().unwrap();
    let first = "[ -e broken ] && exit; echo $$ >> pids";
    let tools = connect(script(folder.path(), first, "")).await;
    let starts = || {
        fs::read_to_string(folder.path().join("pids"))
            .unwrap()
            .lines()
            .count()
    };
    assert!(call(&tools, "die", "{}").await.is_error());
    assert_eq!(starts(), 1);
    let (one, other) = tokio::join!(call(&tools, "env", "{}"), call(&tools, "env", "{}"));
    assert_eq!([one.text(), other.text()], [",", ","]);
    assert_eq!(starts(), 2);

    assert_eq!(call(&tools, "env", r#"{"then": "exit"}"#).await.text(), ",");
    eventually("it ends", || running(folder.path()) == 0).await;
    fs::write(folder.path().join("broken"), "").unwrap();
    let failed = call(&tools, "env", "{}").await;
    assert!(failed.text().starts_with("[ERROR] not run"), "{failed}");
    fs::remove_file(folder.path().join("broken")).unwrap();
    assert_eq!(call(&tools, "env", "{}").await.text(), ",");
}

#[tokio::test]
async fn the_call_that_a_child_died_in_is_not_repeated_without_an_approval() {
    let folder = tempfile::tempdir().unwrap();
    let tools = connect(script(folder.path(), "", "")).await;
    let client = ScriptedClient::new()
        .call("die", "{}")
        .call("env", "{}")
        .call("die", "{}");
    let agent = Agent::builder(client.clone())
        .commands(tools)
        .build()
        .unwrap();
    let outcome = agent.run("Go.").await.unwrap();
    assert_eq!(client.requests()[2].last_text(), ",");
    assert!(outcome.pending()[0].repeats_unknown_outcome());
}

#[tokio::test]
async fn half_a_surrogate_pair_is_replaced_and_an_unreadable_answer_fails_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let answering = async |text: &str| {
        let tools = connect(script(folder.path(), "", "").env("GIVEN", text)).await;
        call(&tools, "env", "{}").await.text().to_owned()
    };
    assert_eq!(
        answering(r"\udc00 \ud83d\ude00 \\ud83d cut \ud83d").await,
        "\u{fffd} 😀 \\ud83d cut \u{fffd},"
    );
    assert_eq!(
        answering("a bare \" quote").await,
        "[ERROR] the MCP server `sh` sent no usable result, so the call's outcome is unknown"
    );
}

#[tokio::test]
async fn a_stubborn_child_and_its_own_end_with_the_last_command() {
    let folder = tempfile::tempdir().unwrap();
    let tools = connect(script(folder.path(), WITH_HELPER, "touch closed; wait")).await;
    let last = Registry::from(tools.get("env").unwrap().clone());
    drop(tools);
    assert_eq!(call(&last, "env", "{}").await.text(), ",");
    assert_eq!(running(folder.path()), 2);
    drop(last);
    eventually("both end", || running(folder.path()) == 0).await;
    assert!(folder.path().join("closed").exists());
}

#[test]
fn a_stubborn_child_ends_with_the_runtime() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    let _outliving = runtime().block_on(connect(script(folder.path(), WITH_HELPER, "wait")));
    runtime().block_on(eventually("both end", || running(folder.path()) == 0));
}

#[tokio::test]
async fn a_child_that_never_answers_ends_when_connecting_is_given_up() {
    let folder = tempfile::tempdir().unwrap();
    let registry = Registry::new();
    let first = format!("{WITH_HELPER}; touch started; wait");
    tokio::select! {
        connected = script(folder.path(), &first, "").connect(&registry) => panic!("{connected:?}"),
        () = eventually("it starts", || folder.path().join("started").exists()) => {}
    }
    eventually("both end", || running(folder.path()) == 0).await;
}
