//! Finding and watching conversations, in files and through the defaults of `Store`.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, SystemTime},
};

use fellow::{
    Conversation, ConversationQuery, ConversationStatus, Error, ErrorKind, FileStore, Lease,
    PageCursor, Store, testing::check_store,
};
use tempfile::tempdir;

use super::{VERSION_1, folder_with};

/// A store that was written before `find` and `read_when_changed` were there.
struct Minimal(FileStore);

struct MinimalLease(Box<dyn Lease>);

#[fellow::async_trait]
impl Store for Minimal {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        self.0.read(id, from).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        Ok(Box::new(MinimalLease(self.0.acquire(id).await?)))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.0.list().await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.0.delete(id).await
    }
}

#[fellow::async_trait]
impl Lease for MinimalLease {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        self.0.append(position, records).await
    }
}

async fn statuses(store: &impl Store) -> Vec<ConversationStatus> {
    let page = store.find(&ConversationQuery::new()).await.unwrap();
    page.conversations()
        .iter()
        .map(|found| found.status())
        .collect()
}

#[tokio::test]
async fn the_defaults_pass_the_suite() {
    let folder = tempdir().unwrap();
    check_store(Minimal(FileStore::new(&folder))).await;
}

#[tokio::test]
async fn a_version_1_file_is_found_and_left_as_it_is() {
    let folder = folder_with(VERSION_1);
    let store = FileStore::new(&folder);
    assert_eq!(
        statuses(&Minimal(store.clone())).await,
        [ConversationStatus::Waiting]
    );
    assert_eq!(statuses(&store).await, [ConversationStatus::Waiting]);

    let journal = folder.path().join("chat.jsonl");
    let page = store.find(&ConversationQuery::new()).await.unwrap();
    let found = &page.conversations()[0];
    assert_eq!(found.created_at(), None);
    assert_eq!(
        found.updated_at(),
        journal.metadata().unwrap().modified().ok()
    );
    assert_eq!(fs::read_to_string(journal).unwrap(), VERSION_1);
}

#[tokio::test]
async fn a_journal_is_read_only_while_it_has_no_label_that_holds() {
    let folder = folder_with(VERSION_1);
    let store = FileStore::new(&folder);
    let journal = folder.path().join("chat.jsonl");
    let modified = journal.metadata().unwrap().modified().unwrap();
    let set_modified = |time| {
        let file = fs::File::options().write(true).open(&journal).unwrap();
        file.set_modified(time).unwrap();
    };
    statuses(&store).await;

    fs::write(&journal, VERSION_1.replace('{', "?")).unwrap();
    set_modified(modified);
    assert_eq!(statuses(&store).await, [ConversationStatus::Waiting]);
    set_modified(modified + Duration::from_secs(5));
    assert_eq!(statuses(&store).await, [ConversationStatus::Idle]);

    fs::write(&journal, VERSION_1).unwrap();
    fs::write(folder.path().join("chat.label"), "{\"jour").unwrap();
    assert_eq!(statuses(&store).await, [ConversationStatus::Waiting]);

    store.delete("chat").await.unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[tokio::test]
async fn conversations_of_one_time_are_each_on_one_page() {
    let folder = tempdir().unwrap();
    let ids = ["e", "d", "c", "b", "a"];
    for id in ids {
        let path = folder.path().join(format!("{id}.jsonl"));
        fs::write(&path, VERSION_1).unwrap();
        let file = fs::File::options().write(true).open(path).unwrap();
        let time = SystemTime::UNIX_EPOCH + Duration::new(1_700_000_000, 123_456_700);
        file.set_modified(time).unwrap();
    }
    let store = FileStore::new(&folder);
    let mut query = ConversationQuery::new().limit(2);
    let mut pages = Vec::new();
    loop {
        let page = store.find(&query).await.unwrap();
        pages.push(
            page.conversations()
                .iter()
                .map(|found| found.id())
                .collect::<String>(),
        );
        let Some(cursor) = page.next() else { break };
        query = query.after(cursor.to_string().parse().unwrap());
    }
    assert_eq!(pages, ["ed", "cb", "a"]);
}

#[test]
fn text_that_is_no_cursor_is_refused() {
    for text in [
        "",
        "1",
        "x.YQ",
        "-1.YQ",
        "1.???",
        "1._w",
        "18446744073709551615.YQ",
    ] {
        let error = text.parse::<PageCursor>().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup, "{text}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn finding_never_makes_a_conversation_busy() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let folder = folder_with(VERSION_1);
    let store = FileStore::new(&folder);
    let finder = store.clone();
    let finding = tokio::spawn(async move {
        while !IS_DONE.load(Ordering::SeqCst) {
            assert_eq!(statuses(&finder).await.len(), 1);
        }
    });
    for _ in 0..1000 {
        store.acquire("chat").await.unwrap().release().await;
    }
    IS_DONE.store(true, Ordering::SeqCst);
    finding.await.unwrap();
}

#[test]
fn watchers_outlast_the_runtime_of_the_first_of_them() {
    let folder = tempdir().unwrap();
    let store = FileStore::new(&folder);
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    let watch = |store: FileStore| async move { store.read_when_changed("chat", 0, 0).await };

    let first = runtime();
    first.spawn(watch(store.clone()));
    std::thread::sleep(Duration::from_millis(100));
    let second = runtime();
    let watcher = second.spawn(watch(store.clone()));
    std::thread::sleep(Duration::from_millis(100));
    drop(first);

    second.block_on(async {
        let chat = Conversation::open(store, "chat").await.unwrap();
        chat.push("Hi.").await.unwrap();
        let seen = tokio::time::timeout(Duration::from_secs(60), watcher).await;
        assert!(!seen.unwrap().unwrap().unwrap().is_empty());
    });
}
