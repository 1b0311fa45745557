//! One pass of a script, from its top: makes its calls, and gives it their results.

use std::{hash::Hasher, vec};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};

use super::{
    engine::{Ending, Engine, NewCall, Setup},
    limits::Scripts,
    record::{Record, RecordedCall},
    report::report,
};
use crate::{
    Call, Command, CommandOutput, Context, call::ScriptPass, message::arguments::without_fence,
};

const NEVER_SETTLES: &str = "it awaits a promise that nothing can settle";
const HAS_DIVERGED: &str = "it was run again after a pause, and has not made the same calls";

/// The handler of `run_script`.
pub(super) async fn run(code: String, limits: Scripts, context: Context) -> CommandOutput {
    let is_fenced = code.trim_start().starts_with("```");
    let code = if is_fenced {
        without_fence(&code)
    } else {
        &code
    };
    let record = Record(&context);
    let mut seed = fnv::FnvHasher::default();
    seed.write(context.idempotency_key().as_bytes());
    let started = Engine::start(Setup {
        code: code.to_owned(),
        limits,
        seed: seed.finish(),
        started_at: record.started_at(),
    });
    let engine = match started {
        Ok(engine) => engine,
        Err(error) => return CommandOutput::error(format!("the script has no thread: {error}")),
    };
    let (shared, from) = ScriptPass::begin(&context, limits.max_parallel_calls);
    let recorded = record.calls();
    let mut pass = Pass {
        engine,
        from,
        is_a_later_pass: !recorded.is_empty(),
        recorded: recorded.into_iter(),
        results_given: None,
        in_flight: FuturesUnordered::new(),
        has_reopened_a_call: false,
        logged: String::new(),
    };
    let ending = pass.run_to_the_end().await;
    pass.see_calls_out(&ending, &shared).await;
    let commands = &context.rules().registry;
    report(
        ending,
        pass.logged,
        record.earlier_results(),
        code,
        commands,
    )
}

struct Pass {
    engine: Engine,
    /// The context from which it makes its calls.
    from: Context,
    is_a_later_pass: bool,
    /// The calls of earlier passes that this one has yet to make again.
    recorded: vec::IntoIter<RecordedCall>,
    /// `None` before the first turn.
    results_given: Option<usize>,
    in_flight: FuturesUnordered<BoxFuture<'static, CommandOutput>>,
    has_reopened_a_call: bool,
    logged: String,
}

impl Pass {
    async fn run_to_the_end(&mut self) -> Ending {
        let context = self.from.clone();
        loop {
            // The script counts as a running call meanwhile, so that it is not parked while it
            // could make further calls.
            let busy = context.run_or_park(async { Ok(self.take_turns().await) });
            match busy.await {
                Some(Some(ending)) => return ending,
                Some(None) if self.in_flight.next().await.is_some() => {}
                Some(None) | None => return Ending::aborted(NEVER_SETTLES),
            }
        }
    }

    /// Lets the script run until it has had every result that there is, or has ended.
    async fn take_turns(&mut self) -> Option<Ending> {
        loop {
            let results = Record(&self.from).results(self.results_given.unwrap_or(0));
            if results.is_empty() && self.results_given.is_some() {
                return None;
            }
            *self.results_given.get_or_insert(0) += results.len();
            let turn = beside(&mut self.in_flight, self.engine.take_turn(results)).await;
            self.logged += &turn.logged;
            for call in turn.calls {
                if !self.make(call) {
                    return Some(Ending::aborted(HAS_DIVERGED));
                }
                tokio::task::coop::consume_budget().await;
            }
            if turn.ending.is_some() {
                return turn.ending;
            }
        }
    }

    /// False if an earlier pass has made another call at this point.
    fn make(&mut self, call: NewCall) -> bool {
        let written = Call::new("", call.name, "{}");
        let recorded = self.recorded.next();
        let mut name = self.present_name(written.intended_name());
        if let Some(recorded) = &recorded {
            let before = recorded.node.call();
            if self.present_name(before.intended_name()) != name
                || before.raw_arguments() != call.arguments
            {
                return false;
            }
            if recorded.has_result {
                return true;
            }
            name = before.intended_name();
        }
        let mut calling = self.from.call(name, call.arguments).boxed();
        self.has_reopened_a_call |= recorded.is_some();
        // Its first poll records it, and the journal must have the calls in the script's order.
        if (&mut calling).now_or_never().is_none() {
            self.in_flight.push(calling);
        }
        true
    }

    /// A script that was written before a deploy has the former names of its commands.
    fn present_name<'a>(&'a self, name: &'a str) -> &'a str {
        let commands = &self.from.rules().registry;
        let serving = commands.serving(name).filter(|_| self.is_a_later_pass);
        serving.map_or(name, Command::name)
    }

    /// Lets the calls that are under way end. Those that wait for somebody then end with the script.
    async fn see_calls_out(&mut self, ending: &Ending, shared: &ScriptPass) {
        match ending {
            // The host has been shown these calls. If it denies one, the others still wait for it.
            Ending::Threw(_) if self.has_reopened_a_call => {
                while self.in_flight.next().await.is_some() {}
            }
            Ending::Aborted(_) => shared.given_up.cancel(),
            Ending::Threw(_) | Ending::Returned(_) => {}
        }
        beside(&mut self.in_flight, shared.until_none_is_running()).await;
    }
}

/// Does the work, and lets the calls go on meanwhile.
async fn beside<T>(
    calls: &mut FuturesUnordered<BoxFuture<'static, CommandOutput>>,
    work: impl Future<Output = T>,
) -> T {
    let calling = async {
        while calls.next().await.is_some() {}
        std::future::pending().await
    };
    tokio::select! {
        biased;
        done = work => done,
        never = calling => never,
    }
}
