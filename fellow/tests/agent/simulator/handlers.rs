//! What the commands do. They keep every promise that they make to Fellow.

use std::{future::pending, io, panic::resume_unwind, sync::Arc, time::Duration};

use fellow::{CommandError, CommandOutput, Context, ErrorKind};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::{
    bank::{Account, Payment},
    order::{Order, arguments_for, command_for},
    scenario::{Batch, Ending, Incident, Job, JobId, Kind, Mishap, Payer, Work},
    world::{Counted, World},
};

const DECLINED: &str = "it was declined";
const FRAUD: &str = "it looks like fraud";
const PART_FAILED: &str = "a part has failed";
pub(super) const REPLY_LOST: &str = "the reply was lost";
pub(super) const PROVIDER_REFUSES: &str = "the provider says no";

/// Whether this is one of the errors by which a handler or a sub-agent ends in good order.
pub(super) fn is_a_refusal(error: &str) -> bool {
    let refusals = [DECLINED, FRAUD, PART_FAILED, PROVIDER_REFUSES];
    refusals.iter().any(|refusal| error.contains(refusal))
}

/// The handlers of one agent, in one deploy.
pub(super) struct Handlers {
    pub(super) world: Arc<World>,
    pub(super) payers: Vec<Payer>,
    pub(super) account: Account,
}

type Handled = Result<String, CommandError>;

impl Handlers {
    pub(super) async fn look(self: Arc<Self>, order: Order, ctx: Context) -> Handled {
        let mishap = self.begin(&order, &ctx);
        ctx.log("looking");
        travel(order.job).await;
        match mishap {
            Some(mishap) => Err(self.end_badly(mishap.ending).await),
            None => Ok("All is well.".to_owned()),
        }
    }

    pub(super) async fn pay(self: Arc<Self>, order: Order, ctx: Context) -> Handled {
        let payer = self.payers[self.job(&order).payer().unwrap()];
        let mishap = self.begin(&order, &ctx);
        let call = (ctx.call_id().to_owned(), order.job);
        self.world
            .state()
            .judge
            .sees_payer(&call, &order, payer.guard);

        travel(order.job).await;
        if let Some(mishap) = mishap
            && !pays_before(mishap, payer)
        {
            // A bank that has the key gives its receipt again, and does not decline.
            let earlier = self.earlier_receipt(payer, &ctx);
            if earlier.is_none() || !is_an_answer(mishap.ending) {
                return Err(self.end_badly(mishap.ending).await);
            }
            return Ok(earlier.unwrap_or_default());
        }
        let earlier = self.earlier_receipt(payer, &ctx);
        let receipt = earlier.unwrap_or_else(|| self.transfer(payer, &order, &ctx));
        travel(order.job).await;
        match mishap {
            Some(mishap) => Err(self.end_badly(mishap.ending).await),
            None => Ok(receipt),
        }
    }

    /// An idempotent payer has the bank drop a key that it has seen.
    fn earlier_receipt(&self, payer: Payer, ctx: &Context) -> Option<String> {
        if payer.kind != Kind::Idempotent {
            return None;
        }
        let key = ctx.idempotency_key();
        self.world
            .state()
            .bank
            .recognize(&key, self.account, ctx.call_id())
    }

    fn transfer(&self, payer: Payer, order: &Order, ctx: &Context) -> String {
        let state = &mut *self.world.state();
        let receipt = state.bank.pay(Payment {
            bill: order.job,
            account: self.account,
            key: ctx.idempotency_key(),
        });
        state.trace.add("bank", ctx.call_id(), || receipt.clone());
        let call = (ctx.call_id().to_owned(), order.job);
        state.judge.sees_payment(call, payer, &state.bank);
        receipt
    }

    pub(super) async fn find_payment(
        self: Arc<Self>,
        order: Order,
        ctx: Context,
    ) -> Result<Option<String>, CommandError> {
        let key = ctx.idempotency_key();
        let lookups = self.world.state().count(Counted::Lookups, order.job);
        let describe = || format!("job {}, key {key}", order.job);
        let id = ctx.call_id();
        self.world.state().trace.add("reconcile", id, describe);
        // A lookup has failed until it has an answer, since it may be dropped before that.
        self.world.state().failed_lookups.push(order.job);
        travel(order.job).await;
        if let Work::Pay {
            failing_lookups, ..
        } = self.job(&order).work
            && lookups < failing_lookups
        {
            return Err(CommandError::new("the bank does not answer"));
        }
        let mut state = self.world.state();
        let mut failed = state.failed_lookups.iter();
        if let Some(index) = failed.position(|job| *job == order.job) {
            state.failed_lookups.remove(index);
        }
        Ok(state.bank.find(&key, Some(self.account)))
    }

