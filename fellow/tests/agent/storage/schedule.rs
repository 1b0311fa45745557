//! How a worker finds what is due in a `FileStore`, and what it leaves alone.

use std::{fs, path::Path, time::Duration};

use fellow::{
    Agent, Context, Conversation, ConversationQuery, ConversationStatus, Error, FileStore,
    SpawnedWorker, Store, Worker, command, commands, testing::ScriptedClient,
};
use tempfile::tempdir;
use tokio::{
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    time::{advance, sleep, timeout},
};

use crate::fixtures::script;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A journal of the first release, with a prompt that has no answer.
const UNANSWERED: &str = r#"{"type":"conversation","version":1,"uid":"0123456789abcdef"}
{"type":"prompt","message":{"role":"user","content":"Hi"}}
"#;

/// Sleeps for a day.
#[command(resumable)]
async fn nap(context: &Context) -> Result<&'static str, Error> {
    context.sleep(DAY).await.map(|()| "Awake.")
}

fn sleeper(client: ScriptedClient) -> Agent {
    let agent = Agent::builder(client).commands(commands![nap]);
    agent.build().unwrap()
}

struct AtWork {
    worker: SpawnedWorker,
    answers: UnboundedReceiver<String>,
}

impl AtWork {
    async fn on(folder: impl AsRef<Path>, client: ScriptedClient) -> Self {
        let agent = sleeper(client);
        let (tell, answers) = unbounded_channel();
        let worker = Worker::new(FileStore::new(folder), move |chat| agent.resume(chat))
            .on_end(move |_, ended| {
                tell.send(ended.unwrap().text().to_owned()).unwrap();
                async {}
            })
            .spawn();
        sleep(Duration::from_secs(1)).await;
        Self { worker, answers }
    }

    async fn answer(&mut self) -> String {
        let answer = timeout(Duration::from_secs(60), self.answers.recv()).await;
        answer.expect("nothing was taken up").unwrap()
    }
}

async fn put_to_sleep(store: impl Store) {
    let chat = Conversation::open(store, "asleep").await.unwrap();
    let agent = sleeper(script().call("nap", "{}"));
    agent.run("Sleep.").conversation(&chat).await.unwrap();
}

fn files_in(folder: &Path) -> usize {
    if folder.is_file() {
        return 1;
    }
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| files_in(&entry.unwrap().path())).sum()
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_starts_finds_what_the_index_lacks() {
    let folder = tempdir().unwrap();
    // The second time, there is an index that knows nothing of the file.
    for name in ["released.jsonl", "restored.jsonl"] {
        fs::write(folder.path().join(name), UNANSWERED).unwrap();
        let mut at_work = AtWork::on(&folder, script().text(name)).await;
        assert_eq!(at_work.answer().await, name);
        at_work.worker.drain(DAY).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_outlasts_the_index() {
    let folder = tempdir().unwrap();
    put_to_sleep(FileStore::new(&folder)).await;
    assert!(!folder.path().join(".due").exists());
    let mut at_work = AtWork::on(&folder, script().text("Morning.")).await;
    fs::remove_dir_all(folder.path().join(".due")).unwrap();
    advance(DAY).await;
    assert_eq!(at_work.answer().await, "Morning.");
}

#[tokio::test(start_paused = true)]
async fn a_conversation_is_not_looked_at_before_its_deadline_and_then_leaves_no_entry() {
    let folder = tempdir().unwrap();
    let mut at_work = AtWork::on(&folder, script().text("Morning.")).await;
    put_to_sleep(FileStore::new(&folder)).await;
    // Any look would make the label again.
    let label = folder.path().join("asleep.label");
    fs::remove_file(&label).unwrap();
    advance(DAY - Duration::from_secs(20)).await;
    sleep(Duration::from_secs(5)).await;
    assert!(!label.exists());

    assert_eq!(at_work.answer().await, "Morning.");
    sleep(Duration::from_secs(1)).await;
    assert_eq!(files_in(&folder.path().join(".due")), 0);
}

#[tokio::test(start_paused = true)]
async fn what_a_writer_did_just_before_it_died_is_found_by_a_worker_that_was_there_already() {
    let folder = tempdir().unwrap();
    let mut at_work = AtWork::on(&folder, script().text("Found.")).await;
    let lease = FileStore::new(&folder).acquire("chat").await.unwrap();
    let journal = folder.path().join("chat.jsonl");
    // The lease never ends, and a new file that nobody has locked takes the journal's place. That must
    // be one step, since a worker that finds no journal, or an empty one, drops the lease's entry.
    std::mem::forget(lease);
    let unlocked = folder.path().join("unlocked");
    fs::write(&unlocked, UNANSWERED).unwrap();
    fs::rename(unlocked, journal).unwrap();
    assert_eq!(at_work.answer().await, "Found.");
}

#[tokio::test(start_paused = true)]
async fn a_deleted_conversation_leaves_nothing_behind() {
    let folder = tempdir().unwrap();
    AtWork::on(&folder, script()).await.worker.drain(DAY).await;
    let store = FileStore::new(&folder);
    put_to_sleep(store.clone()).await;
    assert_eq!(files_in(&folder.path().join(".due")), 1);
    store.delete("asleep").await.unwrap();
    assert_eq!(files_in(folder.path()), 0);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_has_passed_makes_a_conversation_interrupted() {
    let folder = tempdir().unwrap();
    let store = FileStore::new(&folder);
    put_to_sleep(store.clone()).await;
    let query = ConversationQuery::new().status(ConversationStatus::Interrupted);
    for expected in [0, 1] {
        let page = store.find(&query).await.unwrap();
        assert_eq!(page.conversations().len(), expected);
        advance(DAY + Duration::from_secs(60)).await;
    }
}
