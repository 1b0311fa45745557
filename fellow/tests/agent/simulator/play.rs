//! Plays one scenario to its end.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use fellow::Error;
use tokio::{
    runtime::{Builder, Runtime},
    time::{Instant, sleep_until},
};

use super::{
    host::Host,
    judge::{Rule, Violation},
    scenario::{Change, Name, RunPlan, Scenario, Step, Verdict},
    trace::Trace,
    world::World,
};

/// How many runs a conversation may need to finish, once the scenario's own steps are over.
const MAX_LAST_RUNS: usize = 100;

pub(super) struct Played {
    pub(super) violation: Option<Violation>,
    pub(super) trace: String,
}

pub(super) fn play(scenario: &Scenario, trace: Trace) -> Played {
    let world = World::new(scenario.clone(), trace);
    let played = catch_unwind(AssertUnwindSafe(|| take_all_steps(&world)));
    let mut state = world.state();
    match played {
        Ok(Ok(())) => {}
        Ok(Err(error)) => {
            let details = format!("an act of the host fails: {error}");
            state.judge.fail(Rule::StatedReasons, details);
        }
        Err(_) => state.judge.fail(Rule::NoPanics, "see above".to_owned()),
    }
    Played {
        violation: state.judge.violation().cloned(),
        trace: state.trace.text(),
    }
}

fn take_all_steps(world: &Arc<World>) -> Result<(), Error> {
    let runtime = new_runtime();
    let host = runtime.block_on(Host::new(world))?;
    let mut process = Process { runtime, host };
    for step in &world.scenario.steps {
        process.take(step)?;
    }
    if !process.wind_down()? {
        let details = "the conversation never finishes".to_owned();
        world.fail(Rule::StatedReasons, details);
    }
    process.runtime.block_on(process.host.reopen())?;
    // It takes about as long as the scenario, so only some have one.
    if world.scenario.steps.len().is_multiple_of(4) {
        process.runtime.block_on(process.host.rehearse());
    }
    Ok(())
}

/// A crash ends the runtime, and with it every task that Fellow has spawned.
struct Process {
    runtime: Runtime,
    host: Host,
}

impl Process {
    fn take(&mut self, step: &Step) -> Result<(), Error> {
        self.runtime.block_on(self.host.take(step))?;
        if self.host.has_crashed() {
            let now = self.runtime.block_on(async { Instant::now() });
            self.runtime = new_runtime();
            self.runtime.block_on(async { sleep_until(now).await });
            self.runtime.block_on(self.host.restart())?;
        }
        Ok(())
    }

    /// Decides and resumes until nothing is left. Says whether it came to that.
    fn wind_down(&mut self) -> Result<bool, Error> {
        for payer in self.host.payers_without_their_first_name() {
            self.take(&Step::Deploy(payer, Change::Rename(Name::SecondWithWas)))?;
        }
        let verdicts = vec![Verdict::Approve, Verdict::Approve, Verdict::Deny];
        let decide = Step::Decide(verdicts);
        for _ in 0..MAX_LAST_RUNS {
            if self.host.is_done() {
                return Ok(true);
            }
            if self.host.has_pending_calls() {
                self.take(&decide)?;
            }
            self.take(&Step::Run(RunPlan::default()))?;
        }
        Ok(false)
    }
}

pub(super) fn new_runtime() -> Runtime {
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}
