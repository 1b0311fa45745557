//! The simulator's scripts: a model pays bills with one, and writes another whenever that has failed.
//!
//! They meet the same store, bank and accidents as other calls. The manager approves a repeat only
//! after a look at the bank's books, so no bill may ever be paid twice. A script has a thread of its
//! own, so a seed fixes all that happens to it, but not always the order.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use fellow::{
    Agent, Command, CommandError, Context, Conversation, Role, Run, Scripts, Stop, commands,
    policy::RequireUserConfirmation,
};
use serde_json::json;
use tokio::{sync::mpsc::unbounded_channel, time::sleep};

use super::{
    bank::{Payment, receipts_in},
    generate,
    scenario::{Incident, JobId, StoreFault},
    seeds,
    store::FaultyStore,
    trace::Trace,
    world::{Counted, World},
};
use crate::fixtures::{Effects, calls, look, model, results, says};

const BILLS: JobId = 6;
const MOST_SCRIPTS: usize = 5;
/// After so many runs there are no more accidents, and the conversation must come to an end.
const ROUGH_RUNS: usize = 8;
const MOST_RUNS: usize = 100;
const CHAT: &str = "chat";
const INCIDENTS: [Incident; 9] = [
    Incident::Crash,
    Incident::PowerCut,
    Incident::Cancel,
    Incident::Stop,
    Incident::Store(StoreFault::Stalls),
    Incident::Store(StoreFault::Tears),
    Incident::Store(StoreFault::StoresAndFails),
    Incident::Store(StoreFault::SyncFails),
    Incident::Store(StoreFault::LosesLease),
];

#[fellow::input]
struct Bill {
    bill: JobId,
}

/// A script that pays some of the bills, each at most once.
fn script(random: &mut Rng) -> String {
    let mut bills: Vec<_> = (0..BILLS).filter(|_| random.u8(..5) > 0).collect();
    random.shuffle(&mut bills);
    let command = random.choice(["pay", "pay", "settle"]).unwrap();
    let wait = random.choice([
        "",
        "await commands.look({n: bill, seconds: Math.floor(Math.random() * 3)});",
    ]);
    let mistake = format!("if (bill == {}) oops;", random.u32(..2 * BILLS));
    let step = format!(
        "async bill => {{ {} const receipt = await commands.{command}({{bill}}); {mistake} return receipt }}",
        wait.unwrap()
    );
    let all = random.choice([
        "const receipts = []; for (const bill of bills) receipts.push(await step(bill)); return receipts",
        "return await Promise.all(bills.map(step))",
        "const all = await Promise.allSettled(bills.map(step)); return all.map(it => it.value ?? oops)",
    ]);
    format!(
        "const bills = {bills:?}; const step = {step}; {}",
        all.unwrap()
    )
}

fn payer(world: &Arc<World>, seed: u64, random: &mut Rng) -> Command {
    let own = world.clone();
    let mut pay = Command::new("pay", "Pays.", move |Bill { bill }, context: Context| {
        let world = own.clone();
        async move {
            let attempt = world.state().count(Counted::HandlerRuns, bill);
            let mut random = Rng::with_seed(seed << 16 | u64::from(bill) << 8 | attempt as u64);
            sleep(Duration::from_secs(random.u64(..3))).await;
            let lost = || Err(CommandError::outcome_unknown("there was no reply"));
            let fate = random.u8(..12);
            match fate {
                0 => return Err(CommandError::new("the bank is closed")),
                1 => return lost(),
                _ => {}
            }
            let key = context.idempotency_key();
            let receipt = world.state().bank.pay(Payment {
                bill,
                account: 0,
                key,
            });
            sleep(Duration::from_secs(random.u64(..3))).await;
            if fate == 2 { lost() } else { Ok(receipt) }
        }
    });
    if random.bool() {
        pay = pay.distinct_by(["bill"]);
    }
    if random.bool() {
        pay = pay.concurrency(random.usize(1..4));
    }
    if random.bool() {
        let world = world.clone();
        pay = pay.reconcile(move |_: Bill, context: Context| {
            let receipt = world.state().bank.find(&context.idempotency_key(), None);
            async { Ok::<_, CommandError>(receipt) }
        });
    }
    pay
}

fn agent(world: &Arc<World>, seed: u64, random: &mut Rng) -> Agent {
    let scripts: Vec<_> = (0..MOST_SCRIPTS).map(|_| script(random)).collect();
    let client = model(move |request| {
        let results = request
            .messages()
            .iter()
            .filter(|it| it.role() == Role::Tool);
        let next = scripts.get(results.clone().count());
        Ok(
            match next.filter(|_| results.clone().all(|it| it.is_error())) {
                Some(code) => calls([("run_script", json!({"code": code}))]),
                None => says("Done."),
            },
        )
    });
    let settle = |Bill { bill }, context: Context| context.call("pay", json!({"bill": bill}));
    let mut agent = Agent::builder(client)
        .commands(commands![look])
        .commands(payer(world, seed, random))
        .commands(Command::new("settle", "Pays through a handler.", settle).resumable())
        .state(Effects::default())
        .scripts(Scripts::new().max_parallel_calls(random.usize(1..8)));
    if random.bool() {
        agent = agent.policy_for("pay", RequireUserConfirmation::default());
    }
    agent.build().unwrap()
}

