//! Real processes that are killed, or whose disk fills up. Each test is also its own child process.

mod in_files;
#[cfg(feature = "sqlite")]
mod in_sqlite;
mod kills;

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command as Process, Stdio},
    sync::Mutex,
    time::Duration,
};

use fellow::{
    Agent, Command, Context, Conversation, ConversationQuery, ConversationStatus, ErrorKind,
    FileStore, Role, Stop, Store,
};
use tempfile::tempdir;

use crate::fixtures::*;

const FOLDER: &str = "FELLOW_TEST_CHILD_FOLDER";
const REPLIES: u32 = 4;
/// The child reports one point for each request, and two for each call.
const POINTS: usize = REPLIES as usize * 9 + 1;

/// An agent whose commands log their effects in the folder, and call `point` as they go.
fn agent(folder: &Path, point: fn()) -> Agent {
    let command = |verb: &'static str| {
        let log = folder.join("effects");
        Command::new(verb, "Acts.", move |args: Numbered, ctx: Context| {
            point();
            let mut log = fs::File::options()
                .create(true)
                .append(true)
                .open(&log)
                .unwrap();
            log.write_all(format!("{verb} {} {}\n", args.n, ctx.call_id()).as_bytes())
                .unwrap();
            point();
            async move { format!("{verb} {} done", args.n) }
        })
    };
    let client = model(move |request| {
        point();
        let replies = request
            .messages()
            .iter()
            .filter(|message| message.role() == Role::Assistant);
        Ok(match replies.count() as u32 {
            REPLIES => says("Done."),
            k => calls([
                ("pay", n(2 * k)),
                ("look", n(k)),
                ("file", n(k)),
                ("pay", n(2 * k + 1)),
            ]),
        })
    });
    let commands = [
        command("pay").distinct_by(["n"]),
        command("look").read_only(),
        command("file").idempotent(),
    ];
    Agent::builder(Checked(client))
        .commands(fellow::Registry::from_iter(commands))
        .build()
        .unwrap()
}

async fn run_to_the_end(folder: &Path, point: fn()) -> Result<Conversation, fellow::Error> {
    let chat = Conversation::open(FileStore::new(folder), "chat").await?;
    chat.push_once("task", "Pay the bills.").await?;
    assert_eq!(
        agent(folder, point).resume(&chat).await?.stop(),
        Stop::Finished
    );
    Ok(chat)
}

/// Finishes what a child left, and gives how many calls it left with an unknown outcome.
async fn recover(folder: &Path) -> usize {
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    let before = read("chat.jsonl");
    let results = results(&run_to_the_end(folder, || {}).await.unwrap());
    assert!(
        read("chat.jsonl").starts_with(&before[..before.rfind('\n').unwrap()]),
        "an entry was lost"
    );

    let effects = read("effects");
    let mut interrupted = 0;
    let planned =
        (0..REPLIES).flat_map(|k| [("pay", 2 * k), ("look", k), ("file", k), ("pay", 2 * k + 1)]);
    assert_eq!(results.len(), 4 * REPLIES as usize);
    for ((verb, number), result) in planned.zip(results) {
        let effect = format!("{verb} {number} ");
        let done = format!("{verb} {number} done");
        let runs: Vec<_> = effects
            .lines()
            .filter(|line| line.starts_with(&effect))
            .collect();
        let was_recorded = before
            .lines()
            .any(|line| line.contains(&done) && line.ends_with("}}"));
        assert!(
            runs.len() <= if verb == "pay" || was_recorded { 1 } else { 2 },
            "{effects}"
        );
        assert!(
            runs.iter().all(|run| *run == runs[0]),
            "a call's id changed: {effects}"
        );
        if result != done || runs.is_empty() {
            assert!(
                verb == "pay" && !was_recorded && result.starts_with("[ERROR] interrupted"),
                "{result}"
            );
            interrupted += 1;
        }
    }
    interrupted
}

fn child_arguments(test: &str) -> [String; 4] {
    let binary = env::current_exe().unwrap().display().to_string();
    [
        binary,
        format!("crashes::{test}"),
        "--exact".into(),
        "--nocapture".into(),
    ]
}

