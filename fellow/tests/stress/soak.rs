//! Many runs against a model that drops, stalls and garbles its replies, with nested calls,
//! approvals in the background, steering and watchers.

use std::{
    fs,
    sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use fellow::{
    Agent, Api, Client, Context, Conversation, Error, ErrorKind, Event, FileStore, Message, OpenAi,
    Outcome, Reply, Request, Run, Stop, Store, Usage, command, commands,
    policy::{Decision, Invocation},
};
use futures_util::{StreamExt, stream};
use tokio::{
    runtime::Handle,
    sync::oneshot,
    time::{sleep, timeout},
};

use crate::{
    capped::capped,
    flaky_model::{self, BILLS_PER_RUN},
    heap::live_kilobytes,
};

const WAVES: usize = 10;
const RUNS_PER_WAVE: usize = 1000;
const AT_ONCE: usize = 100;
const STALL: Duration = Duration::from_secs(1);
const HANG: Duration = Duration::from_secs(300);

const BILLS: usize = WAVES * RUNS_PER_WAVE * BILLS_PER_RUN;
static PAYMENTS: [AtomicU8; BILLS] = [const { AtomicU8::new(0) }; BILLS];
static PANICS: AtomicUsize = AtomicUsize::new(0);
static RESUMES: AtomicUsize = AtomicUsize::new(0);

#[fellow::input]
struct Bill {
    bill: usize,
}

/// Looks at a bill.
#[command(read_only)]
async fn look(args: Bill) -> String {
    format!("bill {} is open", args.bill)
}

/// Pays a bill.
#[command(resumable, distinct_by = "bill")]
async fn pay(args: Bill, ctx: &Context) -> String {
    let bill = serde_json::json!({"bill": args.bill});
    ctx.call("transfer", bill).await.to_string()
}

fn some_looks_wait(call: &Invocation, _: &Context) -> Decision {
    match call.input::<Bill>() {
        Some(bill) if bill.bill.is_multiple_of(7) => Decision::ask_in_background("Look?"),
        _ => Decision::Allow,
    }
}

/// Transfers the money.
#[command(distinct_by = "bill")]
async fn transfer(args: Bill) -> &'static str {
    PAYMENTS[args.bill].fetch_add(1, Relaxed);
    sleep(Duration::from_millis(5)).await;
    "paid"
}

fn agent(url: &str, api: Api, stream: bool) -> Agent {
    let client = OpenAi::builder("model")
        .base_url(url)
        .api_key("")
        .api(api)
        .stream(stream);
    let client = client
        .first_token_timeout(STALL)
        .idle_timeout(STALL)
        .build()
        .unwrap();
    Agent::builder(client)
        .commands(commands![look, pay, transfer])
        .policy_for("look", some_looks_wait)
        .max_retries(1)
        .build()
        .unwrap()
}

async fn streamed(run: Run) -> Result<Outcome, Error> {
    let mut events = run.stream();
    loop {
        if let Event::End { outcome, .. } = events.next().await.unwrap()? {
            return Ok(*outcome);
        }
    }
}

async fn steered(run: Run, moment: Duration, stops: bool) -> Result<Outcome, Error> {
    let run = run.spawn();
    let _never_read = run.events();
    sleep(moment / 10).await;
    run.steer("Hurry.");
    if stops {
        run.stop();
    }
    run.await
}

/// Follows the conversation, and checks that no position is missing, until it is told the last.
async fn watch(chat: Conversation, mut last: oneshot::Receiver<u64>) {
    let mut watch = chat.watch(0);
    let mut seen = 0;
    let mut end = None;
    while end.is_none_or(|end| seen < end) {
        tokio::select! {
            item = watch.next() => {
                seen += 1;
                assert_eq!(item.unwrap().unwrap().0, seen);
            }
            told = &mut last, if end.is_none() => end = Some(told.unwrap()),
        }
    }
    assert_eq!(Some(seen), end);
}

/// Resumes until the run is finished. The host itself drops some runs and cancels others.
async fn one_run(number: usize, agent: Agent, store: FileStore) {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let id = number.to_string();
    let open = async || Conversation::open(store.clone(), &id).await.unwrap();
    let is_stored = number.is_multiple_of(5);
    let mut chat = if is_stored {
        open().await
    } else {
        Conversation::new()
    };
    chat.push(&id).await.unwrap();
    let (tell_last, last) = oneshot::channel();
    let watcher = tokio::spawn(watch(chat.clone(), last));
    let answer = loop {
        let run = agent.resume(&chat);
        let moment = Duration::from_millis(random.u64(..300));
        let ended = match random.u8(..10) {
            0 => timeout(moment, run).await.ok(),
            1 => Some(run.cancel_on(sleep(moment)).await),
            2..5 => Some(streamed(run).await),
            5 => Some(steered(run, moment, random.bool()).await),
            _ => Some(run.await),
        };
        match ended {
            Some(Ok(outcome)) if outcome.stop() == Stop::Finished => match outcome.pending() {
                [] => break outcome,
                [call, ..] => chat.approve(call.id()).await.unwrap(),
            },
            Some(Ok(outcome)) => assert!(
                matches!(outcome.stop(), Stop::Cancelled | Stop::Stopped),
                "{:?}",
                outcome.pending()
            ),
            Some(Err(error)) => {
                use ErrorKind::{BadReply, Network, Timeout};
                assert!(
                    matches!(error.kind(), BadReply | Network | Timeout),
                    "{error}"
                );
                if is_stored {
                    chat = open().await;
                }
            }
            None => {}
        }
        RESUMES.fetch_add(1, Relaxed);
    };
    assert_eq!(answer.text(), format!("Run {number} is done."));
    tell_last.send(chat.position()).unwrap();
    watcher.await.unwrap();

    let messages = chat.messages();
    let known_paid = messages
        .iter()
        .filter(|message| message.text() == "paid")
        .count();
    let payments = &PAYMENTS[number * BILLS_PER_RUN..][..BILLS_PER_RUN];
    assert!(
        payments
            .iter()
            .filter(|paid| paid.load(Relaxed) > 0)
            .count()
            >= known_paid
    );
    if is_stored {
        assert_eq!(open().await.messages(), messages);
        store.delete(&id).await.unwrap();
    }
}

