//! Makes the scenario of a seed.

use fastrand::Rng;

use super::scenario::*;

const MAX_DEPTH: usize = 3;

pub(super) fn scenario(seed: u64) -> Scenario {
    let mut maker = Maker {
        random: Rng::with_seed(seed),
        payers: 0,
        last_job: 0,
    };
    maker.scenario()
}

struct Maker {
    random: Rng,
    payers: usize,
    last_job: JobId,
}

impl Maker {
    fn scenario(&mut self) -> Scenario {
        let payers = self.several(1, 2, Self::payer);
        self.payers = payers.len();
        let is_forgetful = self.one_in(12);
        let jobs = self.several(1, 3, |maker| maker.job(1));
        let mut quirks = self.quirks();
        if is_forgetful && self.one_in(2) {
            quirks.push(Some(Quirk::Overflow));
        }
        Scenario {
            storage: self.pick(&[
                (1, Storage::None),
                (5, Storage::Immediate),
                (4, Storage::Yielding),
            ]),
            is_forgetful,
            has_hook: self.one_in(4),
            batches_are_hasty: self.one_in(4),
            batches_are_distinct: self.one_in(3),
            payers,
            jobs,
            quirks,
            steps: self.steps(),
        }
    }

    fn payer(&mut self) -> Payer {
        Payer {
            kind: self.pick(&[
                (7, Kind::Plain),
                (3, Kind::Idempotent),
                (1, Kind::Repeatable),
            ]),
            is_distinct: self.one_in(3),
            reconciles: self.one_in(3),
            guard: self.pick(&[
                (5, Guard::Allows),
                (2, Guard::Asks),
                (1, Guard::AsksInBackground),
            ]),
            name: Name::First,
        }
    }

    fn job(&mut self, depth: usize) -> Job {
        self.last_job += 1;
        let id = self.last_job;
        let work = self.work(depth);
        let mut parts = Vec::new();
        if matches!(work, Work::Batch(_) | Work::Delegate { .. }) {
            parts = self.several(1, 3, |maker| maker.job(depth + 1));
        }
        let mut mishaps = Vec::new();
        while mishaps.len() < 3 && self.one_in(3) {
            mishaps.push(self.mishap(parts.len().max(1)));
        }
        let retries = Retries {
            limit: self.random.usize(1..=3),
            in_other_words: self.one_in(3),
            part_by_part: self.one_in(3),
            after_a_fork: self.one_in(2),
        };
        Job {
            id,
            work,
            parts,
            mishaps,
            retries,
        }
    }

    fn work(&mut self, depth: usize) -> Work {
        let may_nest = depth < MAX_DEPTH && self.last_job < 7;
        match self.random.u8(..20) {
            0..5 if may_nest => Work::Batch(Batch {
                promise: self.pick(&[
                    (2, Promise::Plain),
                    (1, Promise::Idempotent),
                    (3, Promise::Resumable),
                ]),
                is_side_by_side: self.one_in(3),
                is_tolerant: self.one_in(3),
                thinks: self.one_in(8),
            }),
            5..8 if may_nest => Work::Delegate {
                quirks: self.quirks(),
            },
            8..10 => Work::Look,
            10 => Work::Form,
            _ => Work::Pay {
                payer: self.random.usize(..self.payers),
                failing_lookups: self.pick(&[(3, 0), (2, 1), (1, 2), (1, 9)]),
            },
        }
    }

    fn mishap(&mut self, most_done: usize) -> Mishap {
        let ending = self.pick(&[
            (4, Ending::Fails),
            (1, Ending::FailsFatally),
            (3, Ending::SaysUnknown),
            (2, Ending::LosesConnection),
            (3, Ending::Hangs),
            (2, Ending::Panics),
            (3, Ending::Crashes),
        ]);
        let after = self.random.usize(..=most_done + 1).min(most_done);
        Mishap { after, ending }
    }

    fn quirks(&mut self) -> Vec<Option<Quirk>> {
        self.several(0, 4, |maker| {
            maker.pick(&[
                (10, None),
                (14, Some(Quirk::Eager)),
                (1, Some(Quirk::Empty)),
                (1, Some(Quirk::CutOff)),
                (1, Some(Quirk::BrokenArguments)),
                (1, Some(Quirk::UnknownCommand)),
                (1, Some(Quirk::ServerError)),
                (2, Some(Quirk::BadRequest)),
            ])
        })
    }

