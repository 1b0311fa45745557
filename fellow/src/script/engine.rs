//! The thread that runs one script, and the messages to it and from it.
//!
//! A script never computes on the async runtime. If it is in an operation that ignores interrupts when
//! its time is up, its call ends all the same, and the thread ends after that operation.

use std::{
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    thread,
    time::{Duration, Instant},
};

use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    interpreter::interpret,
    limits::{Limit, Scripts},
};
use crate::{output::CommandOutput, sync::lock};

/// Most turns take a few microseconds, which is less than waking a thread does. So each side looks
/// for the other's message for this long before it sleeps.
const EAGER_FOR: Duration = Duration::from_micros(50);
/// How long a script has to heed the interrupt, which tells the model its line.
const GRACE: Duration = Duration::from_millis(100);
/// The stack that the thread needs beside the script's.
const OWN_STACK: usize = 1 << 20;

/// All that a script's course follows from, beside the results of its calls.
pub(super) struct Setup {
    pub(super) code: String,
    pub(super) limits: Scripts,
    pub(super) seed: u64,
    /// In milliseconds since 1970.
    pub(super) started_at: f64,
}

/// The result of one of the script's calls.
pub(super) struct Settled {
    /// The call's place among those that the script has made.
    pub(super) number: usize,
    pub(super) output: CommandOutput,
    pub(super) is_json: bool,
    /// When it was recorded, in milliseconds since 1970.
    pub(super) time: f64,
}

/// What a script has done with some results, until it had to wait again.
#[derive(Default)]
pub(super) struct Turn {
    pub(super) calls: Vec<NewCall>,
    pub(super) logged: String,
    pub(super) ending: Option<Ending>,
    pub(super) took: Duration,
}

pub(super) struct NewCall {
    pub(super) name: String,
    pub(super) arguments: String,
}

pub(super) enum Ending {
    /// With the text of the value, which is empty for `undefined`.
    Returned(String),
    /// It threw. The calls that it had made go on, as they would in any JavaScript program.
    Threw(Fault),
    /// It was found at fault, so no call of it is to start any more.
    Aborted(Fault),
}

pub(super) struct Fault {
    pub(super) message: String,
    pub(super) line: Option<usize>,
}

impl Ending {
    pub(super) fn aborted(message: impl Into<String>) -> Self {
        Self::Aborted(Fault {
            message: message.into(),
            line: None,
        })
    }
}

/// The thread's ends of the channels.
pub(super) struct Line {
    results: Receiver<Vec<Settled>>,
    turns: Sender<Turn>,
    pub(super) hung_up: CancellationToken,
}

impl Line {
    pub(super) fn send(&self, turn: Turn) {
        // This fails if the script's handler has been dropped.
        let _ = self.turns.send(turn);
    }

    pub(super) fn next_results(&self) -> Option<Vec<Settled>> {
        receive_eagerly(&self.results).or_else(|| self.results.recv().ok())
    }
}

/// Dropping it interrupts the script, and ends its thread.
pub(super) struct Engine {
    results: Sender<Vec<Settled>>,
    turns: Arc<Mutex<Receiver<Turn>>>,
    limits: Scripts,
    time_left: Duration,
    _hang_up: DropGuard,
}

impl Engine {
    /// The script begins with the first turn.
    pub(super) fn start(setup: Setup) -> std::io::Result<Self> {
        let limits = setup.limits;
        let (result_sender, results) = channel();
        let (turns, turn_receiver) = channel();
        let hung_up = CancellationToken::new();
        let hang_up = hung_up.clone().drop_guard();
        let line = Line {
            results,
            turns,
            hung_up,
        };
        thread::Builder::new()
            .name("fellow-script".to_owned())
            .stack_size(limits.max_stack + OWN_STACK)
            .spawn(move || interpret(&setup, &line))?;
        Ok(Self {
            results: result_sender,
            turns: Arc::new(Mutex::new(turn_receiver)),
            limits,
            time_left: limits.max_cpu_time,
            _hang_up: hang_up,
        })
    }

    pub(super) async fn take_turn(&mut self, results: Vec<Settled>) -> Turn {
        // If the thread has ended, the other channel says why.
        let _ = self.results.send(results);
        let quick = receive_eagerly(&lock(&self.turns));
        let turn = match quick {
            Some(turn) => turn,
            None => self.wait_for_turn().await,
        };
        self.time_left = self.time_left.saturating_sub(turn.took);
        turn
    }

    /// It waits on tokio's blocking pool, so that a test's paused clock does not run ahead meanwhile.
    async fn wait_for_turn(&self) -> Turn {
        let turns = self.turns.clone();
        let patience = self.time_left.saturating_add(GRACE);
        let waiting = tokio::task::spawn_blocking(move || lock(&turns).recv_timeout(patience));
        let why = match waiting.await {
            Ok(Ok(turn)) => return turn,
            Ok(Err(RecvTimeoutError::Timeout)) => Limit::CpuTime.explain(&self.limits),
            _ => "its interpreter has stopped".to_owned(),
        };
        Turn {
            ending: Some(Ending::aborted(why)),
            ..Turn::default()
        }
    }
}

fn receive_eagerly<T>(from: &Receiver<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match from.try_recv() {
            Ok(message) => return Some(message),
            Err(_) if start.elapsed() > EAGER_FOR => return None,
            Err(_) => thread::yield_now(),
        }
    }
}
