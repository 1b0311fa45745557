//! One process of the fleet. It resumes whatever conversation it can get, and keeps a ledger.

use std::{
    collections::HashSet,
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{
    Agent, Call, Client, Context, Conversation, Error, ErrorKind, Label, Lease, Message,
    PostgresStore, Reply, Request, State, Stop, Store, command, commands,
};
use serde::{Deserialize, Serialize};
use tokio::{task::JoinSet, time::sleep};

use crate::fixtures::SHORT_LEASE;

pub(crate) const EFFECTS_EACH: usize = 5;
pub(crate) const RUNS_AT_ONCE: usize = 8;

/// A line of the ledger, which all replicas append to.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Fact {
    AtGate {
        id: String,
        process: u32,
    },
    Effect {
        id: String,
        number: usize,
    },
    Acknowledged {
        id: String,
        position: usize,
        records: Vec<String>,
    },
    LostLease,
    Finished {
        id: String,
    },
}

#[derive(Clone)]
struct Ledger(Arc<File>);

impl Ledger {
    fn note(&self, fact: Fact) {
        // The line end comes first too, in case a process was killed halfway through a line.
        let line = format!("\n{}\n", serde_json::to_string(&fact).unwrap());
        (&*self.0).write_all(line.as_bytes()).unwrap();
    }
}

/// A wave's conversations wait after their first effect, and after their last, until the test makes
/// this file. So however slow the machine, a blow falls on runs that are under way.
pub(crate) fn gate(folder: &Path, id: &str, effects: usize) -> PathBuf {
    folder.join(format!("gate-{}-{effects}", id.split('-').next().unwrap()))
}

pub(crate) async fn serve(url: &str, folder: &Path) {
    let ledger = Ledger(Arc::new(
        File::options()
            .append(true)
            .open(folder.join("ledger"))
            .unwrap(),
    ));
    let store = loop {
        match PostgresStore::builder()
            .lease_time(SHORT_LEASE)
            .connect(url)
            .await
        {
            Err(error) if error.is_retryable() => sleep(Duration::from_millis(100)).await,
            connected => {
                break Witness {
                    inner: connected.unwrap(),
                    ledger: ledger.clone(),
                };
            }
        }
    };
    let model = Model {
        folder: folder.to_owned(),
        ledger: ledger.clone(),
    };
    let agent = Agent::builder(model)
        .commands(commands![effect])
        .state(ledger)
        .build()
        .unwrap();
    let finished = Arc::default();
    let workers =
        (0..RUNS_AT_ONCE).map(|_| work(agent.clone(), store.clone(), Arc::clone(&finished)));
    workers.collect::<JoinSet<_>>().join_all().await;
}

async fn work(agent: Agent, store: Witness<PostgresStore>, finished: Arc<Mutex<HashSet<String>>>) {
    loop {
        let mut ids = store.list().await.unwrap_or_default();
        ids.retain(|id| !finished.lock().unwrap().contains(id));
        fastrand::shuffle(&mut ids);
        for id in ids {
            let run = async {
                agent
                    .resume(&Conversation::open(store.clone(), &id).await?)
                    .await
            };
            match run.await {
                Ok(outcome) => {
                    assert_eq!(outcome.stop(), Stop::Finished);
                    finished.lock().unwrap().insert(id.clone());
                    store.ledger.note(Fact::Finished { id });
                }
                Err(error) if error.message().contains("is busy") => {}
                Err(error) if error.kind() == ErrorKind::Busy => store.ledger.note(Fact::LostLease),
                Err(error) => assert!(error.is_retryable(), "{error:?}"),
            }
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// Asks for effects 0 to 4 in turn, and never for one again. The prompt is the conversation's id.
struct Model {
    folder: PathBuf,
    ledger: Ledger,
}

#[fellow::async_trait]
impl Client for Model {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let id = request.messages()[0].text();
        let number = request.messages().len() / 2;
        if matches!(number, 1 | EFFECTS_EACH) {
            self.ledger.note(Fact::AtGate {
                id: id.to_string(),
                process: std::process::id(),
            });
            while !gate(&self.folder, &id, number).exists() {
                sleep(Duration::from_millis(10)).await;
            }
        }
        sleep(Duration::from_millis(fastrand::u64(..40))).await;
        let call = Call::new("", "effect", format!(r#"{{"number": {number}}}"#));
        Ok(Reply::new(match number {
            EFFECTS_EACH => Message::assistant("done"),
            _ => Message::assistant("").with_call(call),
        }))
    }
}

#[fellow::input]
struct EffectInput {
    /// Which of the conversation's effects this is
    number: usize,
}

/// Does something that must never be done twice.
#[command(distinct_by = "number")]
async fn effect(args: EffectInput, context: &Context, ledger: State<Ledger>) -> String {
    sleep(Duration::from_millis(fastrand::u64(..40))).await;
    ledger.note(Fact::Effect {
        id: context.task(),
        number: args.number,
    });
    sleep(Duration::from_millis(fastrand::u64(..100))).await;
    format!("did {}", args.number)
}

/// Notes every append that the store said had succeeded.
#[derive(Clone)]
struct Witness<T> {
    inner: T,
    ledger: Ledger,
}

#[fellow::async_trait]
impl Store for Witness<PostgresStore> {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        self.inner.read(id, from).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        let inner = (id.to_owned(), self.inner.acquire(id).await?);
        Ok(Box::new(Witness {
            inner,
            ledger: self.ledger.clone(),
        }))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.inner.list().await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.inner.delete(id).await
    }
}

#[fellow::async_trait]
impl Lease for Witness<(String, Box<dyn Lease>)> {
    async fn append(&self, _: u64, _: Vec<String>) -> Result<(), Error> {
        panic!("Fellow labels every append");
    }

    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        let (id, lease) = &self.inner;
        lease
            .append_labelled(position, records.clone(), label)
            .await?;
        self.ledger.note(Fact::Acknowledged {
            id: id.clone(),
            position: position as usize,
            records,
        });
        Ok(())
    }

    async fn lost(&self) {
        self.inner.1.lost().await
    }

    async fn release(self: Box<Self>) {
        self.inner.1.release().await
    }
}