fn tasks_and_files() -> (usize, usize) {
    let files = fs::read_dir("/proc/self/fd").unwrap().count();
    (Handle::current().metrics().num_alive_tasks(), files)
}

/// A client of a provider that the price list has.
struct Listed;

#[fellow::async_trait]
impl Client for Listed {
    async fn complete(&self, _: Request<'_>) -> Result<Reply, Error> {
        Ok(Reply::new(Message::assistant("Hi.")).with_usage(Usage::new(1, 1)))
    }

    fn provider(&self) -> &str {
        "openai"
    }
}

/// With the feature `prices`, a process reads the list once, for its first reply, and keeps it.
async fn load_the_price_list() {
    let before = live_kilobytes();
    let agent = Agent::builder(Listed).build().unwrap();
    agent.run("Hello.").await.unwrap();
    eprintln!(
        "{} KB stay after a first reply",
        live_kilobytes().saturating_sub(before)
    );
}

async fn soak() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, Relaxed);
        report(panic);
    }));
    let (url, tally) = flaky_model::start().await;
    let folder = tempfile::tempdir().unwrap();
    let at_rest = tasks_and_files();
    let store = FileStore::new(&folder);
    let agents = [Api::Chat, Api::Responses].map(|api| [true, false].map(|s| agent(&url, api, s)));

    load_the_price_list().await;
    let at_start = live_kilobytes();
    let mut memory = Vec::new();
    for wave in 0..WAVES {
        let runs = (wave * RUNS_PER_WAVE..).take(RUNS_PER_WAVE).map(|number| {
            let agent = agents.as_flattened()[number % 4].clone();
            tokio::spawn(timeout(HANG, one_run(number, agent, store.clone())))
        });
        let check = async |ended: Result<Result<(), _>, _>| ended.unwrap().expect("a run hangs");
        stream::iter(runs)
            .buffer_unordered(AT_ONCE)
            .for_each(check)
            .await;

        // Each client keeps idle connections, which have a task and, in this process, two sockets.
        let (tasks, files) = tasks_and_files();
        assert!(
            tasks <= 4 * AT_ONCE && files <= at_rest.1 + 8 * AT_ONCE,
            "{tasks}, {files}"
        );
        memory.push(live_kilobytes());
        eprintln!(
            "wave {wave}: {} KB, {tasks} tasks, {files} files",
            memory[wave]
        );
    }
    drop(agents);
    let closing = async {
        while tasks_and_files() != at_rest {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(HANG, closing)
        .await
        .expect("tasks or files outlive the agents");
    let at_end = live_kilobytes();
    eprintln!("{at_start} KB before the runs, {at_end} KB after");

    let paid = |times| {
        PAYMENTS
            .iter()
            .filter(|paid| paid.load(Relaxed) == times)
            .count()
    };
    let tally = tally.lock().unwrap();
    eprintln!(
        "{tally:?}, {RESUMES:?} resumes, {} bills paid once, {} never",
        paid(1),
        paid(0)
    );
    assert_eq!(paid(0) + paid(1), BILLS, "a bill was paid twice");
    assert!(
        paid(0) < BILLS / 100,
        "only a run that is stopped may leave a bill unpaid"
    );
    assert!(
        [tally.dropped, tally.stalled, tally.garbled]
            .iter()
            .all(|n| n * 20 > tally.replies)
    );
    assert_eq!(PANICS.load(Relaxed), 0);
    // The idle connections vary from wave to wave, but a leak raises even the lowest readings.
    let early = memory[1..4].iter().max();
    let late = memory[WAVES - 3..].iter().min();
    assert!(
        *late.unwrap() < early.unwrap() + 1024,
        "memory grows: {memory:?}"
    );
    assert!(at_end < at_start + 256, "memory outlives the agents");
}

capped! {
    #[ignore = "takes minutes; .ci/slow/stress runs it"]
    async fn ten_thousand_runs(1000 MB, 1200 s) {
        soak().await;
    }
}
