//! Whatever happens to a conversation, what the model is sent stays valid.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Mutex,
    time::Duration,
};

use fastrand::Rng;
use fellow::{
    Agent, Command, Context, Conversation, Error, ErrorKind, Finish, Store, WaitingFor,
    policy::{Decision, Invocation},
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{fixtures::*, recovery::Shaky};

fn erratic(seed: u64, effects: &Effects) -> Agent {
    let random = Mutex::new(Rng::with_seed(seed));
    let client = model(move |_| {
        let random = &mut *random.lock().unwrap();
        let names = [
            "look", "look", "file", "pay", "pay", "form", "plan", "nonsense",
        ];
        let some_calls = |random: &mut Rng| {
            calls(
                (0..random.usize(1..5)).map(|_| match random.choice(names).unwrap() {
                    name if random.u8(..10) == 0 => (name, json!("{broken")),
                    name => (name, slow(random.u32(..), random.u64(..3))),
                }),
            )
        };
        match random.u8(..12) {
            0 => Err(Error::new(ErrorKind::ContextOverflow, "too long")),
            1 => Err(Error::new(ErrorKind::BadRequest, "no")),
            2 => Ok(says("")),
            3 => Ok(some_calls(random).with_finish(Finish::Length)),
            4 | 5 => Ok(says("words ".repeat(random.usize(1..60)))),
            _ => Ok(some_calls(random)),
        }
    });
    let ask_for_some = |call: &Invocation, _: &Context| match call.arguments()["n"].as_u64() {
        Some(n) if n % 4 == 0 => Decision::ask("Sure?"),
        _ => Decision::Allow,
    };
    clerk(client, effects)
        .commands(Command::answered_by_host::<Numbered>(
            "form",
            "Shows a form.",
        ))
        .commands(Command::new(
            "plan",
            "Plans.",
            |_: Numbered, ctx: Context| async move { ctx.set_plan("Go.") },
        ))
        .policy(ask_for_some)
        .context_budget(900)
        .max_steps(4)
        .build()
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn prompts_calls_approvals_drops_and_compactions_keep_the_view_valid() {
    let mut kinds = BTreeSet::new();
    for seed in 0..60 {
        let store = Shaky::default();
        let effects = Effects::default();
        let mut random = Rng::with_seed(!seed);
        let open = async || Conversation::open(store.clone(), "a").await.unwrap();
        let agent = erratic(seed, &effects);
        let mut chat = open().await;
        chat.push("Start.").await.unwrap();
        for _ in 0..40 {
            let moment = Duration::from_millis(random.u64(..4000));
            let ended = match (random.u8(..10), chat.pending().pop()) {
                (0, _) => chat.push("And this.").await,
                (1, _) => {
                    chat = open().await;
                    Ok(())
                }
                (2..6, Some(call)) if call.waiting_for() == WaitingFor::Result => {
                    chat.answer(call.id(), "teal").await
                }
                (2, Some(call)) => chat.deny(call.id(), "no").await,
                (3..6, Some(call)) => chat.approve(call.id()).await,
                (2..4, None) => agent.run("More.").conversation(&chat).await.map(drop),
                (6, _) => timeout(moment, agent.resume(&chat))
                    .await
                    .map_or(Ok(()), |ended| ended.map(drop)),
                (7, _) => agent.resume(&chat).cancel_on(sleep(moment)).await.map(drop),
                (8, _) => agent.step(&chat).await.map(drop),
                _ => agent.resume(&chat).await.map(drop),
            };
            if let Err(error) = ended {
                assert!(
                    matches!(
                        error.kind(),
                        ErrorKind::BadRequest | ErrorKind::ContextOverflow
                    ),
                    "{error}"
                );
            }
            assert_valid(&chat.messages());
        }
        // An approved call outlasts one prompt, but not the run after it.
        for _ in 0..2 {
            let last = agent.run("The end.").conversation(&chat).max_steps(0);
            last.await.unwrap();
        }
        assert_valid(&chat.history());
        assert_eq!(open().await.messages(), chat.messages(), "seed {seed}");
        let mut paid = HashSet::new();
        assert!(
            effects
                .list()
                .into_iter()
                .filter(|effect| effect.starts_with("pay"))
                .all(|pay| paid.insert(pay))
        );
        for record in store.read("a", 0).await.unwrap() {
            kinds.insert(serde_json::from_str::<Value>(&record).unwrap()["type"].to_string());
        }
    }
    assert_has(
        &String::from_iter(kinds),
        &[
            "summary",
            "approval_given",
            "approval_denied",
            "result_supplied",
            "plan",
            "notice",
        ],
    );
}
