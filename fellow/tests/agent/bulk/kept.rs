//! A result that is cut is kept whole, and `read_result` reads it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use fellow::{
    Agent, AgentBuilder, Client, Command, Context, Conversation, Error, FileStore, Lease, Role,
    Store,
};
use serde_json::{Value, json};

use super::offered;
use crate::fixtures::*;

const FIRST: &str = "call00001";

/// One line of JSON, of about 100 kB, with letters of two bytes.
fn rows() -> String {
    let rows = (0..3_000).map(|row| json!({"row": row, "name": format!("Zoë {row} hunter2")}));
    Value::from_iter(rows).to_string()
}

fn lister(client: impl Client) -> AgentBuilder {
    let list = |_: Numbered, _: Context| async { rows() };
    Agent::builder(Checked(client)).commands(Command::new("list", "Lists.", list).read_only())
}

async fn list_in(chat: &Conversation) {
    let agent = lister(script().call("list", n(0)).text("Done."))
        .build()
        .unwrap();
    agent.run("List.").conversation(chat).await.unwrap();
}

async fn read(chat: &Conversation, arguments: Value) -> String {
    let agent = lister(script().call("read_result", arguments).text("Done."));
    agent
        .build()
        .unwrap()
        .run("Read.")
        .conversation(chat)
        .await
        .unwrap();
    results(chat).pop().unwrap()
}

async fn has_the_middle(chat: &Conversation) -> bool {
    let found = read(chat, json!({"call": FIRST, "find": "ZOë 1500 "})).await;
    found.contains(r#"{"row":1500,"#)
}

#[tokio::test]
async fn a_model_that_follows_the_notes_reads_every_byte_as_the_hooks_left_it() {
    let follower = model(|request| {
        let last = request.messages().last().unwrap();
        let names: Vec<_> = request.commands().iter().map(|spec| spec.name()).collect();
        if last.role() == Role::User {
            assert_eq!(names, ["list"]);
            return Ok(calls([("list", n(0))]));
        }
        assert_eq!(names, ["list", "read_result"]);
        assert!(last.text().len() <= 5_000);
        let text = last.text();
        let Some((_, next)) = text.split_once("call read_result ") else {
            return Ok(says("Done."));
        };
        let arguments = &next[..=next.find('}').unwrap()];
        Ok(calls([("read_result", arguments.parse().unwrap())]))
    });
    let agent = lister(follower)
        .max_output(5_000)
        .map_output(|_, output| output.map_text(|text| text.replace("hunter2", "***")))
        .build()
        .unwrap();
    let results = results(agent.run("List.").await.unwrap().conversation());
    let pages = results.iter().map(|page| page.split_once("\n[").unwrap().0);
    assert_eq!(pages.collect::<String>(), rows().replace("hunter2", "***"));
}

#[tokio::test]
async fn a_wrong_id_or_offset_is_explained_and_matches_are_paged() {
    let chat = Conversation::new();
    list_in(&chat).await;
    let wrong = read(&chat, json!({"call": "list"})).await;
    assert_has(&wrong, &["no earlier call", "call00001: list {\"n\":0}"]);
    let past = read(&chat, json!({"call": FIRST, "offset": usize::MAX})).await;
    assert_has(
        &past,
        &["[ERROR]", &format!("ends at byte {}", rows().len())],
    );
    let many = read(&chat, json!({"call": FIRST, "find": "row"})).await;
    assert_has(&many, &["more matches", "\"offset\""]);
    assert!(!many.contains("bytes cut"));
    assert_has(
        &read(&chat, json!({"call": FIRST, "find": "whale"})).await,
        &["[No match."],
    );
}

#[tokio::test]
async fn only_so_much_is_kept() {
    let client = script()
        .call("list", n(0))
        .call("read_result", json!({"call": FIRST, "offset": 39_000}))
        .text("Done.");
    let agent = lister(client).max_kept_output(40_000).build().unwrap();
    let page = results(agent.run("List.").await.unwrap().conversation()).remove(1);
    assert_has(&page, &["Only the first 40000 bytes"]);

    let client = script().call("list", n(0)).text("Done.");
    let agent = lister(client.clone()).max_kept_output(0).build().unwrap();
    agent.run("List.").await.unwrap();
    let last = &client.requests()[1];
    assert!(offered(last) == ["list"] && !last.last_text().contains("read_result"));
}

/// A store of the host's own, which counts its reads.
#[derive(Clone)]
struct Counting(FileStore, Arc<AtomicUsize>);

#[fellow::async_trait]
impl Store for Counting {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        let records = self.0.read(id, from).await?;
        let has_it_first = records.first().is_some_and(|first| first.len() > 100_000);
        self.1.fetch_add(has_it_first.into(), SeqCst);
        Ok(records)
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        self.0.acquire(id).await
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.0.list().await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.0.delete(id).await
    }
}

#[tokio::test]
async fn a_stored_result_is_read_back_and_not_held_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let store = Counting(FileStore::new(&folder), Arc::default());
    let open = async || Conversation::open(store.clone(), "chat").await.unwrap();
    let stale = open().await;
    let chat = open().await;
    list_in(&chat).await;
    for (handle, reads) in [chat, open().await, stale].iter().zip(1..) {
        assert!(has_the_middle(handle).await);
        assert_eq!(store.1.load(SeqCst), reads);
    }
}