    /// Runs, with other acts of the host between them.
    fn steps(&mut self) -> Vec<Step> {
        let first_prompt = Start::Prompt(self.some_jobs());
        let mut steps = vec![Step::Run(self.run(first_prompt))];
        for _ in 0..self.random.usize(1..=4) {
            steps.extend(self.several(0, 2, Self::act));
            let prompt = Start::Prompt(self.some_jobs());
            let start = self.pick(&[(7, Start::Resume), (1, Start::OneStep), (3, prompt)]);
            steps.push(Step::Run(self.run(start)));
        }
        steps
    }

    fn act(&mut self) -> Step {
        match self.random.u8(..22) {
            0..7 => Step::Decide(self.verdicts()),
            7..10 => Step::Settle,
            10 => Step::Push(self.some_jobs()),
            11 => Step::Reopen,
            12 | 13 => Step::Fork(self.random.usize(..3)),
            20 | 21 => Step::Rewind(self.random.usize(..3)),
            14 => Step::Copy,
            15 => Step::Move,
            16 => Step::WaitADay,
            _ => Step::Deploy(self.random.usize(..self.payers), self.change()),
        }
    }

    fn change(&mut self) -> Change {
        self.pick(&[
            (2, Change::Rename(Name::Second)),
            (2, Change::Rename(Name::SecondWithWas)),
            (2, Change::ToggleIdempotent),
            (1, Change::ToggleReconcile),
            (1, Change::Guard(Guard::Allows)),
            (1, Change::Guard(Guard::Asks)),
            (1, Change::Guard(Guard::Denies)),
        ])
    }

    fn verdicts(&mut self) -> Vec<Verdict> {
        self.several(1, 2, |maker| {
            maker.pick(&[
                (10, Verdict::Approve),
                (2, Verdict::Edit),
                (4, Verdict::Deny),
                (1, Verdict::Withdraw),
                (2, Verdict::Later),
            ])
        })
    }

    fn run(&mut self, start: Start) -> RunPlan {
        let mut plan = RunPlan {
            start,
            reading: self.pick(&[
                (1, Reading::Awaited),
                (1, Reading::Streamed),
                (1, Reading::Spawned),
            ]),
            ..RunPlan::default()
        };
        if self.one_in(4) {
            plan.approver = self.verdicts();
        }
        if self.one_in(12) {
            plan.max_steps = Some(self.random.usize(..3));
        }
        for _ in 0..self.pick(&[(3, 0), (6, 1), (2, 2)]) {
            let incident = self.incident(plan.reading);
            plan.incidents.push((self.moment(), incident));
        }
        plan
    }

    fn moment(&mut self) -> Moment {
        if self.one_in(3) {
            return Moment::Millisecond(self.random.u64(1..1200));
        }
        Moment::Entry(self.random.usize(..14))
    }

    fn incident(&mut self, reading: Reading) -> Incident {
        let steer = Incident::Steer(self.some_jobs());
        let by_the_host = match reading {
            Reading::Spawned => self.pick(&[(1, Incident::Stop), (1, steer)]),
            Reading::Awaited | Reading::Streamed => Incident::Drop,
        };
        let fault = self.pick(&[
            (1, StoreFault::Stalls),
            (1, StoreFault::Tears),
            (1, StoreFault::FillsUp),
            (1, StoreFault::StoresAndFails),
            (1, StoreFault::SyncFails),
            (1, StoreFault::LosesLease),
        ]);
        self.pick(&[
            (4, Incident::Crash),
            (2, Incident::PowerCut),
            (2, Incident::Cancel),
            (6, by_the_host),
            (5, Incident::Store(fault)),
        ])
    }

    /// The last of the jobs that a prompt asks for. Most often it asks for all.
    fn some_jobs(&mut self) -> JobId {
        self.random.u32(1..=2 * self.last_job).min(self.last_job)
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn several<T>(&mut self, min: usize, max: usize, make: impl Fn(&mut Self) -> T) -> Vec<T> {
        let count = self.random.usize(min..=max);
        (0..count).map(|_| make(self)).collect()
    }

    /// One of the choices, each as often as its weight says.
    fn pick<T: Copy>(&mut self, choices: &[(u32, T)]) -> T {
        let total: u32 = choices.iter().map(|(weight, _)| weight).sum();
        let mut rest = self.random.u32(..total);
        for &(weight, choice) in choices {
            if rest < weight {
                return choice;
            }
            rest -= weight;
        }
        unreachable!("the weights add up to the total")
    }
}
