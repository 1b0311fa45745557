//! All that a seed decides about a fleet.

use fastrand::Rng;

use crate::service::store::Fault;

pub(super) const CHATS: usize = 2;
pub(super) const WORKERS: usize = 2;
pub(super) const SIGNALS: [&str; 2] = ["a", "b"];

#[derive(Debug, Clone)]
pub(super) struct Plan {
    /// What each message asks for, by its number.
    pub(super) jobs: Vec<Job>,
    /// How many milliseconds a run takes to notice something in its inbox.
    pub(super) inbox_delay: u64,
    /// Each with the millisecond at which it begins.
    pub(super) acts: Vec<(u64, Act)>,
}

#[derive(Debug, Clone)]
pub(super) struct Job {
    pub(super) steps: Vec<Step>,
    pub(super) is_delegated: bool,
}

/// A step of a resumable handler. Times are in seconds.
#[derive(Debug, Clone, Copy)]
pub(super) enum Step {
    Pay(Guard),
    Sleep(u64),
    WaitFor(&'static str, u64),
    /// Waits for whichever signal comes first.
    Race(u64),
    /// Pays while it waits for a signal.
    PayAndWait(&'static str, u64),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Guard {
    Allows,
    Asks {
        in_background: bool,
        expires_in: Option<u64>,
    },
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Act {
    /// The conversation, and the number of the job.
    Push(usize, usize),
    /// The conversation, the name, and a value that no other signal has.
    Signal(usize, &'static str, u64),
    /// Two people decide each pending call at once. Each approves or denies.
    Decide(usize, [bool; 2]),
    Stop(usize),
    Cancel(usize),
    /// Kills this worker, and starts another.
    Kill(usize),
    /// Freezes this worker for so many milliseconds, which may cost it its leases.
    Freeze(usize, u64),
    /// Drains this worker within so many milliseconds, and starts another.
    Drain(usize, u64),
    PowerCut,
    Store(Fault),
}

pub(super) fn plan(seed: u64) -> Plan {
    let random = &mut Rng::with_seed(seed);
    let mut jobs = Vec::new();
    let mut acts = Vec::new();
    let mut time = 0;
    for number in 0..random.u64(4..24) {
        // Most acts come while the run that the last one has caused is under way.
        time += pick(random, &[0, 3, 60, 150, 250, 400, 700, 3_000, 12_000]);
        let chat = pick(random, &[0, 0, 0, CHATS - 1]);
        let worker = random.usize(..WORKERS);
        let act = match random.u8(..24) {
            roll if roll < 6 || number == 0 => {
                jobs.push(job(random));
                Act::Push(chat, jobs.len() - 1)
            }
            6..10 => Act::Signal(chat, pick(random, &SIGNALS), number),
            10..14 => Act::Decide(chat, [random.u8(..4) > 0, random.bool()]),
            14 => Act::Stop(chat),
            15 | 16 => Act::Cancel(chat),
            17 => Act::Kill(worker),
            18 => Act::Freeze(worker, pick(random, &[300, 2_000, 8_000])),
            19 => Act::Drain(worker, pick(random, &[10, 5_000])),
            20 => Act::PowerCut,
            _ => Act::Store(fault(random)),
        };
        acts.push((time, act));
    }
    let inbox_delay = pick(random, &[0, 0, 80, 900]);
    Plan {
        jobs,
        inbox_delay,
        acts,
    }
}

fn job(random: &mut Rng) -> Job {
    let steps = (0..random.usize(1..=4)).map(|_| step(random)).collect();
    let is_delegated = random.u8(..4) == 0;
    Job {
        steps,
        is_delegated,
    }
}

fn step(random: &mut Rng) -> Step {
    let seconds = pick(random, &[0, 1, 4, 20]);
    let signal = pick(random, &SIGNALS);
    match random.u8(..10) {
        0..3 => Step::Pay(Guard::Allows),
        3 | 4 => Step::Pay(Guard::Asks {
            in_background: random.bool(),
            expires_in: pick(random, &[None, Some(1), Some(10)]),
        }),
        5 => Step::Sleep(seconds),
        6 | 7 => Step::WaitFor(signal, seconds),
        8 => Step::Race(seconds),
        _ => Step::PayAndWait(signal, seconds),
    }
}

fn fault(random: &mut Rng) -> Fault {
    use Fault::*;
    pick(
        random,
        &[
            AppendFails,
            Tears,
            StoresAndFails,
            StoresAndLosesItsLease,
            SyncFails,
            PostsAndFails,
            RemovalFails,
        ],
    )
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
