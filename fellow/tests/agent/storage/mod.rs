//! `FileStore`, and the stored format.

mod finding;
mod inboxes;
mod schedule;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::{
    fs,
    sync::{
        RwLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use fellow::{Agent, Conversation, ErrorKind, FileStore, Store, testing::check_store};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::fixtures::*;

/// Every kind of entry, as version 1 wrote it. It must keep opening, so it is never changed.
const VERSION_1: &str = include_str!("../version-1.jsonl");

fn folder_with(bytes: impl AsRef<[u8]>) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("chat.jsonl"), bytes).unwrap();
    folder
}

async fn open(folder: &TempDir) -> Result<Conversation, fellow::Error> {
    Conversation::open(FileStore::new(folder), "chat").await
}

fn stored(folder: &TempDir) -> Vec<u8> {
    fs::read(folder.path().join("chat.jsonl")).unwrap()
}

#[tokio::test]
async fn the_file_store_passes_the_suite() {
    check_store(FileStore::new(tempdir().unwrap().path().join("made/later"))).await;
}

#[tokio::test]
async fn a_version_1_file_opens_whole_and_goes_on() {
    let folder = folder_with(VERSION_1);
    let chat = open(&folder).await.unwrap();
    assert_eq!(
        results(&chat)[..3],
        ["pay 1 done", "[ERROR] denied: too much", "teal"]
    );
    assert_eq!((chat.history().len(), chat.messages().len()), (10, 7));
    assert_eq!(chat.history()[0].images().count(), 1);
    assert_eq!(
        chat.history()[1].opaque("example").unwrap()["signature"],
        "c2ln"
    );
    assert_eq!(
        (chat.plan().unwrap(), chat.usage().input_tokens()),
        ("1. Pay.".to_owned(), 340)
    );

    chat.push_once("first", "This was added before.")
        .await
        .unwrap();
    chat.approve(chat.pending()[0].id()).await.unwrap();
    let effects = Effects::default();
    clerk(script().text("Done."), &effects)
        .build()
        .unwrap()
        .resume(&chat)
        .await
        .unwrap();
    assert_eq!(effects.list(), ["pay 4"]);
    assert!(stored(&folder).starts_with(VERSION_1.as_bytes()));
}

#[tokio::test]
async fn a_copy_writes_what_version_1_wrote() {
    let from = folder_with(VERSION_1);
    let to = tempdir().unwrap();
    let chat = open(&from).await.unwrap();
    let copy = chat.copy_to(FileStore::new(&to), "chat").await.unwrap();
    assert_eq!(copy.history(), chat.history());
    assert_eq!(copy.pending()[0].call_id(), chat.pending()[0].id());
    assert!(stored(&to).starts_with(VERSION_1.as_bytes()));

    let other = Conversation::from_messages(["Hi.".into()]);
    assert_eq!(
        other
            .copy_to(FileStore::new(&to), "chat")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Setup
    );
}

#[tokio::test]
async fn a_file_that_an_editor_saved_opens_the_same() {
    let clean = open(&folder_with(VERSION_1)).await.unwrap().history();
    let saved = [
        VERSION_1.replace('\n', "\r\n"),
        format!("\u{feff}{VERSION_1}"),
        format!("{VERSION_1}\n\n"),
        VERSION_1.trim_end().to_owned(),
    ];
    for text in saved {
        let folder = folder_with(text);
        open(&folder).await.unwrap().push("More.").await.unwrap();
        assert_eq!(open(&folder).await.unwrap().history()[..10], clean[..10]);
    }
}

#[tokio::test]
async fn a_file_torn_anywhere_opens_and_can_be_written_to() {
    for end in (0..VERSION_1.len()).step_by(29) {
        let folder = folder_with(&VERSION_1.as_bytes()[..end]);
        open(&folder).await.unwrap().push("More.").await.unwrap();

        let text = String::from_utf8(stored(&folder)).unwrap();
        let whole_lines = VERSION_1.as_bytes()[..end]
            .iter()
            .rposition(|&byte| byte == b'\n');
        assert!(text.starts_with(&VERSION_1[..whole_lines.unwrap_or(0)]));
        assert!(
            text.lines()
                .all(|line| serde_json::from_str::<Value>(line).is_ok())
        );
        assert_valid(&open(&folder).await.unwrap().messages());
    }
}

