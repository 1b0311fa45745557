//! Whatever a model, a user, a manager and crashes do, money moves once and only with consent.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{
    Agent, AgentBuilder, Client, Command, Context, Message, Role,
    policy::{Decision, Invocation},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::open;
use crate::{fixtures::*, recovery::Shaky};

/// Each payment's call id, idempotency key and amount.
type Payments = Arc<Mutex<Vec<(String, String, u32)>>>;

fn random_model(seed: u64, names: &'static [&'static str]) -> impl Client {
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    Checked(model(move |request| {
        let mut random = random.lock().unwrap();
        let follows_a_result = request.messages().last().map(Message::role) == Some(Role::Tool);
        if follows_a_result && random.bool() {
            return Ok(says("Done."));
        }
        let count = random.usize(1..3);
        Ok(calls((0..count).map(
            |_| match *random.choice(names).unwrap() {
                "clerk" => ("clerk", json!({"task": "Pay."})),
                name => (name, n(random.u32(1..4))),
            },
        )))
    }))
}

fn payer(client: impl Client, payments: &Payments) -> AgentBuilder {
    let payments = payments.clone();
    let pay = Command::new("pay", "Pays.", move |args: Numbered, ctx: Context| {
        let payment = (ctx.call_id().to_owned(), ctx.idempotency_key(), args.n);
        payments.lock().unwrap().push(payment);
        sleep(Duration::from_secs(2))
    });
    let settle = Command::new("settle", "Pays.", async |args: Numbered, ctx: Context| {
        let paid = ctx.call("pay", n(args.n)).await;
        sleep(Duration::from_secs(2)).await;
        paid
    });
    let policy = |call: &Invocation, _: &Context| match call.arguments()["n"].as_u64() {
        Some(1) => Decision::Allow,
        Some(2) => Decision::ask_in_background("Pay?"),
        _ => Decision::ask("Pay?"),
    };
    Agent::builder(client)
        .commands(pay)
        .commands(settle.resumable())
        .policy_for("pay", policy)
        .max_steps(6)
}

#[tokio::test(start_paused = true)]
async fn no_payment_starts_twice_or_without_its_approval() {
    let mut approved_payments = 0;
    for seed in 0..60 {
        let payments = Payments::default();
        let inner = payer(random_model(seed + 1000, &["pay", "settle"]), &payments);
        let inner = inner.build().unwrap().into_command("clerk", "Pays.");
        let agent = payer(random_model(seed, &["pay", "settle", "clerk"]), &payments);
        let agent = agent.commands(inner).build().unwrap();
        let store = Shaky::default();
        let mut random = fastrand::Rng::with_seed(seed);

        for _ in 0..25 {
            let chat = open(&store).await;
            for call in chat.pending() {
                let decided = match random.u8(..5) {
                    0 => chat.deny(call.id(), "no").await,
                    1 => chat.approve(call.id()).with_arguments(n(9)).await,
                    2 | 3 => chat.approve(call.id()).await,
                    _ => Ok(()),
                };
                decided.unwrap();
            }
            let mut run = agent.resume(&chat);
            if chat.is_empty() || random.u8(..3) == 0 {
                run = agent.run("Pay.").conversation(&chat);
            }
            let cancel_after = Duration::from_millis(random.u64(..30_000));
            let crash_after = Duration::from_millis(random.u64(..15_000));
            if let Ok(ended) = timeout(crash_after, run.cancel_on(sleep(cancel_after))).await {
                ended.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            }
        }

        let decisions = open(&store).await.decisions();
        let mut keys = HashSet::new();
        for (id, key, amount) in payments.lock().unwrap().iter() {
            assert!(keys.insert(key.clone()), "seed {seed}: {id} started twice");
            let Some(last) = decisions.iter().rfind(|given| given.call().id() == id) else {
                assert_eq!(*amount, 1, "seed {seed}: {id} was never approved");
                continue;
            };
            let approved = last.edited_arguments().unwrap_or(last.call().arguments());
            assert!(last.is_approved(), "seed {seed}: {id} was denied");
            assert_eq!(approved["n"], *amount, "seed {seed}: {id}");
            approved_payments += 1;
        }
    }
    assert!(approved_payments > 100, "{approved_payments}");
}
