//! A model corrects a script that has failed, and runs it again.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use fellow::{
    Command, CommandError, Context, State, Stop, command, commands, policy::RequireUserConfirmation,
};

use super::*;

const FAILS: &str = "for (const n of [1, 2]) await commands.pay({n}); oops";

fn paying(bills: &str) -> String {
    format!("return await Promise.all({bills}.map(n => commands.pay({{n}})))")
}

fn sorted(effects: &Effects) -> Vec<String> {
    let mut list = effects.list();
    list.sort();
    list
}

#[tokio::test]
async fn an_equal_call_takes_the_earlier_result_once() {
    let effects = Effects::default();
    let again = paying("[3, 2, 1, 1]");
    let scripts = [
        FAILS,
        "await commands.pay({n: 1}); oops",
        &again,
        &paying("[2]"),
    ];
    let results = results_of(scripter(&scripts, &effects)).await;
    assert_eq!(
        sorted(&effects),
        ["pay 1", "pay 1", "pay 2", "pay 2", "pay 3"]
    );
    assert_has(&results[1], &["pay {\"n\":1}: pay 1 done"]);
    assert_has(
        &results[2],
        &[
            r#"["pay 3 done","pay 2 done","pay 1 done","pay 1 done"]"#,
            "(2 of its calls",
        ],
    );
}

#[tokio::test]
async fn a_result_that_is_taken_needs_no_second_approval() {
    let effects = Effects::default();
    let asked = std::sync::Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let agent = scripter(&[FAILS, &paying("[3, 1, 2]")], &effects)
        .policy_for("pay", RequireUserConfirmation::default())
        .approver(move |call| {
            count.fetch_add(1, SeqCst);
            std::future::ready(!call.repeats_unknown_outcome())
        });
    results_of(agent).await;
    assert_eq!((effects.list().len(), asked.load(SeqCst)), (3, 3));
}

#[tokio::test]
async fn a_call_that_agrees_only_in_distinct_by_is_refused() {
    let effects = Effects::default();
    let other = "await commands.pay({n: 3}); await commands.pay({n: 1, seconds: 1})";
    let agent =
        scripter(&[FAILS, other, other], &effects).commands(pay::command().distinct_by(["n"]));
    for refused in &results_of(agent).await[1..] {
        assert_has(
            refused,
            &["an earlier call has done this already", "pay {\"n\":1}"],
        );
    }
    assert_eq!(effects.list(), ["pay 1", "pay 2", "pay 3"]);
}

#[tokio::test]
async fn another_call_asks_while_results_are_untaken_and_one_approval_clears_all() {
    // With more than a few doubts, the gate finds them through an index.
    for earlier in [2, 100] {
        let effects = Effects::default();
        let fails =
            format!("for (let n = 100; n < 100 + {earlier}; n++) await commands.pay({{n}}); oops");
        let scripts = [&*fails, &paying("[3, 4, 5]"), &paying("[6, 100]")];
        let agent = scripter(&scripts, &effects).build().unwrap();
        let outcome = agent.run("Go.").await.unwrap();
        assert_eq!(
            (effects.list().len(), outcome.pending().len()),
            (earlier, 3)
        );
        let last = &outcome.pending()[2];
        assert!(last.repeats_unknown_outcome());
        assert_has(last.reason(), &["before a script failed"]);

        outcome.conversation().approve(last.id()).await.unwrap();
        assert_eq!(
            agent.resume(outcome.conversation()).await.unwrap().stop(),
            Stop::Finished
        );
        assert_eq!(
            sorted(&effects)[earlier..],
            ["pay 3", "pay 4", "pay 5", "pay 6"]
        );
    }
}

#[tokio::test]
async fn an_approver_is_asked_about_untaken_results_once() {
    let effects = Effects::default();
    let is_first = AtomicBool::new(true);
    let agent = scripter(&[FAILS, &paying("[3, 4, 5]")], &effects)
        .approver(move |_| std::future::ready(is_first.swap(false, SeqCst)));
    results_of(agent).await;
    assert_eq!(effects.list().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_slower_branches_to_take_their_results() {
    let effects = Effects::default();
    let code = "await Promise.all(Array.from({length: 40}, async (_, index) => {
        const n = 40 - index;
        await commands.look({n, seconds: index});
        await commands.pay({n});
    }))";
    results_of(scripter(&[FAILS, code], &effects)).await;
    assert_eq!(effects.list().len(), 80);
}

#[tokio::test(start_paused = true)]
async fn it_concerns_only_scripts_for_a_day_and_no_repeatable_command() {
    let effects = Effects::default();
    let client = script()
        .call("run_script", json!({"code": FAILS}))
        .call("pay", n(1))
        .text("Done.");
    let first = clerk(client, &effects)
        .scripts(Scripts::new())
        .build()
        .unwrap();
    let chat = first.run("Go.").await.unwrap().conversation().clone();
    assert_eq!(effects.list().len(), 3);
    for (hours, bills, paid) in [(23, "[1]", 3), (2, "[2, 3]", 5)] {
        tokio::time::advance(Duration::from_secs(hours * 3600)).await;
        let agent = scripter(&[&paying(bills)], &effects).build().unwrap();
        agent.run("Again.").conversation(&chat).await.unwrap();
        assert_eq!(effects.list().len(), paid);
    }

    let effects = Effects::default();
    results_of(
        scripter(&[FAILS, &paying("[1, 3]")], &effects).commands(pay::command().repeatable()),
    )
    .await;
    assert_eq!(effects.list().len(), 4);
}

