//! Nested calls and sub-agents: what they record, and how they go on after a crash or a wait.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use fellow::{
    Agent, AgentBuilder, Command, Context, Conversation, Event, IntoOutput, Json, Role, Stop,
    WaitingFor, commands, policy::RequireUserConfirmation, testing::check_resumable,
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{fixtures::*, recovery::Shaky};

fn outer<F>(handler: impl Fn(Context) -> F + Send + Sync + 'static) -> Command
where
    F: Future<Output: IntoOutput> + Send + 'static,
{
    Command::from_schema("outer", "Makes other calls.", json!({}), move |_, ctx| {
        handler(ctx)
    })
}

/// An agent whose model calls `command` once, and then repeats its result.
fn calling(command: Command, effects: &Effects) -> AgentBuilder {
    let name = command.name().to_owned();
    let client = model(move |request| {
        Ok(
            match request
                .messages()
                .iter()
                .rfind(|message| message.role() == Role::Tool)
            {
                Some(result) => says(result.text()),
                None if name == "clerk" => calls([("clerk", json!({"task": "Pay."}))]),
                None => calls([(&*name, json!({}))]),
            },
        )
    });
    clerk(client, effects).commands(command)
}

fn asking(agent: AgentBuilder) -> Agent {
    let agent = agent.policy_for("pay", RequireUserConfirmation::new("Pay?"));
    agent.build().unwrap()
}

async fn open(store: &Shaky) -> Conversation {
    Conversation::open(store.clone(), "a").await.unwrap()
}

/// Drops a run after ten seconds, and gives the conversation as the next process finds it.
async fn crashed(agent: &Agent) -> Conversation {
    let store = Shaky::default();
    let run = agent.run("Go.").conversation(&open(&store).await);
    timeout(Duration::from_secs(10), run).await.unwrap_err();
    open(&store).await
}

async fn pay_and_linger(ctx: Context) -> String {
    let paid = ctx.call("pay", n(1)).await;
    sleep(Duration::from_secs(60)).await;
    format!("{paid}, {}", ctx.call("pay", n(2)).await)
}

#[tokio::test(start_paused = true)]
async fn a_plain_command_is_not_run_again_and_the_model_hears_what_it_had_done() {
    let effects = Effects::default();
    let agent = calling(outer(pay_and_linger), &effects).build().unwrap();
    let outcome = agent.resume(&crashed(&agent).await).await.unwrap();
    assert_has(
        outcome.text(),
        &["[ERROR] interrupted", r#"pay {"n":1}: pay 1 done"#],
    );
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_or_resumable_command_runs_again_over_its_recorded_calls() {
    for promise in [Command::idempotent, Command::resumable] {
        let effects = Effects::default();
        let agent = calling(promise(outer(pay_and_linger)), &effects)
            .build()
            .unwrap();
        let chat = crashed(&agent).await;
        assert_eq!(
            agent.resume(&chat).await.unwrap().text(),
            "pay 1 done, pay 2 done"
        );
        assert_eq!(effects.list(), ["pay 1", "pay 2"]);
        assert_eq!(chat.history().len(), 4, "no nested entry is a message");
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_nested_call_is_treated_as_at_the_top_level() {
    for (name, times, result) in [
        ("pay", 1, "[ERROR] interrupted"),
        ("file", 2, "file 1 done"),
    ] {
        let effects = Effects::default();
        let command = outer(move |ctx| ctx.call(name, slow(1, 60))).resumable();
        let agent = calling(command, &effects).build().unwrap();
        let chat = crashed(&agent).await;
        assert_has(agent.resume(&chat).await.unwrap().text(), &[result]);
        assert_eq!(effects.list().len(), times);
        assert_eq!(chat.unknown_outcomes().len(), 2 - times);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sub_agent_goes_on_from_its_last_entry_with_the_same_keys() {
    let effects = Effects::default();
    let keys = Effects::default();
    let noted = keys.clone();
    let keyed = Command::new(
        "keyed",
        "Notes its key.",
        move |_: Numbered, ctx: Context| {
            noted.add(ctx.idempotency_key());
            sleep(Duration::from_secs(60))
        },
    );
    let inner = script()
        .call("pay", n(1))
        .call("keyed", n(2))
        .text("Both done.");
    let sub_agent = clerk(inner.clone(), &effects).commands(keyed.idempotent());
    let sub_agent = sub_agent.build().unwrap().into_command("clerk", "Pays.");
    let agent = calling(sub_agent, &effects).build().unwrap();

    assert_eq!(
        agent.resume(&crashed(&agent).await).await.unwrap().text(),
        "Both done."
    );
    assert_eq!(effects.list(), ["pay 1"]);
    assert_eq!(inner.requests().len(), 3);
    let [first, second] = &keys.list()[..] else {
        panic!()
    };
    assert_eq!(first, second);
}

#[tokio::test]
async fn a_call_three_deep_waits_and_another_handle_approves_it() {
    let effects = Effects::default();
    let settle = outer(async |ctx| {
        ctx.call("file", n(1)).await;
        ctx.call("pay", n(2)).await
    });
    let sub_agent = asking(calling(settle.resumable(), &effects)).into_command("clerk", "Pays.");
    let agent = calling(sub_agent, &effects).build().unwrap();
    let store = Shaky::default();
    let outcome = agent
        .run("Go.")
        .conversation(&open(&store).await)
        .await
        .unwrap();
    assert_eq!(outcome.stop(), Stop::Waiting);

    let chat = open(&store).await;
    assert_eq!(
        agent.resume(&chat).await.unwrap().pending(),
        outcome.pending()
    );
    let [call] = &chat.pending()[..] else {
        panic!()
    };
    assert_eq!(call.name(), "pay");
    assert_eq!(call.within(), ["clerk", "outer"]);
    chat.approve(call.id()).await.unwrap();
    assert_eq!(
        agent.resume(&open(&store).await).await.unwrap().text(),
        "pay 2 done"
    );
    assert_eq!(effects.list(), ["file 1", "pay 2"]);
}

#[tokio::test]
async fn a_nested_call_waits_only_below_commands_that_are_all_resumable() {
    let pays = || outer(|ctx| ctx.call("pay", n(1)));
    let through_inner = outer(|ctx| ctx.call("inner", "{}"));
    for command in [pays(), pays().idempotent(), through_inner] {
        let effects = Effects::default();
        let agent = calling(command, &effects).commands(pays().resumable().renamed("inner"));
        let outcome = asking(agent).run("Go.").await.unwrap();
        assert_has(
            outcome.finished().unwrap(),
            &["[ERROR] denied", "`resumable`"],
        );
        assert!(effects.list().is_empty());
    }
}

#[tokio::test]
async fn a_nested_call_can_be_denied_or_answered() {
    let both = outer(async |ctx| {
        let (paid, form) = tokio::join!(ctx.call("pay", n(1)), ctx.call("form", n(2)));
        format!("{} {form}", paid.is_denied())
    });
    let form = Command::answered_by_host::<Numbered>("form", "Shows a form.");
    let agent = asking(calling(both.resumable(), &Effects::default()).commands(form));
    let outcome = agent.run("Go.").await.unwrap();
    let [pay, form] = outcome.pending() else {
        panic!()
    };
    assert_eq!(form.waiting_for(), WaitingFor::Result);
    let chat = outcome.conversation();
    chat.deny(pay.id(), "no").await.unwrap();
    chat.answer(form.id(), "teal").await.unwrap();
    assert_eq!(agent.resume(chat).await.unwrap().text(), "true teal");
}

#[tokio::test(start_paused = true)]
async fn a_handler_is_parked_only_when_no_call_runs_and_its_clones_then_start_nothing() {
    let effects = Effects::default();
    let late = Effects::default();
    let noted = late.clone();
    let command = outer(move |ctx| {
        let clone = ctx.clone();
        let noted = noted.clone();
        tokio::spawn(async move {
            sleep(Duration::from_secs(100)).await;
            noted.add(clone.call("file", n(9)).await.text());
        });
        async move {
            let forever = std::future::pending::<()>();
            tokio::join!(
                ctx.call("pay", n(1)),
                ctx.call("file", slow(2, 30)),
                forever
            );
        }
    });
    let agent = asking(calling(command.resumable(), &effects));
    let outcome = agent.run("Go.").await.unwrap();
    assert_eq!(outcome.stop(), Stop::Waiting);
    sleep(Duration::from_secs(200)).await;
    assert_has(&late.list()[0], &["[ERROR] not run"]);

    assert_eq!(
        agent.resume(outcome.conversation()).await.unwrap().stop(),
        Stop::Waiting
    );
    assert_eq!(effects.list(), ["file 2"]);
}

#[tokio::test(start_paused = true)]
async fn recorded_results_come_in_their_recorded_order_and_twins_are_told_apart() {
    let command = outer(async |ctx| {
        let order = Effects::default();
        let note = async |arguments: Value| order.add(ctx.call("file", arguments).await.text());
        tokio::join!(note(slow(1, 3)), note(slow(2, 1)), note(slow(2, 1)));
        ctx.call("pay", n(3)).await;
        order.list().join(", ")
    });
    let effects = Effects::default();
    let agent = asking(calling(command.resumable(), &effects));
    let outcome = agent.run("Go.").await.unwrap();
    let chat = outcome.conversation();
    chat.approve(outcome.pending()[0].id()).await.unwrap();
    let outcome = agent.resume(chat).await.unwrap();
    assert_eq!(outcome.text(), "file 2 done, file 2 done, file 1 done");
    assert_eq!(effects.list().len(), 4);
}

/// Pays a bill whose number is new each time, and lingers.
fn unsteady() -> Command {
    let number = Arc::new(AtomicU32::new(1));
    outer(move |ctx| {
        let number = number.fetch_add(1, Relaxed);
        async move {
            let paid = ctx.call("pay", n(number)).await;
            sleep(Duration::from_secs(60)).await;
            paid
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_second_pass_that_differs_does_not_pay_twice() {
    let effects = Effects::default();
    let agent = calling(unsteady().resumable(), &effects).build().unwrap();
    let outcome = agent.resume(&crashed(&agent).await).await.unwrap();
    assert_has(
        outcome.text(),
        &[
            "[ERROR] not run",
            r#"Before: pay {"n":1}"#,
            r#"Now: pay {"n":2}"#,
        ],
    );
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_call_is_held_while_another_branch_catches_up() {
    let passes = Arc::new(AtomicU32::new(0));
    let command = outer(move |ctx| {
        let delays = match passes.fetch_add(1, Relaxed) {
            0 => [0, 60_000],
            _ => [500, 0],
        };
        async move {
            let pay = async |bill: usize| {
                sleep(Duration::from_millis(delays[bill])).await;
                ctx.call("pay", n(bill as u32)).await
            };
            let (first, second) = tokio::join!(pay(0), pay(1));
            format!("{first}, {second}")
        }
    });
    let effects = Effects::default();
    let agent = calling(command.resumable(), &effects).build().unwrap();
    let outcome = agent.resume(&crashed(&agent).await).await.unwrap();
    assert_eq!(outcome.text(), "pay 0 done, pay 1 done");
    assert_eq!(effects.list(), ["pay 0", "pay 1"]);
}

#[tokio::test]
async fn a_second_pass_gets_the_same_answers_and_notes() {
    let command = outer(async |ctx| {
        let visits = ctx.memory().get::<u32>("visits").unwrap().unwrap_or(0) + 1;
        ctx.memory().set("visits", visits).unwrap();
        let colour = ctx.ask("Which colour?").await.unwrap();
        let paid = ctx.call("pay", n(visits)).await;
        format!(
            "{colour}, {paid}, {:?}",
            ctx.memory().get::<u32>("visits").unwrap()
        )
    });
    let client = script().call("outer", "{}").text("Teal").text("Done.");
    let agent = asking(clerk(client, &Effects::default()).commands(command.resumable()));
    let outcome = agent.run("Go.").await.unwrap();
    let chat = outcome.conversation();
    chat.approve(outcome.pending()[0].id()).await.unwrap();
    assert_eq!(agent.resume(chat).await.unwrap().text(), "Done.");
    assert_eq!(results(chat), ["Teal, pay 1 done, Some(1)"]);
}

#[tokio::test]
async fn a_parent_that_ends_withdraws_its_pending_calls() {
    let command = outer(async |ctx| {
        tokio::select! {
            biased;
            _ = ctx.call("pay", n(1)) => "paid",
            _ = ctx.call("look", n(2)) => "looked",
        }
    });
    let agent = asking(calling(command.resumable(), &Effects::default()));
    let outcome = agent.run("Go.").await.unwrap();
    assert_eq!(outcome.finished().unwrap(), "looked");
    assert!(outcome.pending().is_empty());
}

#[tokio::test(start_paused = true)]
async fn stopping_parks_a_resumable_handler_and_lets_any_other_end() {
    let two = || {
        outer(async |ctx| {
            ctx.call("pay", slow(1, 5)).await;
            ctx.call("pay", n(2)).await
        })
    };
    for (command, paid) in [(two().resumable(), 1), (two(), 2), (two().idempotent(), 2)] {
        let effects = Effects::default();
        let agent = calling(command, &effects).build().unwrap();
        let run = agent.run("Go.").spawn();
        sleep(Duration::from_secs(1)).await;
        run.stop();
        let outcome = run.await.unwrap();
        assert_eq!(
            (outcome.stop(), effects.list().len()),
            (Stop::Stopped, paid)
        );
        assert_eq!(results(outcome.conversation()).len(), paid - 1);

        assert_eq!(
            agent.resume(outcome.conversation()).await.unwrap().text(),
            "pay 2 done"
        );
        assert_eq!(effects.list(), ["pay 1", "pay 2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_records_no_result_for_a_resumable_handler() {
    let command = outer(async |ctx| {
        let paid = ctx.call("pay", n(1)).await;
        tokio::select! {
            () = ctx.cancelled() => "gave up".to_owned(),
            () = sleep(Duration::from_secs(60)) => paid.to_string(),
        }
    });
    let effects = Effects::default();
    let agent = calling(command.resumable(), &effects).build().unwrap();
    let run = agent.run("Go.").cancel_on(sleep(Duration::from_secs(1)));
    let outcome = run.await.unwrap();
    assert_eq!(
        agent.resume(outcome.conversation()).await.unwrap().text(),
        "pay 1 done"
    );
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test]
async fn a_nested_call_has_events_and_its_caller_gets_the_whole_result() {
    let long = Command::from_schema("long", "Is long.", json!({}), |_, ctx| async move {
        ctx.progress(1.0, 2.0, "half");
        Json(vec![7; 50_000])
    });
    let command = outer(async |ctx| {
        let sevens: Vec<u32> = ctx.call("long", "{}").await.json()?;
        Ok::<_, fellow::Error>(sevens.len())
    });
    let agent = calling(command, &Effects::default())
        .commands(long)
        .build()
        .unwrap();
    let events = events(agent.run("Go.")).await;
    let nested: Vec<_> = events
        .iter()
        .filter_map(|event| match event {
            Event::Nested { id, event, .. } if id == "same" => Some((**event).clone()),
            _ => None,
        })
        .collect();
    assert_eq!(kinds(&nested), ["call", "progress", "result"]);
    assert_eq!(json!(nested[0])["id"], "same.1");
    assert_eq!(
        json!(nested[1])["progress"],
        json!({"done": 1.0, "total": 2.0, "message": "half"})
    );
    assert_eq!(json!(events.last())["outcome"]["text"], "50000");
}

#[tokio::test]
async fn a_sub_agent_that_fails_says_what_it_had_done() {
    let effects = Effects::default();
    let sub_agent = clerk(script().call("pay", n(1)), &effects).build().unwrap();
    let agent = calling(sub_agent.into_command("clerk", "Pays."), &effects);
    let outcome = agent.build().unwrap().run("Go.").await.unwrap();
    assert_has(outcome.text(), &["[ERROR] the agent failed", "pay 1 done"]);
}

async fn check(make: fn() -> Command) -> Result<(), String> {
    let set_up = move |agent: AgentBuilder| {
        let agent = agent
            .commands(commands![pay, look])
            .state(Effects::default());
        agent.commands(make().resumable())
    };
    let checked = tokio::spawn(check_resumable("outer", "{}", set_up)).await;
    checked.map_err(|panic| *panic.into_panic().downcast::<String>().unwrap())
}

#[tokio::test(start_paused = true)]
async fn the_check_of_a_resumable_command_finds_a_second_pass_that_differs() {
    assert_eq!(check(|| outer(pay_and_linger)).await, Ok(()));
    assert_has(
        &check(unsteady).await.unwrap_err(),
        &[r#"did not make the call `pay` {"n":1}"#],
    );

    let retries_under_a_new_number = || {
        outer(async |ctx| {
            if ctx.call("pay", n(1)).await.is_error() {
                ctx.call("pay", n(2)).await;
            }
        })
    };
    assert_has(
        &check(retries_under_a_new_number).await.unwrap_err(),
        &["started `pay` once more"],
    );
}
