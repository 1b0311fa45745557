use std::{env, fs, path::PathBuf, process::Command, time::Duration};

use fellow::{Agent, Stop, testing::ScriptedClient};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::scratch::{Scratch, assert_error, assert_ok, is_own_process, peak_memory_mib};

/// Prints, starts a grandchild, notes its id, and waits.
const LINGERING: &str = "echo started; sleep 600 & echo $! > pid; wait";

fn shell(script: &str) -> Value {
    json!({ "program": "sh", "args": ["-c", script] })
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting)
        .await
        .expect(what);
}

fn noted_pid(root: &std::path::Path) -> Option<u32> {
    fs::read_to_string(root.join("pid"))
        .ok()?
        .strip_suffix('\n')?
        .parse()
        .ok()
}

async fn assert_grandchild_ends(scratch: &Scratch) {
    let stat = format!("/proc/{}/stat", noted_pid(&scratch.root).unwrap());
    let is_gone = || fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "));
    until("the grandchild ends", is_gone).await;
}

#[tokio::test]
async fn the_status_and_both_streams_come_back_in_order() {
    let scratch = Scratch::new();
    let run = async |script| scratch.call("run_command", shell(script)).await;
    assert_eq!(
        run("echo a; echo b >&2; echo c").await,
        "[OK] Exit status 0.\na\nb\nc\n"
    );
    assert_eq!(
        run(r"printf 'caf\351'; exit 3").await,
        "[ERROR] Exit status 3.\ncaf\u{fffd}"
    );
    assert_eq!(run("cat").await, "[OK] Exit status 0. No output.");
    assert_error(&run("kill -9 $$").await, "SIGKILL");
    assert_ok(&run("pwd").await, "/work space\n");
    assert_ok(
        &run("printf '#!/bin/sh\necho mine' > tool; chmod +x tool").await,
        "",
    );
    assert_ok(
        &scratch
            .call("run_command", json!({ "program": "./tool" }))
            .await,
        "mine",
    );
}

#[tokio::test]
async fn no_shell_is_involved() {
    let scratch = Scratch::new();
    let arguments = json!({ "program": "printf", "args": ["<%s>", "$HOME; *", "", "> x"] });
    assert_ok(
        &scratch.call("run_command", arguments).await,
        "\n<$HOME; *><><> x>",
    );
    let joined = scratch
        .call("run_command", json!({ "program": "echo hi" }))
        .await;
    assert_error(&joined, "put the arguments in `args`");
}

