//! A script that has waited runs again from the top, and takes the same course.

use std::time::Duration;

use fellow::{Agent, Conversation, FileStore, Stop, commands, policy::RequireUserConfirmation};
use serde_json::Value;
use tokio::time::advance;

use super::*;
use crate::bulk::approve_all;

fn asking(code: &str, effects: &Effects) -> Agent {
    let agent = scripter(&[code], effects).policy_for("pay", RequireUserConfirmation::default());
    agent.build().unwrap()
}

/// Approves whatever waits, a week later, until the run has finished. Gives the script's result.
async fn attend(agent: &Agent) -> String {
    let chat = agent.run("Go.").await.unwrap().conversation().clone();
    while !chat.pending().is_empty() {
        advance(Duration::from_secs(7 * 24 * 3600)).await;
        approve_all(&chat).await;
        agent.resume(&chat).await.unwrap();
    }
    results(&chat).remove(0)
}

#[tokio::test(start_paused = true)]
async fn the_time_and_the_random_numbers_are_the_same_a_week_later() {
    let code = "
        const began = Date.now();
        const numbers = [began % 1e9, new Date() % 1e9, Math.random() * 1e9, Math.random() * 1e9];
        await Promise.all(numbers.map(n => commands.pay({n: Math.floor(n)})));
        return [Math.round((Date.now() - began) / 864e5), began, numbers[2], numbers[3]]";
    let mut random = Vec::new();
    for _ in 0..2 {
        let effects = Effects::default();
        let result: Value = attend(&asking(code, &effects)).await.parse().unwrap();
        assert_eq!((effects.list().len(), &result[0]), (4, &7.into()));
        assert!(result[1].as_u64().unwrap() > 1_700_000_000_000);
        random.extend([result[2].to_string(), result[3].to_string()]);
    }
    random.sort();
    random.dedup();
    assert_eq!(random.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn promises_settle_in_the_recorded_order() {
    let code = "
        const order = [];
        await Promise.all([5, 1, 4, 2, 3].map(async n => {
            await commands.look({n, seconds: 10 * n});
            order.push(n);
            await commands.file({n: order.length, seconds: n % 2 * 15});
            order.push(-n);
        }));
        await commands.pay({n: 1});
        await commands.pay({n: 2});
        return order";
    let effects = Effects::default();
    assert_eq!(
        attend(&asking(code, &effects)).await,
        "[1,2,-2,-1,3,4,-4,-3,5,-5]"
    );
    assert_eq!(effects.list().len(), 12);
}

#[tokio::test(start_paused = true)]
async fn its_calls_can_sleep() {
    /// Waits for so many days.
    #[fellow::command(resumable)]
    async fn nap(args: Numbered, ctx: &fellow::Context) -> Result<u32, fellow::Error> {
        ctx.sleep(Duration::from_hours(24) * args.n).await?;
        Ok(args.n)
    }

    let code = "
        const order = [];
        await Promise.all([2, 1].map(async n => order.push(await commands.nap({n}))));
        return order";
    let agent = scripter(&[code], &Effects::default())
        .commands(commands![nap])
        .build()
        .unwrap();
    let chat = agent.run("Go.").await.unwrap().conversation().clone();
    for pending in [2, 1] {
        assert_eq!(chat.pending().len(), pending);
        advance(Duration::from_hours(25)).await;
        agent.resume(&chat).await.unwrap();
    }
    assert_eq!(results(&chat), ["[1,2]"]);
}

#[tokio::test]
async fn branches_that_reach_their_calls_at_different_times_wait_together() {
    let code = "await Promise.all(Array.from({length: 200}, async (_, n) => {
        for (let step = 0; step < n % 4; step++) await commands.look({n});
        await commands.pay({n});
    }))";
    let folder = tempfile::tempdir().unwrap();
    let stored = Conversation::open(FileStore::new(&folder), "chat")
        .await
        .unwrap();
    for chat in [Conversation::new(), stored] {
        let agent = asking(code, &Effects::default());
        let outcome = agent.run("Go.").conversation(&chat).await.unwrap();
        assert_eq!(outcome.pending().len(), 200);
        assert_eq!(outcome.pending()[0].within(), ["run_script"]);
    }
}

#[tokio::test]
async fn it_goes_on_after_a_deploy_that_renames_its_command() {
    let code = "for (const n of [1, 2, 3]) await commands.pay({n}); return 'done'";
    let effects = Effects::default();
    let chat = asking(code, &effects)
        .run("Go.")
        .await
        .unwrap()
        .conversation()
        .clone();
    let deploy = |commands: fellow::Registry| {
        let agent = Agent::builder(writing(&[]))
            .commands(commands)
            .state(effects.clone());
        agent
            .policy(RequireUserConfirmation::default())
            .scripts(Scripts::new())
            .build()
            .unwrap()
    };
    approve_all(&chat).await;
    let blocked = deploy(commands![look]).resume(&chat).await.unwrap_err();
    assert_has(
        &blocked.to_string(),
        &["has an approval, but cannot be carried out"],
    );

    let renamed = deploy(pay::command().renamed("transfer").into());
    let mut stop = Stop::Waiting;
    while stop == Stop::Waiting {
        approve_all(&chat).await;
        stop = renamed.resume(&chat).await.unwrap().stop();
    }
    assert_eq!(effects.list(), ["pay 1", "pay 2", "pay 3"]);
    assert_eq!(results(&chat), ["done"]);
}

#[tokio::test]
async fn a_script_that_takes_another_course_makes_no_call() {
    let code = "await commands.pay({n: (await commands.look({n: 1})).length})";
    let effects = Effects::default();
    let listing = |_: Numbered, _: fellow::Context| async { "[1]" };
    let listing = fellow::Command::new("look", "Looks.", listing);
    let before = scripter(&[code], &effects).commands(listing.clone());
    let before = before
        .policy_for("pay", RequireUserConfirmation::default())
        .build()
        .unwrap();
    let chat = before.run("Go.").await.unwrap().conversation().clone();
    approve_all(&chat).await;

    let after =
        scripter(&[], &effects).commands(listing.with_output_schema(json!({"type": "array"})));
    after.build().unwrap().resume(&chat).await.unwrap();
    assert_has(&results(&chat)[0], &["has not made the same calls"]);
    assert!(effects.list().is_empty());
}
