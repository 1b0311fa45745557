//! Runs a script's code in QuickJS, one turn at a time.
//!
//! `prelude.js` makes the script's globals from the few fns that this file gives it.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::{Duration, Instant},
};

use rquickjs::{
    Context, Ctx, Error, Exception, Function, Object, Result, Runtime, Value,
    context::{EvalOptions, intrinsic},
};
use tokio_util::sync::CancellationToken;

use super::{
    allocator::CountingAllocator,
    engine::{Ending, Fault, Line, NewCall, Settled, Setup, Turn},
    limits::{Limit, Scripts},
};
use crate::message::arguments::Numeral;

/// The script's name in the stack of an error.
const FILE: &str = "script";
/// The global through which the prelude hears of rejections. The prelude has the same name for it.
const ON_REJECTION: &str = "__onRejection";

/// All but `WeakRef` and `performance`, with which two passes of a script could differ.
type Intrinsics = (
    intrinsic::Date,
    intrinsic::Eval,
    intrinsic::RegExp,
    intrinsic::Json,
    intrinsic::Proxy,
    intrinsic::MapSet,
    intrinsic::TypedArrays,
    intrinsic::Promise,
);

/// What the script has done and used. The fns that it calls share it.
struct Ledger {
    limits: Scripts,
    hung_up: CancellationToken,
    turn: RefCell<Turn>,
    turn_began: Cell<Instant>,
    earlier_turns: Cell<Duration>,
    calls: Cell<usize>,
    recorded: Cell<usize>,
    output: Cell<usize>,
    lacks_memory: Rc<Cell<bool>>,
    /// The limit that it has passed. It may catch the exception, but that does not undo this.
    passed: Cell<Option<Limit>>,
    has_ended: Cell<bool>,
    now: Cell<f64>,
    random: Cell<u64>,
}

/// The body of the script's thread.
pub(super) fn interpret(setup: &Setup, line: &Line) {
    let ledger = Rc::new(Ledger::new(setup, line));
    let interpreted = context_for(&ledger)
        .and_then(|context| context.with(|ctx| take_turns(&ctx, &setup.code, &ledger, line)));
    if let Err(error) = interpreted {
        let why = format!("its interpreter could not start: {error}");
        line.send(ledger.end_turn(Some(Ending::aborted(why))));
    }
}

fn context_for(ledger: &Rc<Ledger>) -> Result<Context> {
    let allocator = CountingAllocator::new(ledger.limits.max_memory, ledger.lacks_memory.clone());
    let runtime = Runtime::new_with_alloc(allocator)?;
    runtime.set_max_stack_size(ledger.limits.max_stack);
    let watched = ledger.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || {
        watched.hung_up.is_cancelled() || watched.passed_limit().is_some()
    })));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        |ctx, promise, reason, is_handled| {
            let listener = ctx.globals().get::<_, Function<'_>>(ON_REJECTION);
            let told = listener.and_then(|it| it.call::<_, ()>((promise, reason, is_handled)));
            if told.is_err() {
                ctx.catch();
            }
        },
    )));
    Context::custom::<Intrinsics>(&runtime)
}

fn take_turns(ctx: &Ctx<'_>, code: &str, ledger: &Rc<Ledger>, line: &Line) -> Result<()> {
    let prelude: Function<'_> = evaluate(ctx, include_str!("prelude.js"), "prelude")?;
    let exported: Object<'_> = prelude.call((host_object(ctx, ledger)?, code))?;
    let script = Script {
        ctx: ctx.clone(),
        ledger,
        start: exported.get("start")?,
        resolve: exported.get("resolve")?,
        reject: exported.get("reject")?,
        conclude: exported.get("conclude")?,
    };
    let mut unstarted = Some(code);
    while let Some(results) = line.next_results() {
        ledger.turn_began.set(Instant::now());
        let ending = unstarted.take().and_then(|code| script.begin(code));
        let ending = ending.or_else(|| results.iter().find_map(|result| script.settle(result)));
        let has_ended = ending.is_some();
        line.send(ledger.end_turn(ending));
        if has_ended {
            break;
        }
    }
    Ok(())
}

fn evaluate<'js>(ctx: &Ctx<'js>, source: &str, file: &str) -> Result<Function<'js>> {
    let mut options = EvalOptions::default();
    options.filename = Some(file.to_owned());
    ctx.eval_with_options(source, options)
}