#[tokio::test]
async fn it_goes_along_with_copies_and_forks_and_away_with_its_conversation() {
    let folder = tempfile::tempdir().unwrap();
    let store = FileStore::new(&folder);
    let in_memory = Conversation::new();
    list_in(&in_memory).await;
    let chat = in_memory.copy_to(store.clone(), "first").await.unwrap();
    let copy = chat.copy_to(store.clone(), "copy").await.unwrap();
    let fork = chat.fork(1).unwrap();
    assert!(has_the_middle(&fork).await);
    let stored_fork = fork.move_to(store.clone(), "fork").await.unwrap();
    let orphan = chat.fork(1).unwrap();

    store.delete("first").await.unwrap();
    list_in(&Conversation::open(store, "first").await.unwrap()).await;
    assert!(has_the_middle(&copy).await && has_the_middle(&stored_fork).await);
    assert_has(
        &read(&orphan, json!({"call": FIRST})).await,
        &["no longer stored"],
    );
}

#[tokio::test]
async fn a_rewind_leaves_it_behind() {
    let chat = Conversation::new();
    list_in(&chat).await;
    chat.rewind(0, "Forget that.").await.unwrap();
    assert_has(
        &read(&chat, json!({"call": FIRST})).await,
        &["no earlier call"],
    );
}

#[tokio::test]
async fn a_call_that_takes_the_result_of_one_that_was_left_behind_gets_all_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Conversation::open(FileStore::new(&folder), "chat");
    let exports = script().call("export", n(0)).text("Done.");
    let export = |_: Numbered, _: Context| async { rows() };
    let agent = Agent::builder(exports.call("export", n(0)).text("Done."));
    let agent = agent.commands(Command::new("export", "Exports.", export));
    let agent = agent.build().unwrap();
    let chat = open().await.unwrap();
    agent.run("Export.").conversation(&chat).await.unwrap();
    chat.rewind(0, "Export.").await.unwrap();

    let chat = open().await.unwrap();
    agent.resume(&chat).await.unwrap();
    assert_has(&results(&chat)[0], &["not run again"]);
    let id = chat
        .history()
        .iter()
        .find_map(|it| Some(it.call_id()?.to_owned()));
    let found = read(&chat, json!({"call": id, "find": "Zoë 1500 "})).await;
    assert_has(&found, &[r#"{"row":1500,"#]);
}

#[tokio::test]
async fn it_reaches_what_a_summary_has_replaced() {
    let steps = AtomicUsize::new(0);
    let client = model(move |request| {
        if request.commands().is_empty() {
            return Ok(says("Some were listed."));
        }
        let has_reader = request
            .commands()
            .iter()
            .any(|it| it.name() == "read_result");
        Ok(match steps.load(SeqCst) {
            100 => {
                steps.store(101, SeqCst);
                calls([("read_result", json!({"call": "same"}))])
            }
            101 => says("Done."),
            _ if has_reader => {
                steps.store(100, SeqCst);
                calls([("read_result", json!({"find": "page 0"}))])
            }
            _ => calls([("page", json!({"n": steps.fetch_add(1, SeqCst)}))]),
        })
    });
    let page = |args: Numbered, _: Context| async move { format!("page {};", args.n).repeat(200) };
    let agent = Agent::builder(client).commands(Command::new("page", "Reads.", page));
    let outcome = agent
        .context_budget(4_000)
        .build()
        .unwrap()
        .run("Read.")
        .await
        .unwrap();
    let mut results = results(outcome.conversation());
    assert!(results.pop().unwrap().starts_with(&"page 0;".repeat(200)));
    let listed = results.pop().unwrap();
    assert_eq!(
        listed,
        "The earlier calls, by id:\nsame: page {\"n\":0}, 1400 bytes"
    );
}

#[tokio::test]
async fn a_sub_agent_reads_its_own_results_and_no_others() {
    let wanted = json!({"call": FIRST, "find": "Zoë 1500 "});
    let inner = script()
        .call("list", n(0))
        .call("read_result", &wanted)
        .text("Seen.");
    let clerk = lister(inner.clone())
        .build()
        .unwrap()
        .into_command("clerk", "Lists.");
    let outer = script()
        .call("clerk", json!({"task": "List."}))
        .call("read_result", json!({"call": "call00001/call00001"}))
        .text("Done.");
    let agent = Agent::builder(outer.clone())
        .commands(clerk)
        .build()
        .unwrap();
    agent.run("List.").await.unwrap();
    assert_has(
        &inner.requests()[1].last_text(),
        &[r#"{"call":"call00001","#],
    );
    assert_has(&inner.requests()[2].last_text(), &[r#"{"row":1500,"#]);
    assert_eq!(offered(&outer.requests()[1]), ["clerk"]);
    assert_has(&outer.requests()[2].last_text(), &["no earlier call"]);
}

#[tokio::test]
async fn a_command_of_the_hosts_keeps_the_name() {
    let client = script()
        .call("list", n(0))
        .call("read_result", n(1))
        .text("Done.");
    let own = Command::new("read_result", "Reads.", |_: Numbered, _: Context| async {
        "own"
    });
    let agent = lister(client).commands(own).build().unwrap();
    let results = results(agent.run("List.").await.unwrap().conversation());
    assert!(!results[0].contains("read_result") && results[1] == "own");
}
