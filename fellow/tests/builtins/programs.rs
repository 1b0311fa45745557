use std::{fs, process::Command, time::Duration};

use fellow::{Agent, Stop, testing::ScriptedClient};
use serde_json::{Value, json};

use crate::scratch::{Scratch, assert_error, assert_ok, found, is_own_process, peak_memory_mib};

/// Prints, starts a grandchild, notes its id, and waits.
const LINGERING: &str = "echo started; sleep 600 & echo $! > pid; wait";

pub(crate) fn shell(script: &str) -> Value {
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
        "[ERROR] The program timed out after 4s, and was killed. It may have taken effect, in part or in full: check before you run it again.\nstarted\n"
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
    assert_eq!(
        found(results[2].clone()),
        "sum.rs:1: fn add(a: i32, b: i32) -> i32 {\n"
    );
    assert_ok(&results[4], "1 passed");
    assert_eq!(
        scratch.read("sum.rs"),
        source.replace("a - b", "a + b").as_bytes()
    );
}

#[tokio::test]
async fn of_a_progress_bar_only_the_last_frame_is_kept() {
    let frames = |range: std::ops::Range<u32>| -> String {
        range
            .map(|n| format!("\r\x1b[2K\x1b[32m{n:>5} of 4000\x1b[0m {}", "=".repeat(40)))
            .collect()
    };
    let output = format!(
        "{}\nwarning: disk\r\n{}\rdöne\r\nab\x08c\x1b[1Gxy",
        frames(0..2000),
        frames(2000..4000)
    );
    let scratch = Scratch::new().with("output", output);
    assert_eq!(
        scratch.call("run_command", shell("cat output")).await,
        format!(
            "[OK] Exit status 0.\n 1999 of 4000 {}\nwarning: disk\ndöne\nxy",
            "=".repeat(40)
        )
    );
}

#[tokio::test]
async fn a_bar_that_goes_up_to_redraw_itself_is_one_line_too() {
    let bar = "=".repeat(60);
    let frames = |range: std::ops::Range<u32>| -> String {
        range
            .map(|n| format!("\x1b[1A\x1b[2K{n} {bar}\n"))
            .collect()
    };
    let output = format!(
        "start\n\n{}warning\n\n{}a\nb\n\x1b[2A\x1b[Jc\nd\n\x1b[2A\x1b[2Ke\n",
        frames(0..2000),
        frames(2000..4000)
    );
    let scratch = Scratch::new().with("output", output);
    assert_eq!(
        scratch
            .call("run_command", shell("cat output"))
            .await
            .trim_end(),
        format!("[OK] Exit status 0.\nstart\n1999 {bar}\nwarning\n3999 {bar}\nc\nd\ne")
    );
}

#[tokio::test]
async fn output_is_passed_on_while_the_program_runs() {
    let mut scratch = Scratch::new();
    let heard = scratch.root.join("heard");
    scratch.context = scratch.context.on_log(move |text| {
        if text == "first" {
            fs::write(&heard, "").unwrap();
        }
    });
    let script = "echo first; until [ -e heard ]; do sleep 0.05; done; echo second";
    assert_eq!(
        scratch.call("run_command", shell(script)).await,
        "[OK] Exit status 0.\nfirst\nsecond\n"
    );
}

#[tokio::test]
async fn a_call_names_a_folder_and_a_timeout_within_the_hosts() {
    let scratch = Scratch::new().with("sub/a", "");
    let within = async |directory| {
        scratch
            .call(
                "run_command",
                json!({"program": "ls", "directory": directory}),
            )
            .await
    };
    assert_eq!(within("sub").await, "[OK] Exit status 0.\na\n");
    assert_error(&within("..").await, "outside the workspace");
    assert_error(&within("sub/a").await, "is not a folder");

    let sleep = |seconds| json!({"program": "sleep", "args": ["600"], "timeout_seconds": seconds});
    assert_error(
        &scratch.call("run_command", sleep(1)).await,
        "timed out after 1s",
    );
    let scratch = scratch.configured(|set| set.timeout(Duration::from_millis(200)));
    assert_error(
        &scratch.call("run_command", sleep(500)).await,
        "`workspace.timeout`",
    );
}

#[tokio::test]
async fn an_allowed_program_runs_without_asking_unless_it_has_a_shells_syntax() {
    let mut scratch = Scratch::new().with("sub/a", "").configured(|set| {
        set.allow_program(["echo", "a"])
            .allow_program(["sh", "-c"])
            .allow_program(["./tool"])
    });
    scratch.context = fellow::Context::builder();
    let run = async |program, args: &[&str]| {
        scratch
            .call("run_command", json!({"program": program, "args": args}))
            .await
    };
    assert_ok(&run("echo", &["a", "b"]).await, "a b");
    assert_ok(&run("sh", &["-c", "echo plain"]).await, "plain");
    for args in [&["ab"][..], &[], &["b", "a"], &["a", ">", "x"]] {
        assert_error(&run("echo", args).await, "approval");
    }
    for script in [
        "a; b", "a && b", "a | b", "a > b", "a < b", "`a`", "$(a)", "a\nb",
    ] {
        assert_error(&run("sh", &["-c", script]).await, "approval");
    }
    let elsewhere = scratch
        .call(
            "run_command",
            json!({"program": "./tool", "directory": "sub"}),
        )
        .await;
    assert_error(&elsewhere, "approval");
}
