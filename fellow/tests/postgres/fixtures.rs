//! Agents, stores and waiting.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use fellow::{
    Agent, AgentBuilder, Call, Client, Conversation, Error, ErrorKind, Lease, Message,
    PostgresStore, Reply, Request, State, Store, command, commands,
};
use tokio::{
    net::TcpSocket,
    time::{sleep, timeout},
};

/// Long enough to be renewed in time on a loaded machine, and short enough to wait out.
pub(crate) const SHORT_LEASE: Duration = Duration::from_secs(3);

pub(crate) async fn short_lease_store(url: &str) -> PostgresStore {
    PostgresStore::builder()
        .lease_time(SHORT_LEASE)
        .connect(url)
        .await
        .unwrap()
}

pub(crate) async fn open(store: &PostgresStore, id: &str) -> Conversation {
    Conversation::open(store.clone(), id).await.unwrap()
}

pub(crate) fn records(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| text.to_string()).collect()
}

/// How many of the records are entries of this type.
pub(crate) fn entries(journal: &[String], of_type: &str) -> usize {
    let start = format!(r#"{{"type":"{of_type}""#);
    journal
        .iter()
        .filter(|record| record.starts_with(&start))
        .count()
}

pub(crate) fn texts(conversation: &Conversation) -> Vec<String> {
    conversation
        .history()
        .iter()
        .map(|message| message.text().into_owned())
        .collect()
}

pub(crate) async fn soon<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    let done = timeout(Duration::from_secs(120), future).await;
    done.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

pub(crate) async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let polling = async {
        while !holds() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    soon(what, polling).await
}

pub(crate) async fn once_free<T>(attempt: impl AsyncFn() -> Result<T, Error>) -> T {
    let polling = async {
        loop {
            match attempt().await {
                Err(error) if error.kind() == ErrorKind::Busy => {}
                done => return done.unwrap(),
            }
            sleep(Duration::from_millis(50)).await;
        }
    };
    soon("a lease to end", polling).await
}

pub(crate) async fn take_over(store: &PostgresStore, id: &str) -> Box<dyn Lease> {
    once_free(async || store.acquire(id).await).await
}

/// Calls `pay` once and then says "done". It keeps no state, so any run can ask it.
struct Payer;

#[fellow::async_trait]
impl Client for Payer {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        Ok(Reply::new(match request.messages().len() {
            1 => Message::assistant("").with_call(Call::new("", "pay", "{}")),
            _ => Message::assistant("done"),
        }))
    }
}

/// The texts of a conversation with a paying agent in which all went well.
pub(crate) const PAID: [&str; 4] = ["go", "", "paid", "done"];

#[derive(Clone, Default)]
pub(crate) struct Payments(Arc<AtomicUsize>);

impl Payments {
    pub(crate) fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    pub(crate) fn agent(&self) -> AgentBuilder {
        Agent::builder(Payer)
            .commands(commands![pay])
            .state(self.clone())
    }
}

/// Pays.
#[command]
async fn pay(payments: State<Payments>) -> &'static str {
    payments.0.fetch_add(1, Ordering::SeqCst);
    "paid"
}

/// A loopback port that is ours, and on which nothing listens.
pub(crate) fn reserved_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}
