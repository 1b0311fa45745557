//! Payments to a bank on loopback, under a model that repeats whatever did not succeed.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use fellow::{Agent, Context, Message, Registry, State, Stop, command, commands};
use serde_json::json;

use super::harness::{Backend, Harness, Job, Model, Numbered, Points, ROUNDS, calling};

/// The agent makes the first half, and its sub-agent the second.
const PAYMENTS: usize = 6;
const PAID_ALREADY: &str = "that is paid already";

/// Books every charge that it gets, even under a key that it knows. It serves one connection after
/// the other, so what a dead process sent is booked before a later question is answered.
struct Bank {
    address: SocketAddr,
    /// Each payment's number and key.
    booked: Arc<Mutex<Vec<(usize, String)>>>,
}

impl Bank {
    fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let booked = Arc::<Mutex<Vec<(usize, String)>>>::default();
        let books = booked.clone();
        let serve = move |mut customer: TcpStream| {
            let mut line = String::new();
            BufReader::new(&customer).read_line(&mut line)?;
            let mut books = books.lock().unwrap();
            let answer = match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["charge", number, key] => {
                    books.push((number.parse().unwrap(), key.to_owned()));
                    "charged"
                }
                ["find", key] if books.iter().any(|(_, booked)| booked == key) => "charged",
                _ => "unknown",
            };
            writeln!(customer, "{answer}")
        };
        // A customer that dies is no fault of the bank's.
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|customer| drop(serve(customer)))
        });
        Self { address, booked }
    }

    fn serve(&self, job: &Job) {
        self.booked.lock().unwrap().clear();
        fs::write(job.folder.join("bank"), self.address.to_string()).unwrap();
    }

    fn payments(&self) -> Vec<usize> {
        let booked = self.booked.lock().unwrap();
        booked.iter().map(|(number, _)| *number).collect()
    }
}

#[derive(Clone)]
struct Teller {
    bank: SocketAddr,
    points: Points,
}

impl Teller {
    fn ask(&self, question: &str) -> io::Result<String> {
        self.points.pass();
        let mut bank = TcpStream::connect(self.bank)?;
        bank.write_all(format!("{question}\n").as_bytes())?;
        self.points.pass();
        let mut answer = String::new();
        BufReader::new(bank).read_line(&mut answer)?;
        Ok(answer.trim().to_owned())
    }
}

/// Charges a card.
#[command(distinct_by = "n")]
async fn charge(args: Numbered, ctx: &Context, teller: State<Teller>) -> io::Result<String> {
    teller.ask(&format!("charge {} {}", args.n, ctx.idempotency_key()))
}

async fn find_charge(_: Numbered, ctx: Context) -> io::Result<Option<String>> {
    let teller = ctx.state::<Teller>().unwrap();
    let answer = teller.ask(&format!("find {}", ctx.idempotency_key()))?;
    Ok(if answer == "charged" {
        Some(answer)
    } else {
        None
    })
}

/// The charge that comes next, from the payment `first` on, if one of this half is left.
fn next_charge(first: usize, results: &[String]) -> Option<Message> {
    let is_settled = |result: &&String| *result == "charged" || result.contains(PAID_ALREADY);
    let settled = results.iter().filter(is_settled).count();
    if settled == PAYMENTS / 2 {
        return None;
    }
    Some(calling("", "charge", json!({"n": first + settled})))
}

fn build(job: &Job, points: &Points, mut registry: Registry) -> Agent {
    let bank = fs::read_to_string(job.folder.join("bank")).unwrap();
    let teller = Teller {
        bank: bank.parse().unwrap(),
        points: points.clone(),
    };
    let done = || Message::assistant("All paid.");
    let clerk = Model(move |_: &str, results: &[String]| {
        next_charge(PAYMENTS / 2, results).unwrap_or_else(done)
    });
    let boss = Model(
        move |_: &str, results: &[String]| match next_charge(0, results) {
            Some(charge) => charge,
            None if results.last().unwrap().starts_with("All paid.") => done(),
            None => calling("", "clerk", json!({"task": "Pay the rest."})),
        },
    );
    let clerk = Agent::builder(clerk)
        .commands(registry.clone())
        .state(teller.clone());
    registry.add(clerk.build().unwrap().into_command("clerk", "Pays."));
    Agent::builder(boss)
        .commands(registry)
        .state(teller)
        .build()
        .unwrap()
}

/// Kills and recovers each round, as a person who looks at the bank's books before each decision.
/// Gives how often that person was asked.
async fn questions_in_all_rounds<B: Backend>(mut harness: Harness<B>) -> usize {
    let bank = Bank::open();
    let rehearsal = harness.job("rehearsal");
    bank.serve(&rehearsal);
    harness.rehearse(&rehearsal).await;

    let mut questions = 0;
    for round in 0..ROUNDS {
        let job = harness.job(round);
        bank.serve(&job);
        for kill in harness.kills_of(round) {
            harness.run_and_kill(&job, kill);
        }
        let (chat, mut outcome) = harness.recover(&job).await;
        if let [call] = &chat.pending()[..] {
            questions += 1;
            let number = call.arguments()["n"].as_u64().unwrap() as usize;
            if bank.payments().contains(&number) {
                chat.deny(call.id(), PAID_ALREADY).await.unwrap();
            } else {
                chat.approve(call.id()).await.unwrap();
            }
            outcome = harness.recover(&job).await.1;
        }
        let case = format!("round {round}: {:#?}", harness.records(&job).await);
        assert_eq!(outcome.stop(), Stop::Finished, "{case}");
        assert_eq!(bank.payments(), Vec::from_iter(0..PAYMENTS), "{case}");
    }
    questions
}

pub(crate) async fn with_reconcile_each_is_made_once_and_nobody_is_asked<B: Backend>() {
    let build = |job: &Job, points: &Points| {
        build(
            job,
            points,
            Registry::from_iter([charge::command().reconcile(find_charge)]),
        )
    };
    if let Some(harness) = Harness::<B>::start(build).await {
        assert_eq!(questions_in_all_rounds(harness).await, 0);
    }
}

pub(crate) async fn without_reconcile_none_is_made_twice_unasked<B: Backend>() {
    let build = |job: &Job, points: &Points| build(job, points, commands![charge]);
    if let Some(harness) = Harness::<B>::start(build).await {
        assert!(questions_in_all_rounds(harness).await >= 4 * PAYMENTS);
    }
}