#[tokio::test]
async fn a_model_s_words_reach_python_as_arguments_and_never_as_options() {
    let scratch = Scratch::new()
        .with("-c", "")
        .with("show", "#!/bin/sh\nprintf '<%s>' \"$@\"");
    assert_ok(
        &scratch.call("run_command", shell("chmod +x show")).await,
        "",
    );
    let scratch = scratch.configured(|workspace| workspace.python("./show"));
    let script = async |args| {
        scratch
            .call("run_python", json!({ "filepath": "-c", "args": args }))
            .await
    };
    assert_ok(
        &script(r#" a\ b 'c "d' "e\"\n" '' #f $g"#).await,
        r#"<./-c><a b><c "d><e"\n><><#f><$g>"#,
    );
    assert_error(&script("it's").await, "never closed");
    let tests = scratch
        .call(
            "run_pytest",
            json!({ "target": "-c::A::b", "args": "-k 'x y'" }),
        )
        .await;
    assert_ok(&tests, "<-m><pytest><./-c::A::b><-k><x y>");
    let pip = async |name, version| {
        scratch
            .call(
                "pip_install",
                json!({ "package_name": name, "version": version }),
            )
            .await
    };
    assert_ok(&pip("demo", "1.2").await, "<install><--><demo==1.2>");
    assert_ok(&pip("demo[x]", ">=1,<2").await, "<--><demo[x]>=1,<2>");
    assert_error(&pip(" --target=x", "").await, "cannot be an option");
    assert_error(&pip("demo", "--pre").await, "version must be");
    assert_error(&pip("demo", "1; x").await, "version must be");
}

#[tokio::test]
async fn the_environment_is_a_short_list() {
    let with_keys = |program| {
        let mut command = Command::new(program);
        command.envs([
            ("OPENAI_API_KEY", "hunter2"),
            ("ANY", "hunter2"),
            ("PAGER", "hunter2"),
        ]);
        command
    };
    if is_own_process(with_keys) {
        let scratch = Scratch::new().configured(|set| set.env("MINE", "1").env("TERM", "mine"));
        let listed = scratch
            .call("run_command", json!({ "program": "env" }))
            .await;
        assert!(!listed.contains("hunter2"), "{listed}");
        for line in [
            "\nPATH=",
            "\nMINE=1\n",
            "\nTERM=mine\n",
            "\nPAGER=cat\n",
            "\nEDITOR=false\n",
        ] {
            assert_ok(&listed, line);
        }
    }
}

#[tokio::test]
async fn a_timeout_kills_the_group_and_keeps_the_output() {
    let scratch = Scratch::new().configured(|set| set.timeout(Duration::from_secs(4)));
    let result = scratch.call("run_command", shell(LINGERING)).await;
    assert_eq!(
        result,
        "[ERROR] The program timed out after 4s, and was killed.\nstarted\n"
    );
    assert_grandchild_ends(&scratch).await;
}

fn agent(scratch: &Scratch, script: &str) -> (fellow::AgentBuilder, ScriptedClient) {
    let client = ScriptedClient::new()
        .call("run_command", shell(script))
        .text("Done.");
    let builder = Agent::builder(client.clone()).commands(scratch.registry.clone());
    (builder.approver(|_| async { true }), client)
}

#[tokio::test]
async fn the_agent_s_timeout_does_the_same_even_in_a_flood() {
    let scratch = Scratch::new();
    let (builder, client) = agent(&scratch, "echo started; yes & echo $! > pid; wait");
    builder
        .call_timeout(Duration::from_secs(4))
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    let result = client.requests()[1].last_text();
    assert_error(&result, "timed out after 4s");
    assert_error(&result, "\nstarted\ny\n");
    assert_grandchild_ends(&scratch).await;
}

#[tokio::test]
async fn cancelling_kills_the_group_and_keeps_the_output() {
    let scratch = Scratch::new();
    let root = scratch.root.clone();
    let started = async move {
        until("it starts", || noted_pid(&root).is_some()).await;
        // The runtime gets a turn to read what was printed before.
        tokio::time::sleep(Duration::from_millis(50)).await;
    };
    let run = agent(&scratch, LINGERING)
        .0
        .build()
        .unwrap()
        .run("Go.")
        .cancel_on(started);
    let outcome = run.await.unwrap();
    assert_eq!(outcome.stop(), Stop::Cancelled);
    assert_error(
        &outcome.conversation().messages().last().unwrap().text(),
        "\nstarted\n",
    );
    assert_grandchild_ends(&scratch).await;
}

#[tokio::test]
async fn dropping_a_call_kills_the_group() {
    let scratch = Scratch::new();
    tokio::select! {
        result = scratch.call("run_command", shell(LINGERING)) => panic!("{result}"),
        () = until("it starts", || noted_pid(&scratch.root).is_some()) => {}
    }
    assert_grandchild_ends(&scratch).await;
}

#[tokio::test]
async fn a_background_process_cannot_hang_the_call() {
    let scratch = Scratch::new();
    let result = scratch
        .call("run_command", shell("sleep 600 & echo $! > pid; echo done"))
        .await;
    assert_eq!(result, "[OK] Exit status 0.\ndone\n");
    assert_grandchild_ends(&scratch).await;

    // This one leaves the group, holds the pipe open, and ends only when its file is gone.
    let script = "setsid sh -c 'touch left; while [ -e left ]; do sleep 0.1; done' & echo $! > pid
                  until [ -e left ]; do sleep 0.1; done; echo done";
    assert_eq!(
        scratch.call("run_command", shell(script)).await,
        "[OK] Exit status 0.\ndone\n"
    );
    fs::remove_file(scratch.root.join("left")).unwrap();
    assert_grandchild_ends(&scratch).await;
}

#[tokio::test]
async fn a_flood_keeps_its_start_and_end_in_little_memory() {
    if is_own_process(Command::new) {
        let script = "echo first; yes | head -c 400000000; echo last";
        let result = Scratch::new().call("run_command", shell(script)).await;
        assert!(
            result.starts_with("[OK] Exit status 0.\nfirst\ny") && result.ends_with("y\nlast\n")
        );
        assert_ok(&result, "bytes cut. To see them");
        assert!(peak_memory_mib() < 100);
    }
}

/// Programs may write to the temporary folder, so a test of their limits moves that aside.
pub(crate) fn with_own_tmp(program: PathBuf, around: &TempDir) -> Command {
    let (mut command, tmp) = (Command::new(program), around.path().join("tmp"));
    fs::create_dir(&tmp).unwrap();
    command.env("TMPDIR", tmp);
    command
}

pub(crate) fn outside_tmp() -> Scratch {
    Scratch::within(TempDir::new_in(env::temp_dir().parent().unwrap()).unwrap())
}

#[tokio::test]
#[ignore = "needs Landlock; .ci/run runs it"]
async fn landlock_limits_where_a_program_writes() {
    let around = TempDir::new().unwrap();
    if !is_own_process(|program| with_own_tmp(program, &around)) {
        return;
    }
    let scratch = outside_tmp().with("../kept", "kept").with("../cache/a", "");
    let scratch = scratch.configured(|set| set.writable("../cache").require_landlock(true));
    let allowed =
        "mkdir d && echo > d/a && mv d/a b && echo > /dev/null && mktemp && echo > ../cache/b";
    assert_ok(&scratch.call("run_command", shell(allowed)).await, "");
    assert_ok(
        &scratch.call("run_command", shell("cat ../kept")).await,
        "kept",
    );

    let escape = scratch.call("run_command", shell("echo > ../new")).await;
    assert_error(&escape, "Programs can write only to the workspace");
    for script in [
        "echo x >> ../kept",
        "rm ../kept",
        "mv ../kept .",
        "ln -s ../kept l; echo x > l",
    ] {
        assert_error(
            &scratch.call("run_command", shell(script)).await,
            "Permission denied",
        );
    }
    assert_eq!(scratch.read("../kept"), b"kept");
    // The host itself stays free.
    scratch.write("../by-host", "");
}

#[tokio::test]
async fn a_scripted_run_fixes_a_failing_rust_test() {
    let source = "fn add(a: i32, b: i32) -> i32 {\r\n    a - b\r\n}\r\n\r\n\
                  #[test]\r\nfn adds() {\r\n    assert_eq!(add(2, 3), 5);\r\n}\r\n";
    let scratch = Scratch::new().with("sum.rs", source);
    let test = shell("rustc --test sum.rs && ./sum");
    let client = ScriptedClient::new()
        .call("run_command", &test)
        .call(
            "search_files",
            json!({ "directory": ".", "search": "fn add(" }),
        )
        .call(
            "replace_in_file",
            json!({ "filepath": "sum.rs", "old_text": "a - b\n}", "new_text": "a + b\n}" }),
        )
        .call("run_command", &test)
        .text("Fixed.");
    let builder = Agent::builder(client.clone()).commands(scratch.registry.clone());
    builder
        .approver(|_| async { true })
        .build()
        .unwrap()
        .run("Fix it.")
        .await
        .unwrap();
    let results: Vec<_> = client
        .requests()
        .iter()
        .map(|request| request.last_text())
        .collect();
    assert_error(&results[1], "1 failed");
    assert_eq!(results[2], "sum.rs:1: fn add(a: i32, b: i32) -> i32 {\n");
    assert_ok(&results[4], "1 passed");
    assert_eq!(
        scratch.read("sum.rs"),
        source.replace("a - b", "a + b").as_bytes()
    );
}