/// Decides on some of what waits, and finds out some of what is unknown.
async fn visit(chat: &Conversation, world: &World, random: &mut Rng) {
    for effect in chat.unknown_outcomes() {
        let receipt = world.state().bank.find(effect.idempotency_key(), None);
        if random.u8(..3) == 0 {
            chat.settle(effect.id(), receipt.as_deref()).await.unwrap();
        }
    }
    for call in chat.pending() {
        let bill = call.arguments()["bill"].as_u64().unwrap() as JobId;
        let is_paid = world.state().bank.times_paid(bill) > 0;
        match random.u8(..10) {
            0 | 1 => {}
            2 => chat.deny(call.id(), "not now").await.unwrap(),
            _ if is_paid && call.repeats_unknown_outcome() => {
                chat.deny(call.id(), "it is paid").await.unwrap()
            }
            _ => chat.approve(call.id()).await.unwrap(),
        }
    }
    if random.u8(..12) == 0 {
        chat.push("Hurry up.").await.unwrap();
    }
}

/// Attends one run, which meets the incident if it stores enough entries. Says whether it has finished.
async fn attend(
    run: Run,
    planned: Option<(usize, Incident)>,
    world: &World,
    store: &FaultyStore,
) -> bool {
    let (alarm, mut incidents) = unbounded_channel();
    world.state().alarm = Some(alarm);
    store.plan(Vec::from_iter(planned));
    let mut control = None;
    let mut ending = if let Some((_, Incident::Cancel | Incident::Stop)) = planned {
        let spawned = run.spawn();
        control = Some(spawned.control());
        spawned.into_future()
    } else {
        run.into_future()
    };
    loop {
        let incident = tokio::select! {
            biased;
            Some(incident) = incidents.recv() => incident,
            ended = &mut ending => return ended.is_ok_and(|it| it.stop() == Stop::Finished),
        };
        match (incident, &control) {
            (Incident::Store(fault), _) => store.strike(fault),
            (Incident::Cancel, Some(control)) => control.cancel(),
            (Incident::Stop, Some(control)) => control.stop(),
            _ => {
                store.end_leases();
                if incident == Incident::PowerCut {
                    store.lose_what_is_not_synced();
                }
                return false;
            }
        }
    }
}

/// Gives the scripts' results.
async fn play(seed: u64) -> Vec<String> {
    let mut random = Rng::with_seed(seed);
    let world = World::new(generate::scenario(seed), Trace::default());
    let store = FaultyStore::new(&world);
    let agent = agent(&world, seed, &mut random);
    let open = async || Conversation::open(store.clone(), CHAT).await.unwrap();
    open().await.push("Pay the bills.").await.unwrap();
    for run in 0..MOST_RUNS {
        let chat = open().await;
        visit(&chat, &world, &mut random).await;
        let incident = (random.usize(..40), random.choice(INCIDENTS).unwrap());
        let planned = Some(incident).filter(|_| run < ROUGH_RUNS);
        let has_finished = attend(agent.resume(&chat), planned, &world, &store).await;
        store.plan(Vec::new());

        let results = results(&open().await);
        let journal = fellow::Store::read(&store, CHAT, 0)
            .await
            .unwrap()
            .join("\n");
        let case = format!("{journal}\nFELLOW_SIM_SEED={seed}");
        let bank = &world.state().bank;
        for bill in 0..BILLS {
            assert!(bank.times_paid(bill) <= 1, "{case} pays bill {bill} twice");
        }
        for bill in receipts_in(&results.concat()) {
            assert_eq!(
                bank.times_paid(bill),
                1,
                "{case} has a false receipt for {bill}"
            );
        }
        for fault in [
            "has not made the same calls",
            "nothing can settle",
            "never awaited",
        ] {
            assert!(!journal.contains(fault), "{case} says: {fault}");
        }
        if has_finished {
            return results;
        }
    }
    panic!("FELLOW_SIM_SEED={seed} comes to no end");
}

#[test]
fn every_seed_pays_each_bill_at_most_once() {
    let seeds = seeds();
    // A seed here costs several of the others.
    let count = (seeds.end - seeds.start).div_ceil(5);
    let mut told = String::new();
    for seed in seeds.take(count as usize) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        told.extend(runtime.block_on(play(seed)));
    }
    if count >= 100 {
        crate::fixtures::assert_has(
            &told,
            &["had taken effect before", "it is paid", "interrupted"],
        );
    }
}