/// Pays a bill, and then fails if it is the first time for bill 2.
#[command]
async fn settle(args: Numbered, ctx: &Context, effects: State<Effects>) -> Result<(), String> {
    ctx.call("pay", n(args.n)).await;
    if args.n == 2 && !effects.list().contains(&"look 0".to_owned()) {
        return Err("the mail is down".to_owned());
    }
    Ok(())
}

#[tokio::test]
async fn effects_at_any_depth_are_taken() {
    let settling = |bills| format!("await Promise.all({bills}.map(n => commands.settle({{n}})));");
    let many = "Array.from({length: 40}, (_, n) => n == 39 ? 1 : 50 - n)";
    let effects = Effects::default();
    let scripts = [
        &*settling("[1, 2]"),
        &format!("await commands.look({{n: 0}}); {}", settling("[3, 2, 1]")),
    ];
    let resumable = settle::command().resumable().distinct_by(["n"]);
    results_of(scripter(&scripts, &effects).commands(resumable.clone())).await;
    assert_eq!(sorted(&effects), ["look 0", "pay 1", "pay 2", "pay 3"]);

    let effects = Effects::default();
    let scripts = [&*(settling("[1]") + "oops"), &settling("[1, 3]")];
    results_of(scripter(&scripts, &effects).commands(commands![settle])).await;
    assert_eq!(sorted(&effects), ["pay 1", "pay 3"]);

    // The handlers that wait for their script hold all its slots, and that must not hang it.
    let effects = Effects::default();
    let scripts = [&*(settling("[1]") + "oops"), &settling(many)];
    let agent = scripter(&scripts, &effects)
        .commands(resumable)
        .build()
        .unwrap();
    assert_eq!(agent.run("Go.").await.unwrap().stop(), Stop::Waiting);
    assert_eq!(effects.list().iter().filter(|it| *it == "pay 1").count(), 1);
}

#[tokio::test]
async fn an_effect_that_the_host_settles_is_taken_after_the_model_has_heard_of_it() {
    let effects = Effects::default();
    let seen = effects.clone();
    let lossy = Command::new("pay", "Pays.", move |args: Numbered, _: Context| {
        seen.add(format!("pay {}", args.n));
        async { Err::<(), _>(CommandError::outcome_unknown("no reply")) }
    });
    let agent = || {
        scripter(&[&paying("[1]")], &effects)
            .commands(lossy.clone())
            .build()
            .unwrap()
    };
    let chat = agent().run("Go.").await.unwrap().conversation().clone();
    chat.settle(chat.unknown_outcomes()[0].id(), Some("paid"))
        .await
        .unwrap();
    agent().run("Again.").conversation(&chat).await.unwrap();
    assert_eq!(effects.list(), ["pay 1"]);
    assert_has(&results(&chat)[1], &["[\"paid\"]"]);
}

#[tokio::test]
async fn a_script_that_a_new_prompt_has_ended_counts_as_failed() {
    let effects = Effects::default();
    let code = "await commands.pay({n: 1}); await commands.file({n: 2})";
    let agent =
        scripter(&[code, code], &effects).policy_for("file", RequireUserConfirmation::default());
    let agent = agent.build().unwrap();
    let chat = agent.run("Go.").await.unwrap().conversation().clone();
    agent.run("Hurry.").conversation(&chat).await.unwrap();
    assert_eq!(
        (effects.list(), chat.pending().len()),
        (vec!["pay 1".to_owned()], 1)
    );
}

#[tokio::test]
async fn a_script_that_was_told_of_what_a_rewind_left_behind_does_not_repeat_it_when_run_again() {
    let effects = Effects::default();
    let in_turn = |bills: &str| json!({"code": format!("for (const n of {bills}) await commands.pay({{n}})")});
    let client = script().call("run_script", in_turn("[1, 2]")).text("Done.");
    let client = client
        .call("run_script", in_turn("[0, 1, 2]"))
        .call("run_script", in_turn("[0, 1, 2]"));
    let agent = clerk(client.text("Done."), &effects).scripts(Scripts::new());
    let agent = agent.approver(|_| async { true }).build().unwrap();
    let chat = agent.run("Two.").await.unwrap().conversation().clone();

    chat.rewind(0, "Three.").await.unwrap();
    agent.resume(&chat).await.unwrap();
    assert_has(&results(&chat)[0], &["not run"]);
    assert_eq!(effects.list(), ["pay 1", "pay 2", "pay 0"]);
}

#[tokio::test]
async fn news_that_only_a_script_has_brought_is_untold_again_after_a_rewind() {
    for code in [
        "await commands.pay({n: 2})",
        "await commands.pay({n: 1}); oops",
    ] {
        let effects = Effects::default();
        let client = script().call("pay", n(1)).text("Done.");
        let client = client.call("run_script", json!({"code": code})).text("So.");
        let agent = clerk(client.call("pay", n(1)).text("Done."), &effects);
        let agent = agent.scripts(Scripts::new()).build().unwrap();
        let chat = agent.run("Pay.").await.unwrap().conversation().clone();
        for _ in 0..2 {
            chat.rewind(0, "Pay.").await.unwrap();
            agent.resume(&chat).await.unwrap();
        }
        assert_eq!(effects.list(), ["pay 1"], "after {code}");
    }
}
