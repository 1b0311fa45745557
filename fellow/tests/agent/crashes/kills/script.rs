//! A script refunds 300 customers and mails each, and is killed at 100 points on its way.

use std::{fs, io::Write, path::Path, time::Duration};

use fellow::{Agent, Command, Context, Message, Scripts, Stop, policy::RequireUserConfirmation};
use serde_json::json;

use super::harness::{Backend, Harness, Job, Kill, Model, Numbered, Points, calling};

const CUSTOMERS: usize = 300;
const KILLS: usize = 100;
const SCRIPT: &str = "
const done = await Promise.all(Array.from({length: 300}, async (_, n) => {
  await commands.refund({n});
  await commands.mail({n});
}));
return done.length;";

fn lines_in(books: &Path) -> Vec<String> {
    let text = fs::read_to_string(books).unwrap_or_default();
    text.lines().map(String::from).collect()
}

/// A command that writes a line for each effect, and can look it up by its key.
fn service(name: &str, job: &Job, points: &Points) -> Command {
    let books = job.folder.join(name);
    let own = books.clone();
    let points = points.clone();
    let act = move |args: Numbered, context: Context| {
        points.pass();
        let file = fs::File::options().create(true).append(true).open(&own);
        let line = format!("{} {}\n", args.n, context.idempotency_key());
        file.unwrap().write_all(line.as_bytes()).unwrap();
        points.pass();
        async { "done" }
    };
    let find = move |args: Numbered, context: Context| {
        let line = format!("{} {}", args.n, context.idempotency_key());
        let found = Some("done").filter(|_| lines_in(&books).contains(&line));
        async move { Ok::<_, String>(found) }
    };
    Command::new(name, "Acts.", act).reconcile(find)
}

fn build(job: &Job, points: &Points) -> Agent {
    let model = Model(|_: &str, results: &[String]| match results.first() {
        None => calling("", "run_script", json!({"code": SCRIPT})),
        Some(result) => Message::assistant(result.clone()),
    });
    Agent::builder(model)
        .commands(service("refund", job, points).concurrency(8))
        .commands(service("mail", job, points))
        .policy_for("refund", RequireUserConfirmation::default())
        .scripts(Scripts::new())
        .build()
        .unwrap()
}

pub(crate) async fn each_customer_is_refunded_once_after_one_visit<B: Backend>() {
    let Some(harness) = Harness::<B>::start(build).await else {
        return;
    };
    let job = harness.job("refunds");
    let mut random = fastrand::Rng::with_seed(31);
    let mut kill_within = |points: usize| {
        let after = random.usize(..points);
        let delay = Duration::from_micros(random.u64(..500));
        let delay = Some(delay).filter(|_| random.bool());
        harness.run_and_kill(&job, Kill { after, delay });
    };
    (0..5).for_each(|_| kill_within(4));
    let (chat, outcome) = harness.recover(&job).await;
    assert_eq!(outcome.pending().len(), CUSTOMERS);
    chat.approve_all(outcome.pending().iter().map(|call| call.id()))
        .await
        .unwrap();

    let customers_in = |name: &str| {
        let lines = lines_in(&job.folder.join(name)).into_iter();
        let mut customers: Vec<usize> = lines
            .map(|line| line.split(' ').next().unwrap().parse().unwrap())
            .collect();
        customers.sort_unstable();
        customers
    };
    (5..KILLS).for_each(|_| kill_within(24));
    let done = customers_in("refund").len() + customers_in("mail").len();
    assert!(
        (100..2 * CUSTOMERS).contains(&done),
        "the kills fell among {done} effects"
    );

    let (_, outcome) = harness.recover(&job).await;
    assert_eq!((outcome.stop(), outcome.text()), (Stop::Finished, "300"));
    for name in ["refund", "mail"] {
        assert_eq!(customers_in(name), Vec::from_iter(0..CUSTOMERS));
    }
}
