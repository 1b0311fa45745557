use std::{
    fs,
    process::Command,
    sync::{Arc, Mutex},
};

use fellow::{Agent, builtins::Workspace, testing::ScriptedClient};
use serde_json::json;
use tempfile::TempDir;

use crate::scratch::{Scratch, assert_error, assert_ok, is_own_process};

fn python(scratch: &Scratch, arguments: &[&str]) {
    let ran = Command::new("python3")
        .args(arguments)
        .current_dir(&scratch.root)
        .status();
    assert!(ran.unwrap().success());
}

#[tokio::test]
#[ignore = "needs Python; .ci/run runs it"]
async fn a_script_gets_its_arguments_and_no_input() {
    let script = "import sys\nprint(sys.argv[1:])\nprint('é', file=sys.stderr)\ninput()\n";
    let scratch = Scratch::new().with("my tools/a.py", script);
    let arguments = json!({ "filepath": "my tools/a.py", "args": "-n 'two words'" });
    let result = scratch.call("run_python", arguments).await;
    assert_error(&result, "Exit status 1.\n['-n', 'two words']\né\nTraceback");
    assert_error(&result, "EOFError");
}

#[tokio::test]
#[ignore = "needs pytest; .ci/run runs it"]
async fn a_scripted_run_fixes_a_failing_python_test() {
    let tests = "from sums import add\n\ndef test_add():\n    assert add(2, 3) == 5\n\n\
                 def test_zero():\n    assert add(2, 0) == 2\n";
    let scratch = Scratch::new().with("sums.py", "def add(a, b):\n    return a - b\n");
    let scratch = scratch.with("tests/test_sums.py", tests);
    let client = ScriptedClient::new()
        .call("run_pytest", json!({ "target": "." }))
        .call(
            "run_pytest",
            json!({ "target": "tests/test_sums.py::test_zero", "args": "-q" }),
        )
        .call("view_file", json!({ "filepath": "sums.py" }))
        .call(
            "replace_in_file",
            json!({ "filepath": "sums.py", "old_text": "-", "new_text": "+" }),
        )
        .call("run_pytest", json!({ "target": "tests" }))
        .text("Fixed.");
    let builder = Agent::builder(client.clone()).commands(scratch.registry.clone());
    builder
        .approver(|_| async { true })
        .build()
        .unwrap()
        .run("Fix it.")
        .await
        .unwrap();
    let result = |index: usize| client.requests()[index].last_text();
    assert_error(&result(1), "1 failed, 1 passed");
    assert_ok(&result(2), "1 passed");
    assert_ok(&result(5), "2 passed");
}

#[tokio::test]
#[ignore = "needs Python with venv, and Landlock; .ci/run runs it"]
async fn pip_installs_a_wheel_only_where_it_may_write() {
    let around = TempDir::new().unwrap();
    if !is_own_process(|program| crate::landlock::with_own_tmp(program, &around)) {
        return;
    }
    let scratch = crate::landlock::outside_tmp()
        .with("pip.py", "raise SystemExit('not pip')")
        .with("use.py", "import demo\nprint(demo.ANSWER)")
        .with("../demo.py", "ANSWER = 42")
        .with(
            "../demo-1.2.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: demo\nVersion: 1.2\n",
        )
        .with(
            "../demo-1.2.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        )
        .with("../demo-1.2.dist-info/RECORD", "");
    let wheel = "demo-1.2-py3-none-any.whl";
    python(
        &scratch,
        &[
            "-m",
            "zipfile",
            "-c",
            wheel,
            "../demo.py",
            "../demo-1.2.dist-info",
        ],
    );
    python(&scratch, &["-m", "venv", "../env"]);
    let offline = |workspace: Workspace| {
        workspace
            .env("PIP_NO_INDEX", "1")
            .env("PIP_FIND_LINKS", ".")
    };

    let scratch = scratch.configured(|set| offline(set).python("../env/bin/python"));
    let denied = scratch
        .call("pip_install", json!({ "package_name": wheel }))
        .await;
    assert_error(&denied, "Programs can write only to");

    let scratch =
        scratch.configured(|set| offline(set).python("../env/bin/python").writable("../env"));
    let missing = scratch
        .call(
            "pip_install",
            json!({ "package_name": "demo", "version": "9" }),
        )
        .await;
    assert_error(&missing, "demo==9");
    let found = scratch
        .call(
            "pip_install",
            json!({ "package_name": "demo", "version": "1.2" }),
        )
        .await;
    assert_ok(&found, "Successfully installed demo-1.2");

    // The workspace's own environment is found without a setting.
    fs::rename(scratch.root.join("../env"), scratch.root.join(".venv")).unwrap();
    assert_ok(
        &scratch.configured(offline).on("run_python", "use.py").await,
        "42",
    );
}

/// Runs a program as on a kernel without Landlock: a seccomp filter answers system call 444,
/// `landlock_create_ruleset`, with ENOSYS.
const WITHOUT_LANDLOCK: &str = "
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (0x06, 0, 0, 0x50000 + 38), (0x06, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
assert prctl(22, ctypes.c_ulong(2), struct.pack('HP', len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
";

#[tokio::test]
#[ignore = "needs Python; .ci/run runs it"]
async fn missing_landlock_is_said_once_or_refused() {
    let without_landlock = |program| {
        let mut command = Command::new("python3");
        command.args(["-c", WITHOUT_LANDLOCK]).arg(program);
        command
    };
    if !is_own_process(without_landlock) {
        return;
    }
    let mut scratch = Scratch::new();
    let logged = Arc::new(Mutex::new(String::new()));
    let log = logged.clone();
    scratch.context = scratch
        .context
        .on_log(move |text| log.lock().unwrap().push_str(text));
    for _ in 0..2 {
        assert_ok(
            &scratch
                .call("run_command", json!({ "program": "true" }))
                .await,
            "",
        );
    }
    assert_eq!(logged.lock().unwrap().matches("no Landlock").count(), 1);
    let demanding = Workspace::new(&scratch.root).require_landlock(true);
    assert!(
        demanding
            .clone()
            .commands()
            .unwrap_err()
            .message()
            .contains("Landlock is required")
    );
    assert!(demanding.read_only_commands().is_ok());
}

#[tokio::test]
#[ignore = "needs Python and Landlock; .ci/run runs it"]
async fn process_pools_and_terminals_work_under_confinement() {
    let script = "import multiprocessing, os\nif __name__ == '__main__':\n    os.openpty()\n    \
                  print(multiprocessing.Pool(2).map(abs, [-1, -2]))\n";
    let scratch = Scratch::new()
        .with("a.py", script)
        .configured(|set| set.require_landlock(true));
    assert_ok(&scratch.on("run_python", "a.py").await, "[1, 2]");
}