fn host_object<'js>(ctx: &Ctx<'js>, ledger: &Rc<Ledger>) -> Result<Object<'js>> {
    let host = Object::new(ctx.clone())?;
    let own = ledger.clone();
    host.set(
        "call",
        Function::new(ctx.clone(), move |ctx: Ctx<'_>, name, arguments| {
            own.add_call(NewCall { name, arguments });
            own.throw_if_past_a_limit(&ctx)
        })?,
    )?;
    let own = ledger.clone();
    host.set(
        "log",
        Function::new(ctx.clone(), move |ctx: Ctx<'_>, line: String| {
            own.log(&line);
            own.throw_if_past_a_limit(&ctx)
        })?,
    )?;
    let own = ledger.clone();
    host.set(
        "end",
        Function::new(ctx.clone(), move || own.has_ended.set(true))?,
    )?;
    let own = ledger.clone();
    host.set("now", Function::new(ctx.clone(), move || own.now.get())?)?;
    let own = ledger.clone();
    host.set(
        "random",
        Function::new(ctx.clone(), move || own.next_random())?,
    )?;
    host.set("isRounded", Function::new(ctx.clone(), is_rounded)?)?;
    // Most scripts need no dates, and parsing is most of what it costs to start one.
    let dates = |ctx: Ctx<'js>| evaluate(&ctx, include_str!("dates.js"), "prelude");
    host.set("dates", Function::new(ctx.clone(), dates)?)?;
    Ok(host)
}

/// Whether a JavaScript number would be written as another number than this decimal is.
fn is_rounded(decimal: String) -> bool {
    Numeral::parse(&decimal).is_none_or(|numeral| numeral.is_rounded())
}

struct Script<'js, 'a> {
    ctx: Ctx<'js>,
    ledger: &'a Ledger,
    start: Function<'js>,
    resolve: Function<'js>,
    reject: Function<'js>,
    conclude: Function<'js>,
}

impl<'js> Script<'js, '_> {
    fn begin(&self, code: &str) -> Option<Ending> {
        self.step(|| {
            // The code starts on the first line, so that an error has its line.
            let body = evaluate(&self.ctx, &format!("(async () => {{{code}\n}})"), FILE)?;
            self.start.call((body,))
        })
    }

    fn settle(&self, result: &Settled) -> Option<Ending> {
        let Settled { number, output, .. } = result;
        self.ledger.now.set(self.ledger.now.get().max(result.time));
        self.step(|| {
            self.ledger.record(output.text().len());
            self.ledger.throw_if_past_a_limit(&self.ctx)?;
            if !output.is_error() {
                return self.resolve.call((*number, output.text(), result.is_json));
            }
            let message = output.error_message();
            self.reject.call((
                *number,
                message,
                output.is_denied(),
                output.is_outcome_unknown(),
            ))
        })
    }

    /// Does this, and lets the script run until it waits. If it ends instead, the calls that it has
    /// made in this step do not count, since it cannot have awaited them.
    fn step(&self, act: impl FnOnce() -> Result<()>) -> Option<Ending> {
        let calls_before = self.ledger.turn.borrow().calls.len();
        let ending = match act().and_then(|()| self.run_jobs()) {
            Ok(()) if self.ledger.has_ended.get() => Some(self.conclude()),
            Ok(()) => None,
            Err(error) => Some(Ending::Aborted(self.fault_of(error))),
        };
        let ending = match (self.ledger.passed_limit(), ending) {
            (None, ending) => ending?,
            (Some(limit), ending) => Ending::Aborted(Fault {
                message: limit.explain(&self.ledger.limits),
                line: match ending {
                    Some(Ending::Threw(fault) | Ending::Aborted(fault)) => fault.line,
                    _ => None,
                },
            }),
        };
        self.ledger.turn.borrow_mut().calls.truncate(calls_before);
        Some(ending)
    }

    fn run_jobs(&self) -> Result<()> {
        match self.ctx.drain_jobs() {
            Ok(()) => Ok(()),
            Err(failed) => Err(self.ctx.throw(failed.into_value(&self.ctx)?)),
        }
    }

    fn conclude(&self) -> Ending {
        let concluded = self.conclude.call::<_, Object<'js>>(()).and_then(|ending| {
            let text: String = ending.get("text")?;
            let fault = |message| {
                let stack: Option<String> = ending.get("stack")?;
                let line = stack.as_deref().and_then(line_in);
                Ok::<_, Error>(Fault { message, line })
            };
            Ok(match ending.get::<_, String>("kind")?.as_str() {
                "returned" => {
                    self.ledger.put_out(text.len());
                    Ending::Returned(text)
                }
                "threw" => Ending::Threw(fault(text)?),
                _ => Ending::Aborted(fault(text)?),
            })
        });
        concluded.unwrap_or_else(|error| Ending::Aborted(self.fault_of(error)))
    }

    /// For what the prelude cannot catch, such as a syntax error or an interrupt.
    fn fault_of(&self, error: Error) -> Fault {
        let thrown: Value<'js> = self.ctx.catch();
        let Some(exception) = thrown.as_exception() else {
            let message = error.to_string();
            return Fault {
                message,
                line: None,
            };
        };
        let name = exception.get::<_, String>("name").unwrap_or_default();
        Fault {
            message: format!("{name}: {}", exception.message().unwrap_or_default()),
            line: exception.stack().as_deref().and_then(line_in),
        }
    }
}