#[tokio::test]
async fn damage_or_a_newer_version_is_an_error_that_leaves_the_file_alone() {
    let without_line_3: Vec<_> = VERSION_1
        .lines()
        .enumerate()
        .filter(|(index, _)| *index != 2)
        .map(|(_, line)| line)
        .collect();
    let cases = [
        (
            VERSION_1.replacen(r#""version":1"#, r#""version":4"#, 1),
            "version 4",
        ),
        (
            VERSION_1.replacen(r#"{"type":"reply""#, "{oops", 1),
            "line 3",
        ),
        (without_line_3.join("\n"), "line 3"),
    ];
    for (text, wording) in cases {
        let folder = tempdir().unwrap();
        let opened_before = open(&folder).await.unwrap();
        fs::write(folder.path().join("chat.jsonl"), &text).unwrap();
        for error in [
            open(&folder).await.unwrap_err(),
            opened_before.push("Hi.").await.unwrap_err(),
        ] {
            assert_eq!(error.kind(), ErrorKind::Unreadable);
            assert_has(error.message(), &[wording]);
        }
        assert_eq!(stored(&folder), text.as_bytes());
    }
}

#[tokio::test]
async fn an_id_never_leaves_the_folder() {
    let outer = tempdir().unwrap();
    let store = FileStore::new(outer.path().join("inner"));
    let mut ids = [
        "../up", "/etc/x", "a/b", "a\\b", ".", "..", "nul", "A", "a", "é \0\n",
    ];
    for id in ids {
        Conversation::open(store.clone(), id)
            .await
            .unwrap()
            .push("Hi.")
            .await
            .unwrap();
    }
    ids.sort();
    assert_eq!(store.list().await.unwrap(), ids);
    assert_eq!(fs::read_dir(&outer).unwrap().count(), 1);
    for id in [String::new(), "x".repeat(1000)] {
        assert_eq!(
            Conversation::open(store.clone(), id)
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Setup
        );
    }
}

#[tokio::test]
async fn a_second_run_is_busy_until_the_first_is_dropped() {
    let folder = tempdir().unwrap();
    let effects = Effects::default();
    let agent = clerk(script().call("look", slow(1, 999)), &effects)
        .build()
        .unwrap();
    let chat = open(&folder).await.unwrap();
    let other = open(&folder).await.unwrap();
    let running = tokio::spawn(agent.run("Look.").conversation(&chat).into_future());
    while effects.list().is_empty() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let second = Agent::builder(script().text("Hi.")).build().unwrap();
    for handle in [&chat, &other] {
        assert_eq!(
            second
                .run("Hi.")
                .conversation(handle)
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Busy
        );
    }
    assert_eq!(
        FileStore::new(&folder)
            .delete("chat")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Busy
    );

    running.abort();
    running.await.unwrap_err();
    second.run("Hi.").conversation(&other).await.unwrap();
    assert_eq!(other.messages().len(), 5);
}

#[tokio::test]
async fn file_names_stay_as_they_were_released() {
    let folder = tempdir().unwrap();
    for (id, name) in [
        ("order 1042", "order%201042.jsonl"),
        ("a_z-09", "a_z-09.jsonl"),
        ("AZ.~%é", "%41%5A%2E%7E%25%C3%A9.jsonl"),
        ("nul", "%6Eul.jsonl"),
        ("com1", "%63om1.jsonl"),
        ("null", "null.jsonl"),
    ] {
        let chat = Conversation::open(FileStore::new(&folder), id)
            .await
            .unwrap();
        chat.push("Hi.").await.unwrap();
        assert!(folder.path().join(name).is_file(), "{name}");
    }
    for foreign in [
        "%61.jsonl",
        "%c3%a9.jsonl",
        "%FF.jsonl",
        "%.jsonl",
        ".jsonl",
    ] {
        fs::write(folder.path().join(foreign), VERSION_1).unwrap();
    }
    assert_eq!(FileStore::new(&folder).list().await.unwrap().len(), 6);
}

#[test]
fn handlers_that_block_do_not_starve_the_store() {
    /// More than the 512 threads of tokio's blocking pool.
    const RUNS: usize = 520;
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    static GATE: RwLock<()> = RwLock::new(());

    /// Blocks until the gate opens.
    #[fellow::command]
    fn block() {
        STARTED.fetch_add(1, Ordering::SeqCst);
        drop(GATE.read());
    }

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _closed = GATE.write().unwrap();
    let folder = tempdir().unwrap();
    let scene = async {
        for _ in 0..RUNS {
            let agent = Agent::builder(script().call("block", "{}").text("Done."));
            agent
                .commands(fellow::commands![block])
                .build()
                .unwrap()
                .run("Block.")
                .spawn();
        }
        while STARTED.load(Ordering::SeqCst) < 512 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let agent = Agent::builder(script().text("Hi.")).build().unwrap();
        agent
            .run("Hi.")
            .conversation(&open(&folder).await.unwrap())
            .await
            .unwrap()
    };
    let outcome =
        runtime.block_on(async { tokio::time::timeout(Duration::from_secs(120), scene).await });
    assert_eq!(outcome.expect("the store is starved").text(), "Hi.");
}
