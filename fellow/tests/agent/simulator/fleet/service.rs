//! The agent that a fleet's workers run, and what its handlers have really done.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fellow::{
    Agent, AgentBuilder, Client, Context, Error, Message, Reply, Request, Role, State, async_trait,
    command, commands,
    policy::{Decision, Invocation},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::plan::{Guard, Job, SIGNALS, Step};
use crate::{
    fixtures::{assert_valid, calls, says},
    service::store::SharedStore,
};

/// The job that takes every signal which is left.
pub(super) const COLLECT: usize = 999;

/// A job, and one of its steps.
pub(super) type Place = (usize, usize);

pub(super) struct World {
    jobs: Vec<Job>,
    state: Mutex<Seen>,
}

#[derive(Default)]
pub(super) struct Seen {
    pub(super) fault: Option<String>,
    pub(super) paid: BTreeSet<Place>,
    /// The payments whose approval has been given, and those whose denial has been confirmed.
    pub(super) approved: BTreeSet<Place>,
    pub(super) denied: BTreeSet<Place>,
    sleeps_begun: BTreeMap<Place, Instant>,
}

impl World {
    pub(super) fn new(jobs: &[Job]) -> Arc<Self> {
        Arc::new(Self {
            jobs: jobs.to_vec(),
            state: Mutex::default(),
        })
    }

    pub(super) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.state.lock().unwrap()
    }

    pub(super) fn check(&self, holds: bool, fault: impl FnOnce() -> String) {
        if !holds {
            self.seen().fault.get_or_insert_with(fault);
        }
    }

    fn guard(&self, (job, step): Place) -> Guard {
        match self.jobs[job].steps[step] {
            Step::Pay(guard) => guard,
            _ => Guard::Allows,
        }
    }
}

#[derive(Clone)]
struct Process {
    world: Arc<World>,
    store: SharedStore,
}

impl Process {
    /// It never completes in a process that has been killed.
    async fn work_for(&self, milliseconds: u64) {
        sleep(Duration::from_millis(milliseconds)).await;
        self.store.take_time().await;
    }
}

pub(super) fn place_in(arguments: &Value) -> Place {
    let number = |name: &str| arguments[name].as_u64().unwrap() as usize;
    (number("job"), number("step"))
}

/// Pays for a step.
#[command(distinct_by = "job, step")]
async fn pay(#[arg] job: usize, #[arg] step: usize, process: State<Process>) {
    process.work_for(70).await;
    let world = &process.world;
    let place = (job, step);
    let needs_approval = matches!(world.guard(place), Guard::Asks { .. });
    let has_consent = !needs_approval || world.seen().approved.contains(&place);
    let is_denied = world.seen().denied.contains(&place);
    world.check(has_consent && !is_denied, || {
        format!("consent: {place:?} is paid")
    });
    let is_first = world.seen().paid.insert(place);
    world.check(is_first, || format!("paid twice: {place:?}"));
    process.work_for(70).await;
}

/// Puts on record what a wait has given.
#[command]
fn note(#[arg] job: usize, #[arg] step: usize, #[arg] value: Option<u64>) -> String {
    format!("{job} {step} {value:?}")
}

/// Does a job.
#[command(resumable, distinct_by = "job")]
async fn flow(#[arg] job: usize, ctx: &Context, process: State<Process>) -> Result<(), Error> {
    if job == COLLECT {
        return collect(ctx).await;
    }
    let world = &process.world;
    for (step, kind) in world.jobs[job].steps.iter().enumerate() {
        let paying = || ctx.call("pay", json!({"job": job, "step": step}));
        let wait_for = |name, seconds| ctx.wait_for(name, Duration::from_secs(seconds));
        let value = match *kind {
            Step::Pay(_) => {
                paying().await;
                continue;
            }
            Step::Sleep(seconds) => {
                let length = Duration::from_secs(seconds);
                let began = *world
                    .seen()
                    .sleeps_begun
                    .entry((job, step))
                    .or_insert_with(Instant::now);
                ctx.sleep(length).await?;
                world.check(began.elapsed() >= length, || {
                    format!("woken early: {job} {step}")
                });
                continue;
            }
            Step::WaitFor(name, seconds) => wait_for(name, seconds).await?,
            Step::Race(seconds) => tokio::select! {
                biased;
                value = wait_for(SIGNALS[0], seconds + 1) => value?,
                value = wait_for(SIGNALS[1], seconds) => value?,
            },
            Step::PayAndWait(name, seconds) => {
                tokio::join!(biased; paying(), wait_for(name, seconds)).1?
            }
        };
        ctx.call("note", json!({"job": job, "step": step, "value": value}))
            .await;
    }
    Ok(())
}

async fn collect(ctx: &Context) -> Result<(), Error> {
    let mut step = 0;
    for name in SIGNALS {
        while let Some(value) = ctx.wait_for(name, Duration::ZERO).await? {
            ctx.call(
                "note",
                json!({"job": COLLECT, "step": step, "value": value}),
            )
            .await;
            step += 1;
        }
    }
    Ok(())
}

pub(super) fn agent(world: &Arc<World>, store: &SharedStore) -> Agent {
    let process = Process {
        world: world.clone(),
        store: store.clone(),
    };
    let clerk = builder(&process, false).build().unwrap();
    let clerk = clerk
        .into_command("clerk", "Does a job.")
        .distinct_by(["task"]);
    builder(&process, true).commands(clerk).build().unwrap()
}

fn builder(process: &Process, is_root: bool) -> AgentBuilder {
    let world = process.world.clone();
    let policy = move |call: &Invocation, _: &Context| {
        let Guard::Asks {
            in_background,
            expires_in,
        } = world.guard(place_in(call.arguments()))
        else {
            return Decision::Allow;
        };
        let ask = if in_background {
            Decision::ask_in_background
        } else {
            Decision::ask
        };
        expires_in.map_or(ask("Pay?"), |seconds| {
            ask("Pay?").expires_in(Duration::from_secs(seconds))
        })
    };
    Agent::builder(Model {
        process: process.clone(),
        is_root,
    })
    .commands(commands![pay, note, flow])
    .policy_for("pay", policy)
    .state(process.clone())
}

/// It makes one call for each job that it is asked for, and tries none again.
struct Model {
    process: Process,
    is_root: bool,
}

pub(super) fn prompt(job: usize) -> String {
    format!("Do job {job}")
}

fn job_asked_for(message: &Message) -> Option<usize> {
    let text = message.text();
    text.strip_prefix("Do job ")?
        .parse()
        .ok()
        .filter(|_| message.role() == Role::User)
}

#[async_trait]
impl Client for Model {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let world = &self.process.world;
        let messages = request.messages();
        let is_valid = catch_unwind(AssertUnwindSafe(|| assert_valid(messages))).is_ok();
        world.check(is_valid, || format!("invalid request: {messages:?}"));
        self.process.work_for(100).await;

        let call_for = |job: usize| match world.jobs.get(job) {
            Some(plan) if plan.is_delegated && self.is_root => {
                ("clerk", json!({"task": prompt(job)}))
            }
            _ => ("flow", json!({"job": job})),
        };
        let made: Vec<_> = messages.iter().flat_map(Message::calls).collect();
        let is_new = |(_, arguments): &(&str, Value)| {
            let text = arguments.to_string();
            made.iter().all(|call| call.arguments() != text)
        };
        let due: Vec<_> = messages
            .iter()
            .filter_map(job_asked_for)
            .map(call_for)
            .filter(is_new)
            .collect();
        Ok(if due.is_empty() {
            says("Done.")
        } else {
            calls(due)
        })
    }
}