/// The innermost line of the script in an error's stack.
fn line_in(stack: &str) -> Option<usize> {
    let (_, place) = stack.split_once(&format!("{FILE}:"))?;
    let mut numbers = place.split(|c: char| !c.is_ascii_digit());
    numbers.next()?.parse().ok()
}

impl Ledger {
    fn new(setup: &Setup, line: &Line) -> Self {
        Self {
            limits: setup.limits,
            hung_up: line.hung_up.clone(),
            turn: RefCell::default(),
            turn_began: Cell::new(Instant::now()),
            earlier_turns: Cell::default(),
            calls: Cell::new(0),
            recorded: Cell::new(0),
            output: Cell::new(0),
            lacks_memory: Rc::default(),
            passed: Cell::new(None),
            has_ended: Cell::new(false),
            now: Cell::new(setup.started_at),
            random: Cell::new(setup.seed),
        }
    }

    fn end_turn(&self, ending: Option<Ending>) -> Turn {
        let took = self.turn_began.get().elapsed();
        self.earlier_turns.update(|earlier| earlier + took);
        Turn {
            ending,
            took,
            ..self.turn.take()
        }
    }

    fn passed_limit(&self) -> Option<Limit> {
        let time = self.earlier_turns.get() + self.turn_began.get().elapsed();
        if self.lacks_memory.get() {
            self.pass(Limit::Memory);
        } else if time > self.limits.max_cpu_time {
            self.pass(Limit::CpuTime);
        }
        self.passed.get()
    }

    fn pass(&self, limit: Limit) {
        self.passed.update(|earlier| earlier.or(Some(limit)));
    }

    fn throw_if_past_a_limit(&self, ctx: &Ctx<'_>) -> Result<()> {
        match self.passed.get() {
            Some(limit) => Err(Exception::throw_message(ctx, &limit.explain(&self.limits))),
            None => Ok(()),
        }
    }

    fn count(&self, used: &Cell<usize>, more: usize, most: usize, limit: Limit) {
        used.update(|used| used.saturating_add(more));
        if used.get() > most {
            self.pass(limit);
        }
    }

    fn record(&self, bytes: usize) {
        self.count(
            &self.recorded,
            bytes,
            self.limits.max_recorded,
            Limit::Recorded,
        );
    }

    fn put_out(&self, bytes: usize) {
        self.count(&self.output, bytes, self.limits.max_output, Limit::Output);
    }

    fn add_call(&self, call: NewCall) {
        self.count(&self.calls, 1, self.limits.max_calls, Limit::Calls);
        self.record(call.name.len() + call.arguments.len());
        if self.passed.get().is_none() {
            self.turn.borrow_mut().calls.push(call);
        }
    }

    fn log(&self, line: &str) {
        self.put_out(line.len() + 1);
        if self.passed.get().is_none() {
            self.turn.borrow_mut().logged.extend([line, "\n"]);
        }
    }

    /// SplitMix64. A script may go on in a later build, so the numbers must depend on no crate's version.
    fn next_random(&self) -> f64 {
        self.random
            .update(|state| state.wrapping_add(0x9E37_79B9_7F4A_7C15));
        let mut bits = self.random.get();
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1_u64 << 53) as f64
    }
}