    pub(super) async fn batch(self: Arc<Self>, order: Order, ctx: Context) -> Handled {
        let job = self.job(&order);
        let Work::Batch(batch) = job.work else {
            return Err(CommandError::new("that job is no batch"));
        };
        let mishap = self.begin(&order, &ctx);
        if batch.thinks {
            think(&ctx).await;
        }
        let count = mishap.map_or(usize::MAX, |mishap| mishap.after);
        let parts = &job.parts[..count.min(job.parts.len())];
        let outputs = self.call_parts(batch, parts, &ctx).await;
        travel(order.job).await;
        if let Some(mishap) = mishap {
            return Err(self.end_badly(mishap.ending).await);
        }
        // The error has no receipts, since it is for Fellow to say what has happened.
        if !batch.is_tolerant && outputs.iter().any(CommandOutput::is_error) {
            return Err(CommandError::new(PART_FAILED));
        }
        let describe =
            |(part, output): (&Job, &CommandOutput)| format!("job {}: {output}\n", part.id);
        Ok(parts.iter().zip(&outputs).map(describe).collect())
    }

    async fn call_parts(&self, batch: Batch, parts: &[Job], ctx: &Context) -> Vec<CommandOutput> {
        let call = |part| ctx.call(&command_for(part, &self.payers), arguments_for(part, 0));
        if batch.is_side_by_side {
            return join_all(parts.iter().map(call)).await;
        }
        let mut outputs = Vec::new();
        for part in parts {
            let output = call(part).await;
            let gives_up = output.is_error() && !batch.is_tolerant;
            outputs.push(output);
            if gives_up {
                break;
            }
        }
        outputs
    }

    fn job(&self, order: &Order) -> &Job {
        self.world.scenario.job(order.job).unwrap()
    }

    /// Notes that a handler runs, and gives what is to go wrong with it.
    fn begin(&self, order: &Order, ctx: &Context) -> Option<Mishap> {
        let mut state = self.world.state();
        state.trace.add("handler", ctx.call_id(), || {
            let Order { job, amount, memo } = order;
            format!("job {job}, {amount}, {memo}, key {}", ctx.idempotency_key())
        });
        state
            .judge
            .sees_handler((ctx.call_id().to_owned(), order.job));
        let runs = state.count(Counted::HandlerRuns, order.job);
        self.job(order).mishaps.get(runs).copied()
    }

    async fn end_badly(&self, ending: Ending) -> CommandError {
        match ending {
            Ending::Fails => CommandError::new(DECLINED),
            Ending::FailsFatally => {
                self.world.state().judge.expects(ErrorKind::Command);
                CommandError::fatal(FRAUD)
            }
            Ending::SaysUnknown => CommandError::outcome_unknown(REPLY_LOST),
            Ending::LosesConnection => io::Error::from(io::ErrorKind::TimedOut).into(),
            Ending::Hangs => pending().await,
            // Unlike `panic!`, this prints nothing.
            Ending::Panics => resume_unwind(Box::new("a bug")),
            Ending::Crashes => {
                self.world.raise(Incident::Crash);
                pending().await
            }
        }
    }
}

/// Whether the ending is the handler's word that nothing has happened.
fn is_an_answer(ending: Ending) -> bool {
    matches!(ending, Ending::Fails | Ending::FailsFatally)
}

/// A payer gives a plain error after a payment only if its `reconcile` can put that right.
fn pays_before(mishap: Mishap, payer: Payer) -> bool {
    mishap.after > 0 && (!is_an_answer(mishap.ending) || payer.reconciles)
}

async fn think(ctx: &Context) {
    let answer = ctx.ask("Is this wise?").await.unwrap_or_default();
    let _ = ctx.memory().get::<String>("advice");
    let _ = ctx.memory().set("advice", &answer);
    ctx.set_plan("Pay what is due.");
}

/// Each job takes a time of its own, so that those which run side by side do not end together.
async fn travel(job: JobId) {
    sleep(Duration::from_millis(50 + 3 * u64::from(job))).await;
}