/// The child stops at each point until it is sent a line, so that the parent chooses where it dies.
fn wait_at_point() {
    eprintln!("point");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

#[tokio::test]
async fn a_process_killed_at_200_points_loses_nothing_and_repeats_nothing() {
    if let Some(folder) = env::var_os(FOLDER) {
        run_to_the_end(&PathBuf::from(folder), wait_at_point)
            .await
            .unwrap();
        return wait_at_point();
    }
    let [binary, arguments @ ..] =
        child_arguments("a_process_killed_at_200_points_loses_nothing_and_repeats_nothing");
    let mut random = fastrand::Rng::with_seed(4);
    let mut interrupted = 0;
    for round in 0..200 {
        let folder = tempdir().unwrap();
        let mut child = Process::new(&binary);
        child.args(&arguments).env(FOLDER, folder.path());
        let mut child = child
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut go_on = child.stdin.take().unwrap();
        let reports = child.stderr.take().unwrap();
        let mut reports = BufReader::new(reports).lines();

        let passed = round % POINTS;
        go_on.write_all(&vec![b'\n'; passed]).unwrap();
        for _ in 0..=passed {
            assert_eq!(reports.next().unwrap().unwrap(), "point");
        }
        assert_eq!(
            run_to_the_end(folder.path(), || {})
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Busy
        );
        // The first rounds die at each point. The others die while the journal is being written.
        if round >= POINTS {
            go_on.write_all(b"\n").unwrap();
            std::thread::sleep(Duration::from_micros(random.u64(..1500)));
        }
        child.kill().unwrap();
        assert_eq!(
            std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()),
            Some(9)
        );
        interrupted += recover(folder.path()).await;
    }
    assert!(interrupted >= 4 * REPLIES as usize);
}

#[tokio::test]
async fn a_full_disk_ends_the_run_before_any_unrecorded_effect() {
    if let Some(folder) = env::var_os(FOLDER) {
        let error = run_to_the_end(&PathBuf::from(folder), || {})
            .await
            .unwrap_err();
        return assert_eq!(error.kind(), ErrorKind::Store);
    }
    for blocks in 1..=3 {
        let folder = tempdir().unwrap();
        let limited = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\"");
        let arguments = child_arguments("a_full_disk_ends_the_run_before_any_unrecorded_effect");
        let ran = Process::new("sh")
            .args(["-c", &limited, "sh"])
            .args(arguments)
            .env(FOLDER, folder.path())
            .output()
            .unwrap();
        assert_has(&String::from_utf8_lossy(&ran.stdout), &["1 passed"]);
        recover(folder.path()).await;
    }
}

#[tokio::test]
async fn a_run_goes_on_when_its_process_has_no_file_descriptors_left() {
    let Some(folder) = env::var_os(FOLDER) else {
        let folder = tempdir().unwrap();
        let test = "a_run_goes_on_when_its_process_has_no_file_descriptors_left";
        let mut child = Process::new("sh");
        child
            .args(["-c", "ulimit -n 64; exec \"$@\"", "sh"])
            .args(child_arguments(test));
        let ran = child.env(FOLDER, folder.path()).output().unwrap();
        return assert_has(&String::from_utf8_lossy(&ran.stdout), &["1 passed"]);
    };
    static HOARD: Mutex<Vec<fs::File>> = Mutex::new(Vec::new());
    let client = model(|request| {
        let files = std::iter::from_fn(|| fs::File::open("/dev/null").ok());
        HOARD.lock().unwrap().extend(files);
        Ok(match request.messages().len() {
            1 => calls([("pay", n(1))]),
            _ => says("Done."),
        })
    });
    let effects = Effects::default();
    let agent = clerk(client, &effects).build().unwrap();
    let store = FileStore::new(folder);
    let chat = Conversation::open(store.clone(), "chat").await.unwrap();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    HOARD.lock().unwrap().clear();

    assert_eq!(effects.list(), ["pay 1"]);
    let reopened = Conversation::open(store.clone(), "chat").await.unwrap();
    assert_eq!(results(&reopened), ["pay 1 done"]);
    let page = store.find(&ConversationQuery::new()).await.unwrap();
    assert_eq!(page.conversations()[0].status(), ConversationStatus::Idle);
}
