//! Builds the agents of one deploy.

use std::{sync::Arc, time::Duration};

use fellow::{
    Agent, AgentBuilder, Command, CommandOutput, Context, Hook,
    policy::{Decision, Invocation},
};
use tokio::time::sleep;

use super::{
    bank::Account,
    handlers::Handlers,
    model::Model,
    order::{Order, SUB_AGENT, batch_name, payer_name},
    scenario::{Guard, Job, Kind, Name, Payer, Promise, Work},
    world::World,
};

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const HASTY_TIMEOUT: Duration = Duration::from_millis(555);
const PATIENT_TIMEOUT: Duration = Duration::from_secs(60);
const SMALL_WINDOW: u64 = 700;

pub(super) fn root_agent(world: &Arc<World>, payers: &[Payer]) -> Agent {
    let mut agent = builder(world, payers, 0, &world.scenario.all_jobs());
    if world.scenario.is_forgetful {
        agent = agent.context_budget(SMALL_WINDOW);
    }
    if world.scenario.has_hook {
        agent = agent.hook(Stamp);
    }
    agent.build().unwrap()
}

/// An agent with the commands that these jobs need.
fn builder(world: &Arc<World>, payers: &[Payer], account: Account, jobs: &[&Job]) -> AgentBuilder {
    let handlers = Arc::new(Handlers {
        world: world.clone(),
        payers: payers.to_vec(),
        account,
    });
    let needs = |is_it: &dyn Fn(&Work) -> bool| jobs.iter().any(|job| is_it(&job.work));
    let mut timeout = PATIENT_TIMEOUT;
    if world.scenario.batches_are_hasty {
        timeout = HASTY_TIMEOUT;
    }

    let model = Model::new(world, payers, account);
    let mut agent = Agent::builder(model).call_timeout(CALL_TIMEOUT);
    for (index, payer) in payers.iter().enumerate() {
        let name = payer_name(index, payer.name);
        agent = agent.commands(payer_command(index, *payer, &handlers));
        if payer.guard != Guard::Allows {
            let guard = payer.guard;
            agent = agent.policy_for(name, move |call: &Invocation, _: &Context| ask(guard, call));
        }
    }
    if needs(&|work| matches!(work, Work::Look)) {
        agent = agent.commands(command("look", &handlers, Handlers::look).read_only());
    }
    if needs(&|work| matches!(work, Work::Form)) {
        agent = agent.commands(Command::answered_by_host::<Order>("form", "Shows a form."));
    }
    for promise in [Promise::Plain, Promise::Idempotent, Promise::Resumable] {
        if needs(&|work| matches!(work, Work::Batch(batch) if batch.promise == promise)) {
            agent = agent.commands(batch_command(promise, &handlers).timeout(timeout));
        }
    }
    if needs(&|work| matches!(work, Work::Delegate { .. })) {
        let inner = builder(world, payers, account + 1, &delegated(jobs));
        let inner = inner
            .build()
            .unwrap()
            .into_command(SUB_AGENT, "Does a job.");
        agent = agent.commands(inner.timeout(timeout));
    }
    agent
}

/// The jobs that are inside a sub-agent's.
fn delegated<'a>(jobs: &[&'a Job]) -> Vec<&'a Job> {
    let mut inside = Vec::new();
    for job in jobs {
        if matches!(job.work, Work::Delegate { .. }) {
            inside.extend(job.parts.iter().flat_map(Job::with_all_parts));
        }
    }
    inside
}

fn command<F>(
    name: &str,
    handlers: &Arc<Handlers>,
    handle: fn(Arc<Handlers>, Order, Context) -> F,
) -> Command
where
    F: Future<Output: fellow::IntoOutput> + Send + 'static,
{
    let handlers = handlers.clone();
    let handler = move |order, ctx| handle(handlers.clone(), order, ctx);
    Command::new(name, "Does a job.", handler)
}

fn payer_command(index: usize, payer: Payer, handlers: &Arc<Handlers>) -> Command {
    let command = command(&payer_name(index, payer.name), handlers, Handlers::pay);
    let mut command = match payer.kind {
        Kind::Plain => command,
        Kind::Idempotent => command.idempotent(),
        Kind::Repeatable => command.repeatable(),
    };
    if payer.is_distinct {
        command = command.distinct_by(["job"]);
    }
    if payer.name == Name::SecondWithWas {
        command = command.was(payer_name(index, Name::First));
    }
    if payer.reconciles {
        let handlers = handlers.clone();
        command = command.reconcile(move |order, ctx| handlers.clone().find_payment(order, ctx));
    }
    command
}

fn batch_command(promise: Promise, handlers: &Arc<Handlers>) -> Command {
    let mut command = command(batch_name(promise), handlers, Handlers::batch);
    if handlers.world.scenario.batches_are_distinct {
        command = command.distinct_by(["job"]);
    }
    match promise {
        Promise::Plain => command,
        Promise::Idempotent => command.idempotent(),
        Promise::Resumable => command.resumable(),
    }
}

fn ask(guard: Guard, call: &Invocation) -> Decision {
    let question = format!("Pay {}?", call.arguments()["amount"]);
    match guard {
        Guard::Allows => Decision::Allow,
        Guard::Asks => Decision::ask(question),
        Guard::AsksInBackground => Decision::ask_in_background(question),
        Guard::Denies => Decision::deny("the account is frozen"),
    }
}

/// A hook that takes time, so that incidents also strike between a handler's end and its record.
struct Stamp;

#[fellow::async_trait]
impl Hook for Stamp {
    async fn after_call(&self, _: &str, output: CommandOutput, _: &Context) -> CommandOutput {
        sleep(Duration::from_millis(30)).await;
        output.map_text(|text| text + " (seen)")
    }
}
