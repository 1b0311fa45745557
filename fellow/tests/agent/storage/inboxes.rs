//! The inboxes of a `FileStore`, and what the suite says of a store that has only part of one.

use std::{fs, io::Write, time::Duration};

use fellow::{
    Conversation, ConversationQuery, ConversationStatus, Error, ErrorKind, FileStore, InboxItem,
    Label, Lease, Store, testing::check_store,
};
use tempfile::tempdir;
use tokio::time::{Instant, sleep};

fn item(id: &str) -> InboxItem {
    InboxItem::new(id, "{}", false)
}

/// A store that forwards all methods but one, which it leaves as the default has it.
struct Lacking<T>(T, &'static str);

#[fellow::async_trait]
impl Store for Lacking<FileStore> {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        self.0.read(id, from).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        Ok(Box::new(Lacking(self.0.acquire(id).await?, self.1)))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.0.list().await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.0.delete(id).await
    }

    async fn post(&self, id: &str, item: &InboxItem) -> Result<(), Error> {
        self.0.post(id, item).await
    }

    async fn inbox(&self, id: &str) -> Result<Vec<InboxItem>, Error> {
        match self.1 {
            "inbox" => Ok(Vec::new()),
            _ => self.0.inbox(id).await,
        }
    }
}

#[fellow::async_trait]
impl Lease for Lacking<Box<dyn Lease>> {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        self.0.append(position, records).await
    }

    async fn append_unless_cancelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<bool, Error> {
        if self.1 == "append_unless_cancelled" {
            return self.append(position, records).await.map(|()| true);
        }
        let appended = self.0.append_unless_cancelled(position, records, label);
        appended.await
    }

    async fn wait_for_inbox(&self) {
        match self.1 {
            "wait_for_inbox" => std::future::pending().await,
            _ => self.0.wait_for_inbox().await,
        }
    }

    async fn remove_from_inbox(&self, ids: &[String]) -> Result<(), Error> {
        match self.1 {
            "remove_from_inbox" => Ok(()),
            _ => self.0.remove_from_inbox(ids).await,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_suite_names_the_method_that_a_store_with_an_inbox_lacks() {
    for method in [
        "inbox",
        "append_unless_cancelled",
        "wait_for_inbox",
        "remove_from_inbox",
    ] {
        let folder = tempdir().unwrap();
        let checked = tokio::spawn(check_store(Lacking(FileStore::new(&folder), method)));
        let complaint = checked.await.unwrap_err().to_string();
        assert!(complaint.contains(&format!("`{method}`")), "{complaint}");
    }
}

#[tokio::test]
async fn an_inbox_with_the_default_ways_to_find_passes_the_suite() {
    let folder = tempdir().unwrap();
    check_store(Lacking(FileStore::new(&folder), "nothing")).await;
}

#[tokio::test(start_paused = true)]
async fn a_clone_wakes_at_once_and_another_store_within_a_tenth_of_a_second() {
    let folder = tempdir().unwrap();
    let store = FileStore::new(&folder);
    for (name, sender, longest) in [
        ("own", store.clone(), 0),
        ("other", FileStore::new(&folder), 101),
    ] {
        let longest = Duration::from_millis(longest);
        let chat = Conversation::open(sender.clone(), name).await.unwrap();
        let start = Instant::now();
        tokio::join!(biased; store.wait_for_due(), chat.push("Hi."))
            .1
            .unwrap();
        assert!(start.elapsed() <= longest, "{name}");

        let lease = store.acquire(name).await.unwrap();
        let item = item("a");
        let start = Instant::now();
        let (_, posted) = tokio::join!(biased; lease.wait_for_inbox(), sender.post(name, &item));
        posted.unwrap();
        assert!(start.elapsed() <= longest, "{name}");
    }
}

#[tokio::test]
async fn a_post_that_was_cut_short_is_no_item_and_spoils_no_other() {
    let folder = tempdir().unwrap();
    let store = FileStore::new(&folder);
    let chat = Conversation::open(store.clone(), "chat").await.unwrap();
    chat.set_metadata("user", "ada").await.unwrap();
    store.post("chat", &item("a")).await.unwrap();
    let path = folder.path().join(".inbox/chat.jsonl");
    let line = fs::read(&path).unwrap();

    fs::write(&path, &line[..9]).unwrap();
    let page = store.find(&ConversationQuery::new()).await.unwrap();
    assert_eq!(page.conversations()[0].status(), ConversationStatus::Idle);
    for end in 0..line.len() - 1 {
        fs::write(&path, [&line, &line[..end]].concat()).unwrap();
        store.post("chat", &item("b")).await.unwrap();
        assert_eq!(store.inbox("chat").await.unwrap(), [item("a"), item("b")]);
    }
}

#[tokio::test]
async fn a_damaged_inbox_is_named_and_lets_no_effect_start() {
    let folder = tempdir().unwrap();
    let store = FileStore::new(&folder);
    store.post("chat", &item("a")).await.unwrap();
    fs::write(folder.path().join(".inbox/chat.jsonl"), "{oops\n").unwrap();
    let error = store.inbox("chat").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreadable);
    assert!(error.message().contains("line 1 of"), "{error}");

    let lease = store.acquire("chat").await.unwrap();
    let label = Label::default();
    let started = lease.append_unless_cancelled(0, vec!["{}".into()], &label);
    started.await.unwrap_err();
    assert!(store.read("chat", 0).await.unwrap().is_empty());
}

#[cfg(unix)]
#[tokio::test]
async fn a_cancellation_waits_for_the_start_that_is_being_written() {
    let folder = tempdir().unwrap();
    let store = FileStore::new(&folder);
    // This stands for a process that has begun its line, and has found no cancellation.
    let mut journal = fs::File::create(folder.path().join("chat.jsonl")).unwrap();
    journal.lock().unwrap();
    journal.write_all(b"{").unwrap();

    let cancelling = async {
        let cancellation = InboxItem::new("a", "{}", true);
        store.post("chat", &cancellation).await.unwrap();
        store.read("chat", 0).await.unwrap()
    };
    let ending_the_line = async {
        while store.inbox("chat").await.unwrap().is_empty() {}
        sleep(Duration::from_millis(200)).await;
        journal.write_all(b"}\n").unwrap();
    };
    assert_eq!(tokio::join!(cancelling, ending_the_line).0, ["{}"]);
}
