//! What is durable when, and what happens when the store fails.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use fellow::{Client, Conversation, Error, ErrorKind, Lease, Role, Stop, Store};
use serde_json::Value;

use crate::fixtures::*;

/// One conversation in memory. It notes each write among the effects, and fails one of them.
#[derive(Clone, Default)]
pub(crate) struct Shaky {
    records: Arc<Mutex<Vec<String>>>,
    effects: Effects,
    writes: Arc<AtomicUsize>,
    records_read: Arc<AtomicUsize>,
    is_full: Arc<AtomicBool>,
    /// How long an append takes.
    delay: Duration,
    /// The number of the write that fails, and whether it takes effect all the same.
    failure: Option<(usize, bool)>,
}

impl Shaky {
    pub(crate) fn failing_at(write: usize) -> Self {
        Self::default().with_failure_in(write)
    }

    /// The same store, whose write fails after this many more.
    pub(crate) fn with_failure_in(self, writes: usize) -> Self {
        let failure = Some((self.writes.load(Relaxed) + writes, false));
        Self { failure, ..self }
    }

    pub(crate) fn slow(delay: Duration) -> Self {
        Self {
            delay,
            ..Self::default()
        }
    }

    pub(crate) fn set_full(&self, is_full: bool) {
        self.is_full.store(is_full, Relaxed);
    }

    pub(crate) fn records_read(&self) -> usize {
        self.records_read.load(Relaxed)
    }

    fn write(&self, work: impl FnOnce()) -> Result<(), Error> {
        if self.is_full.load(Relaxed) {
            return Err(Error::new(ErrorKind::Store, "disk full"));
        }
        let number = self.writes.fetch_add(1, Relaxed);
        let failure = self.failure.filter(|&(failing, _)| failing == number);
        if failure.is_none_or(|(_, takes_effect)| takes_effect) {
            work();
        }
        failure.map_or(Ok(()), |_| Err(Error::new(ErrorKind::Store, "disk full")))
    }
}

#[fellow::async_trait]
impl Store for Shaky {
    async fn read(&self, _: &str, from: u64) -> Result<Vec<String>, Error> {
        let records = self.records.lock().unwrap();
        let read: Vec<_> = records.iter().skip(from as usize).cloned().collect();
        self.records_read.fetch_add(read.len(), Relaxed);
        Ok(read)
    }

    async fn acquire(&self, _: &str) -> Result<Box<dyn Lease>, Error> {
        Ok(Box::new(self.clone()))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    async fn delete(&self, _: &str) -> Result<(), Error> {
        Ok(())
    }
}

#[fellow::async_trait]
impl Lease for Shaky {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let mut stored = self.records.lock().unwrap();
        if stored.len() as u64 != position {
            return Err(Error::new(ErrorKind::Store, "wrong position"));
        }
        self.write(|| {
            for record in records {
                self.effects.add(
                    serde_json::from_str::<Value>(&record).unwrap()["type"]
                        .as_str()
                        .unwrap(),
                );
                stored.push(record);
            }
        })
    }

    async fn sync(&self) -> Result<(), Error> {
        self.write(|| self.effects.add("SYNC"))
    }
}

/// Looks at bill 1, pays bill 2, and is done.
fn biller(effects: &Effects) -> impl Client {
    let effects = effects.clone();
    model(move |request| {
        effects.add("request");
        Ok(
            match request
                .messages()
                .iter()
                .filter(|message| message.role() == Role::Tool)
                .count()
            {
                0 => calls([("look", n(1))]),
                1 => calls([("pay", n(2))]),
                _ => says("Done."),
            },
        )
    })
}

#[tokio::test]
async fn a_side_effect_is_synced_before_and_after_and_a_read_is_not() {
    let store = Shaky::default();
    let agent = clerk(biller(&store.effects), &store.effects)
        .build()
        .unwrap();
    agent
        .run("Go.")
        .conversation(&Conversation::open(store.clone(), "a").await.unwrap())
        .await
        .unwrap();
    assert_eq!(
        store.effects.list().join(", "),
        "conversation, prompt, commands, request, reply, call_made, look 1, call_finished, \
         request, reply, call_made, call_started, SYNC, pay 2, call_finished, SYNC, \
         request, reply, run_ended, SYNC"
    );
}

#[tokio::test]
async fn the_check_of_a_store_notices_a_wrong_one() {
    assert!(
        tokio::spawn(fellow::testing::check_store(Shaky::default()))
            .await
            .unwrap_err()
            .is_panic()
    );
}

#[tokio::test]
async fn a_reply_with_a_providers_id_is_known_again_after_a_write_that_only_seemed_to_fail() {
    let store = Shaky {
        failure: Some((2, true)),
        ..Shaky::default()
    };
    let client = model(|_| {
        Ok(calls([("look", n(1))])
            .with_response_id("reply-1")
            .with_response_model("m-1"))
    });
    let agent = clerk(client, &store.effects).build().unwrap();
    let chat = Conversation::open(store.clone(), "a").await.unwrap();
    agent.run("Go.").conversation(&chat).await.unwrap_err();
    assert_has(
        &store.effects.list().join(", "),
        &["reply, call_made, SYNC"],
    );
}

#[tokio::test]
async fn whichever_write_fails_the_run_ends_and_a_resume_does_nothing_twice() {
    let cases = (1..9)
        .flat_map(|write| [true, false].map(|took| [(write, took, true), (write, took, false)]));
    for (write, takes_effect, reopens) in cases.flatten() {
        let store = Shaky {
            failure: Some((write, takes_effect)),
            ..Shaky::default()
        };
        let open = async || Conversation::open(store.clone(), "a").await.unwrap();
        let agent = clerk(biller(&store.effects), &store.effects)
            .build()
            .unwrap();
        let chat = open().await;
        assert_eq!(
            agent
                .run("Go.")
                .conversation(&chat)
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Store
        );

        let chat = if reopens { open().await } else { chat };
        assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::Finished);
        assert_eq!(open().await.history(), chat.history());
        let effects = store.effects.list().join(", ");
        assert_eq!(effects.matches("pay 2").count(), 1, "{effects}");
        assert_has(&effects, &["call_started, SYNC, pay 2"]);
        assert_eq!(results(&chat), ["look 1 done", "pay 2 done"]);
    }
}
