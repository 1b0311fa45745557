//! A candidate agent on recorded conversations.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{
    Agent, AgentBuilder, Call, Command, CommandError, Context, Conversation, Error, ErrorKind,
    Message, State, command, commands,
    policy::{Approval, Decision, Invocation, Policy, RequireUserConfirmation},
    testing::{EffectChange, Rehearsal, RehearsalReport, ScriptedClient},
};
use serde_json::json;

use super::budgets::Tokens;
use crate::{fixtures::*, service::store::SharedStore};

fn shop(client: ScriptedClient) -> AgentBuilder {
    clerk(client, &Effects::default())
}

async fn record(agent: AgentBuilder, prompts: &[&str]) -> Conversation {
    let agent = agent.build().unwrap();
    let chat = Conversation::new();
    for prompt in prompts {
        agent.run(*prompt).conversation(&chat).await.unwrap();
    }
    chat
}

fn rehearsal(candidate: AgentBuilder) -> Rehearsal {
    let candidate = candidate.build().unwrap();
    Rehearsal::new(move |chat| candidate.resume(chat))
}

/// It fails if a handler runs.
async fn rehearse(candidate: AgentBuilder, chat: &Conversation) -> RehearsalReport {
    let effects = Effects::default();
    let report = rehearsal(candidate.state(effects.clone())).run(chat).await;
    assert_eq!(effects.list(), [""; 0]);
    report.unwrap()
}

fn changes(report: &RehearsalReport) -> Vec<String> {
    let changes = report
        .changed_effects()
        .into_iter()
        .map(EffectChange::to_string);
    changes
        .map(|change| change.replace(r#","seconds":0"#, ""))
        .collect()
}

const NONE: [&str; 0] = [];

/// This is the test that a project keeps in its CI, with its real model as the candidate's client.
#[tokio::test]
#[should_panic(expected = "1 of 1 conversation now calls `pay` with another `n`")]
async fn a_changed_effect_fails_the_build() {
    let chat = record(shop(script().call("pay", n(20)).text("Paid.")), &["Pay."]).await;
    let candidate = shop(script().call("pay", n(25))).build().unwrap();

    let rehearsal = Rehearsal::new(move |chat| candidate.resume(chat));
    let report = rehearsal.run(&chat).await.unwrap();
    assert!(report.changed_effects().is_empty(), "{report}");
}

#[tokio::test]
async fn each_prompt_comes_after_its_recorded_history_and_nothing_is_written() {
    let store = SharedStore::default();
    let chat = store.open("ada").await;
    chat.set_metadata("tenant", "acme").await.unwrap();
    let client = script()
        .call("look", n(1))
        .text("First.")
        .call("pay", n(2))
        .text("Second.");
    let agent = shop(client).build().unwrap();
    for prompt in ["One.", "Two."] {
        let run = agent.run(prompt).conversation(&chat).instructions("Old.");
        run.only(["look", "pay"]).await.unwrap();
    }
    let stored = store.entries("ada");
    store.take_acquired();

    let client = script()
        .call("look", n(1))
        .text("Other.")
        .call("pay", json!({"n": "2", "seconds": 0}))
        .text("Last.");
    let effects = Effects::default();
    let candidate = clerk(client.clone(), &effects)
        .instructions("New.")
        .budget(Tokens::up_to(0));
    let candidate = candidate.build().unwrap();
    let rehearsal = Rehearsal::new(move |chat| {
        assert_eq!(
            (chat.id(), chat.metadata()["tenant"].as_str()),
            (Some("ada"), "acme")
        );
        candidate.resume(chat)
    });
    let report = rehearsal.run(&chat).await.unwrap();

    assert_eq!(changes(&report), NONE);
    let last = &client.requests()[3];
    let texts = last
        .messages()
        .iter()
        .map(|message| message.text().into_owned());
    assert_eq!(
        Vec::from_iter(texts),
        [
            "One.",
            "",
            "look 1 done",
            "First.",
            "Two.",
            "",
            "pay 2 done"
        ]
    );
    assert_eq!(
        (last.instructions(), last.commands().len()),
        (Some("New."), 2)
    );
    let turn = &report.turns()[1];
    assert_eq!(
        (turn.conversation_id(), turn.index(), &*turn.prompt().text()),
        (Some("ada"), 1, "Two.")
    );
    assert_eq!(
        [turn.recorded(), turn.rehearsed()].map(|it| it.answer().unwrap()),
        ["Second.", "Last."]
    );
    assert_eq!((effects.list(), store.take_acquired()), (vec![], vec![]));
    assert_eq!(store.entries("ada"), stored);
    let shown = turn.rehearsed().to_string();
    assert!(
        !shown.contains("crash") && !shown.contains("resumed"),
        "{shown}"
    );
}

#[tokio::test]
async fn an_effect_is_reported_as_changed_dropped_or_added() {
    let chat = record(
        shop(script().call("pay", n(1)).call("file", n(2)).text("Done.")),
        &["Go."],
    )
    .await;
    let cases = [
        (
            script()
                .call("file", n(2))
                .call("pay", n(1))
                .text("Reordered."),
            vec![],
        ),
        (
            script().call("pay", n(9)),
            vec![r#"changed: pay {"n":1}: n 1 → 9"#],
        ),
        (
            script().call("file", n(2)).text("Less."),
            vec![r#"dropped: pay {"n":1}"#],
        ),
        (
            script().call("pay", n(1)).call("pay", n(1)),
            vec![r#"added: pay {"n":1}"#],
        ),
        (
            script().call("pay", "{}").text("Invalid."),
            vec![r#"dropped: pay {"n":1}"#, r#"dropped: file {"n":2}"#],
        ),
    ];
    for (client, expected) in cases {
        assert_eq!(changes(&rehearse(shop(client), &chat).await), expected);
    }

    let by_number = shop(script().call("pay", n(9))).commands(pay::command().distinct_by(["n"]));
    let report = rehearse(by_number, &chat).await;
    assert_eq!(changes(&report), [r#"added: pay {"n":9}"#]);
    assert_has(
        &report.to_string(),
        &["short of 2 recorded effects", "not compared for 1 turn"],
    );

    let client = script()
        .call("settle", n(1))
        .call("file", n(2))
        .text("Renamed.");
    let renamed = Agent::builder(client)
        .commands(pay::command().renamed("settle"))
        .commands(commands![file]);
    assert_eq!(changes(&rehearse(renamed, &chat).await), NONE);
}

#[tokio::test]
async fn a_read_gets_a_result_that_still_held_or_else_an_error_unless_it_may_run() {
    let client = script()
        .call("look", n(1))
        .text("Seen.")
        .text("Hm.")
        .call("pay", n(1))
        .text("Paid.")
        .text("Bye.");
    let chat = record(shop(client), &["Look.", "Think.", "Pay.", "End."]).await;
    let candidate = || {
        let first = script()
            .call("look", n(2))
            .text("a")
            .call("look", n(1))
            .text("b");
        first
            .call("pay", n(1))
            .text("c")
            .call("look", n(1))
            .text("d")
    };
    let read =
        |client: &ScriptedClient| [1, 3, 7].map(|request| client.requests()[request].last_text());

    let client = candidate();
    let report = rehearse(shop(client.clone()), &chat).await;
    let [other, current, stale] = read(&client);
    assert!(other.starts_with("[ERROR]") && stale.starts_with("[ERROR]"));
    assert_eq!(current, "look 1 done");
    assert_has(
        &report.to_string(),
        &["No effect has changed", "2 reads had no recorded result"],
    );

    let client = candidate();
    let effects = Effects::default();
    rehearsal(clerk(client.clone(), &effects))
        .live_reads(["look"])
        .run(&chat)
        .await
        .unwrap();
    assert_eq!(read(&client), ["look 2 done", "look 1 done", "look 1 done"]);
    assert_eq!(effects.list(), ["look 2", "look 1"]);

    let error = rehearsal(shop(candidate()))
        .live_reads(["pay"])
        .run(&chat)
        .await
        .unwrap_err();
    assert_has(error.message(), &["`pay`", "no `read_only` command"]);
}

fn asking(client: ScriptedClient) -> AgentBuilder {
    shop(client).policy_for("pay", RequireUserConfirmation::new("Pay?"))
}

async fn nobody(_: fellow::PendingCall) -> Approval {
    panic!("a real approver was asked")
}

#[tokio::test]
async fn a_question_gets_its_recorded_decision_and_the_policies_run() {
    let replies = || {
        script()
            .call("pay", n(500))
            .call("pay", n(7))
            .call("pay", n(1))
            .text("Done.")
    };
    let manager = async |call: fellow::PendingCall| match call.arguments()["n"].as_u64() {
        Some(500) => Approval::with_arguments(n(50)).by("sam"),
        Some(7) => Approval::deny("not today"),
        _ => Approval::Approve,
    };
    let chat = record(asking(replies()).approver(manager), &["Pay."]).await;

    let client = replies();
    let report = rehearse(asking(client.clone()).approver(nobody), &chat).await;
    assert_eq!(changes(&report), NONE);
    let texts =
        |messages: &[Message]| Vec::from_iter(messages.iter().map(|it| it.text().into_owned()));
    assert_eq!(
        texts(client.requests()[3].messages()),
        texts(&chat.history()[..7])
    );

    let unguarded = rehearse(shop(replies()), &chat).await;
    assert_eq!(
        changes(&unguarded),
        [r#"changed: pay {"n":50}: n 50 → 500"#]
    );
    let other_amount = rehearse(asking(script().call("pay", n(400))), &chat).await;
    assert_eq!(
        changes(&other_amount),
        [r#"changed: pay {"n":50}: n 50 → 400"#]
    );
    let strict = asking(replies()).policy(|_: &Invocation, _: &Context| Decision::deny("no"));
    assert_eq!(changes(&rehearse(strict, &chat).await).len(), 2);
}

#[tokio::test]
async fn a_new_question_changes_no_effect_and_is_counted() {
    let replies = || script().call("pay", n(1)).text("Paid.");
    let chat = record(shop(replies()), &["Pay."]).await;
    let report = rehearse(asking(replies()), &chat).await;
    assert_eq!(changes(&report), NONE);
    let text = report.to_string();
    let row = text
        .lines()
        .find(|line| line.starts_with("questions"))
        .unwrap();
    assert_eq!(
        Vec::from_iter(row.split_whitespace()),
        ["questions", "0", "1"]
    );
}

#[tokio::test]
async fn a_question_that_a_new_prompt_overtook_stays_unanswered() {
    let replies = || {
        script()
            .calls([("pay", n(1)), ("file", n(2))])
            .call("file", n(2))
            .text("Filed.")
    };
    let chat = record(asking(replies()), &["Pay.", "Only file it."]).await;
    let client = replies();
    assert_eq!(
        changes(&rehearse(asking(client.clone()), &chat).await),
        NONE
    );
    assert_eq!(client.requests()[2].last_text(), "file 2 done");
}

#[tokio::test]
async fn an_effect_in_the_background_belongs_to_the_turn_that_asked_for_it() {
    let in_background = |client| {
        shop(client).policy_for("pay", |_: &Invocation, _: &Context| {
            Decision::ask_in_background("Pay?")
        })
    };
    let rest = |client: ScriptedClient| {
        client
            .text("Asked.")
            .text("Soon.")
            .call("file", n(3))
            .text("Paid.")
    };
    let agent = in_background(rest(script().call("pay", n(5))))
        .build()
        .unwrap();
    let chat = Conversation::new();
    for prompt in ["Pay.", "When?"] {
        agent.run(prompt).conversation(&chat).await.unwrap();
    }
    chat.approve(chat.pending()[0].id()).await.unwrap();
    agent.resume(&chat).await.unwrap();

    let cases = [
        (script().call("pay", n(5)), vec![]),
        (
            script().call("pay", n(6)),
            vec![r#"changed: pay {"n":5}: n 5 → 6"#],
        ),
        (script(), vec![r#"dropped: pay {"n":5}"#]),
    ];
    for (first, expected) in cases {
        let client = rest(first);
        assert_eq!(
            changes(&rehearse(in_background(client.clone()), &chat).await),
            expected
        );
        assert_eq!(client.requests().last().unwrap().last_text(), "file 3 done");
    }
}

/// Settles the bill.
#[command(resumable)]
async fn settle(context: &Context, effects: State<Effects>) -> Result<String, Error> {
    effects.add("settle");
    context.call("pay", n(8)).await;
    Ok("settled".to_owned())
}

#[tokio::test]
async fn a_sub_agent_runs_and_no_handler_does_at_any_depth() {
    let desk = |task: &str, inner: ScriptedClient, is_recorded: bool| {
        let mut helper = Agent::builder(inner)
            .commands(commands![pay, file, settle])
            .policy_for("file", RequireUserConfirmation::new("File?"));
        helper = if is_recorded {
            helper.approver(async |_| true)
        } else {
            helper.approver(nobody)
        };
        let client = script().call("helper", json!({"task": task})).text("Done.");
        shop(client).commands(helper.build().unwrap().into_command("helper", "Helps."))
    };
    let inner = |number| {
        script()
            .call("settle", "{}")
            .call("file", n(number))
            .text("Settled.")
    };
    let chat = record(desk("Settle it.", inner(1), true), &["Go."]).await;

    let reworded = rehearse(desk("Please settle.", inner(1), false), &chat).await;
    assert_eq!(changes(&reworded), NONE);
    assert_eq!(reworded.turns()[0].rehearsed().steps(), 5);
    let other = rehearse(desk("Settle it.", inner(2), false), &chat).await;
    assert_eq!(changes(&other), [r#"changed: file {"n":1}: n 1 → 2"#]);
    assert_eq!(other.turns()[0].rehearsed().steps(), 3);
}

#[cfg(feature = "scripts")]
#[tokio::test]
async fn a_script_runs_and_its_calls_are_matched_with_those_of_a_model() {
    let running = |code: &str| {
        let client = script()
            .call("run_script", json!({"code": code}))
            .text("Done.");
        shop(client).scripts(fellow::Scripts::new())
    };
    let paying = |numbers| {
        running(&format!(
            "return Promise.all({numbers}.map(n => commands.pay({{n}})))"
        ))
    };
    let direct = script()
        .calls([1, 2, 3].map(|number| ("pay", n(number))))
        .text("Done.");
    for recorded in [paying("[1, 2, 3]"), shop(direct)] {
        let chat = record(recorded, &["Pay all."]).await;
        assert_eq!(changes(&rehearse(paying("[3, 2, 1]"), &chat).await), NONE);
        assert_eq!(
            changes(&rehearse(paying("[1, 3]"), &chat).await),
            [r#"dropped: pay {"n":2}"#]
        );
        let changed = changes(&rehearse(paying("[1, 20, 30]"), &chat).await);
        assert_eq!(
            changed,
            [
                r#"changed: pay {"n":2}: n 2 → 20"#,
                r#"changed: pay {"n":3}: n 3 → 30"#
            ]
        );
    }
}

#[tokio::test]
async fn a_policys_own_calls_get_recorded_results_too() {
    struct Audit;
    #[fellow::async_trait]
    impl Policy for Audit {
        async fn check(&self, _: &Invocation, context: &Context) -> Result<Decision, CommandError> {
            context.call("file", n(0)).await;
            Ok(match context.call("look", n(0)).await.text() {
                "look 0 done" => Decision::Allow,
                other => Decision::deny(other),
            })
        }
    }
    let guarded = |client| shop(client).policy_for("pay", Audit);
    let replies = || script().call("pay", n(1)).text("Paid.");
    let chat = record(guarded(replies()), &["Pay."]).await;
    assert_eq!(changes(&rehearse(guarded(replies()), &chat).await), NONE);
    assert_eq!(changes(&rehearse(shop(replies()), &chat).await), NONE);
    let by_the_model = shop(script().call("file", n(0)));
    assert_eq!(
        changes(&rehearse(by_the_model, &chat).await),
        [r#"added: file {"n":0}"#]
    );
}

#[tokio::test]
async fn a_result_passes_the_hooks_once_and_can_be_read_whole() {
    /// Gives much.
    #[command(read_only)]
    fn dump() -> String {
        format!("{0}needle{0}", "x".repeat(50_000))
    }
    let replies = || {
        script()
            .call("dump", "{}")
            .call(
                "read_result",
                json!({"call": "call00001", "find": "needle"}),
            )
            .text("Found.")
    };
    let wrapping = |client| {
        shop(client)
            .commands(commands![dump])
            .map_output(|_, output| output.map_text(|text| format!("<{text}>")))
    };
    let recorded = replies();
    let chat = record(wrapping(recorded.clone()), &["Find it."]).await;
    let client = replies();
    rehearse(wrapping(client.clone()), &chat).await;
    assert_eq!(client.requests(), recorded.requests());
    assert_has(&client.requests()[2].last_text(), &["xneedlex"]);
}

#[tokio::test]
async fn a_lost_outcome_stays_lost_and_reconcile_is_not_asked() {
    let flaky = |client, asked: &Effects| {
        let asked = asked.clone();
        let lose =
            async |_: Numbered, _: Context| Err::<(), _>(CommandError::outcome_unknown("no reply"));
        let command = Command::new("wire", "Wires.", lose).reconcile(move |_: Numbered, _| {
            asked.add("reconcile");
            async { Err::<Option<String>, _>("the bank is down") }
        });
        shop(client).commands(command)
    };
    let replies = || script().call("wire", n(1)).call("wire", n(1));
    let chat = record(flaky(replies(), &Effects::default()), &["Wire."]).await;
    assert!(chat.pending()[0].repeats_unknown_outcome());

    let asked = Effects::default();
    assert_eq!(
        changes(&rehearse(flaky(replies(), &asked), &chat).await),
        NONE
    );
    assert_eq!(asked.list(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn steering_comes_when_it_came_and_a_stopped_turn_goes_no_further() {
    let replies = || script().call("look", slow(1, 10)).call("pay", slow(2, 10));
    let chat = Conversation::new();
    let run = shop(replies())
        .build()
        .unwrap()
        .run("Pay 1.")
        .conversation(&chat)
        .spawn();
    tokio::time::sleep(Duration::from_secs(5)).await;
    chat.push("No, pay 2.").await.unwrap();
    tokio::time::sleep(Duration::from_secs(10)).await;
    chat.stop().await.unwrap();
    run.await.unwrap();

    let client = replies().call("file", n(3));
    let report = rehearse(shop(client.clone()), &chat).await;
    assert_eq!((changes(&report), report.turns().len()), (vec![], 1));
    let last = client
        .requests()
        .iter()
        .map(|it| it.last_text())
        .collect::<Vec<_>>();
    assert_eq!(last, ["Pay 1.", "No, pay 2."]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_slept_past_the_next_prompt_is_left_waiting() {
    /// Waits a day.
    #[command(resumable)]
    async fn remind(context: &Context) -> Result<(), Error> {
        context.sleep(Duration::from_secs(86_400)).await
    }
    let replies = || script().call("remind", "{}").text("Tomorrow.");
    let chat = record(
        shop(replies()).commands(commands![remind]),
        &["Remind me.", "When?"],
    )
    .await;
    let report = rehearse(shop(replies()).commands(commands![remind]), &chat).await;
    assert_eq!(changes(&report), NONE);
    assert_eq!(report.turns()[1].rehearsed().answer().unwrap(), "Tomorrow.");
}

#[tokio::test]
async fn imported_messages_have_the_effects_that_the_candidates_commands_imply() {
    let calling =
        |id, name| Message::assistant("").with_call(Call::new(id, name, n(1).to_string()));
    let chat = Conversation::from_messages([
        Message::user("Pay."),
        calling("a", "look"),
        Message::result("a", "It is due."),
        calling("b", "pay"),
        Message::result("b", "Receipt 7."),
        Message::assistant("Paid."),
    ]);
    let client = script().call("pay", n(1)).text("Paid.");
    assert_eq!(changes(&rehearse(shop(client.clone()), &chat).await), NONE);
    assert_eq!(client.requests()[1].last_text(), "Receipt 7.");
    let idle = rehearse(shop(script().text("No.")), &chat).await;
    assert_eq!(changes(&idle), [r#"dropped: pay {"n":1}"#]);
}

#[tokio::test]
async fn a_rehearsal_that_could_not_be_made_never_passes() {
    let chat = record(shop(script().text("Hello.")), &["Hi."]).await;
    let down = script().fail(Error::new(ErrorKind::BadRequest, "no such model"));
    let report = rehearse(shop(down), &chat).await;
    assert_eq!(changes(&report), ["failed: bad request: no such model"]);

    let no_key = script().fail(Error::new(ErrorKind::Authentication, "no key"));
    let error = rehearsal(shop(no_key)).run(&chat).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Authentication);
    let error = rehearsal(shop(script()))
        .run(&Conversation::new())
        .await
        .unwrap_err();
    assert_has(error.message(), &["nothing to rehearse"]);

    let candidate = shop(script().text("Written.")).build().unwrap();
    let original = chat.clone();
    let mistaken = Rehearsal::new(move |_| candidate.run("Hi.").conversation(&original));
    assert_has(
        mistaken.run(&chat).await.unwrap_err().message(),
        &["agent.resume(chat)"],
    );
    assert_eq!(chat.history().len(), 2);
}

#[tokio::test]
async fn many_conversations_are_repeated_checked_and_summed_up() {
    let paying = |factor: u32| {
        let client = model(move |request| {
            let number: u32 = request.messages()[0].text().parse().unwrap();
            Ok(match request.messages().len() {
                1 if number < 3 => calls([("pay", n((number + 1) * factor))]),
                _ => says(format!("<b>{number}</b>")),
            })
        });
        clerk(client, &Effects::default())
    };
    let mut chats = Vec::new();
    for number in 0..10 {
        chats.push(record(paying(1), &[&number.to_string()]).await);
    }
    let progress = Arc::new(Mutex::new(Vec::new()));
    let noted = progress.clone();
    let rehearsal = rehearsal(paying(2))
        .repetitions(2)
        .on_progress(move |done, all| noted.lock().unwrap().push((done, all)))
        .check("no nines", async |turn| match turn.rehearsed().answer() {
            Some(answer) if answer.contains('9') => Err(format!("it says {answer}").into()),
            _ => Ok(()),
        });
    let report = tokio::spawn(async move { rehearsal.run_all(&chats).await })
        .await
        .unwrap()
        .unwrap();

    assert_eq!(
        *progress.lock().unwrap(),
        Vec::from_iter((1..=20).map(|done| (done, 20)))
    );
    assert_eq!(
        report.failed_checks(),
        [("no nines", "it says <b>9</b>"); 2]
    );
    for shown in [report.to_string(), report.to_html()] {
        assert_has(
            &shown,
            &[
                "10 conversations with 10 turns, each rehearsed 2 times",
                "3 of 10 conversations now call `pay` with another `n` (in 6 of 6 tries).",
                "1 of 10 conversations fails the check `no nines` (in 2 of 2 tries).",
                "Conversation 3, turn 1, try 2: 2",
            ],
        );
    }
    assert!(!report.to_html().contains("<b>9"));
}

#[tokio::test]
async fn a_text_that_differs_only_in_its_case_or_its_zeros_is_another() {
    let wiring = |account: &str| {
        let wire = Command::from_schema(
            "wire",
            "Wires.",
            json!({"type": "object"}),
            async |_, _| "ok",
        );
        shop(script().call("wire", json!({"to": account})).text("Done.")).commands(wire)
    };
    for (recorded, other) in [("00123", "123"), ("aB3x", "Ab3X")] {
        let chat = record(wiring(recorded), &["Wire."]).await;
        assert_eq!(changes(&rehearse(wiring(other), &chat).await).len(), 1);
    }
}

#[tokio::test]
async fn a_turn_that_was_cut_short_is_played_until_its_effects_are_settled() {
    let down = Error::new(ErrorKind::BadRequest, "down");
    let chat = Conversation::new();
    let agent = shop(script().call("pay", n(5)).fail(down)).build().unwrap();
    agent.run("Pay.").conversation(&chat).await.unwrap_err();

    let slower = || script().call("look", n(1));
    assert_eq!(
        changes(&rehearse(shop(slower().call("pay", n(5))), &chat).await),
        NONE
    );
    assert_eq!(
        changes(&rehearse(shop(slower().text("No.")), &chat).await),
        [r#"dropped: pay {"n":5}"#]
    );
    let endless = (0..30).fold(script(), |client, number| client.call("look", n(number)));
    assert_has(
        &changes(&rehearse(shop(endless), &chat).await)[0],
        &["failed: ", "every recorded effect"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_stop_kept_from_starting_is_not_new() {
    let replies = || script().calls([("pay", slow(1, 10)), ("pay", n(2))]);
    let chat = Conversation::new();
    let run = shop(replies())
        .build()
        .unwrap()
        .run("Pay.")
        .conversation(&chat)
        .spawn();
    tokio::time::sleep(Duration::from_secs(5)).await;
    chat.stop().await.unwrap();
    run.await.unwrap();
    assert_eq!(changes(&rehearse(shop(replies()), &chat).await), NONE);
}

#[tokio::test]
async fn a_run_is_resumed_after_a_limit_if_it_was_then() {
    let limited = || shop(script().call("look", n(1)).call("pay", n(1)).text("Paid.")).max_steps(1);
    let agent = limited().build().unwrap();
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    agent.resume(&chat).await.unwrap();
    agent.resume(&chat).await.unwrap();
    assert_eq!(changes(&rehearse(limited(), &chat).await), NONE);

    let unlimited = record(limited().max_steps(9), &["Pay."]).await;
    assert_eq!(
        changes(&rehearse(limited(), &unlimited).await),
        [r#"dropped: pay {"n":1}"#]
    );
}

#[tokio::test]
async fn a_call_for_the_host_gets_its_answer_or_stays_open() {
    let with_a_form = || {
        let client = script()
            .call("form", n(1))
            .call("form", n(2))
            .text("Never mind.");
        (
            client.clone(),
            shop(client).commands(Command::answered_by_host::<Numbered>("form", "Asks.")),
        )
    };
    let agent = with_a_form().1.build().unwrap();
    let chat = Conversation::new();
    agent.run("Ask me.").conversation(&chat).await.unwrap();
    agent
        .resume(&chat)
        .answer(chat.pending()[0].id(), "Blue.")
        .await
        .unwrap();
    agent.run("Stop asking.").conversation(&chat).await.unwrap();

    let (client, candidate) = with_a_form();
    assert_eq!(changes(&rehearse(candidate, &chat).await), NONE);
    let last = client
        .requests()
        .iter()
        .map(|it| it.last_text())
        .collect::<Vec<_>>();
    assert_eq!(last, ["Ask me.", "Blue.", "Stop asking."]);
}

#[tokio::test]
async fn a_policy_reads_the_note_that_a_handler_had_set() {
    /// Checks who the user is.
    #[command]
    fn verify(context: &Context) -> Result<(), Error> {
        context.memory().set("verified", true)
    }
    let guarded = |client| {
        shop(client).commands(commands![verify]).policy_for(
            "pay",
            |_: &Invocation, context: &Context| match context.memory().get("verified") {
                Ok(Some(true)) => Decision::Allow,
                _ => Decision::deny("verify first"),
            },
        )
    };
    let replies = || {
        script()
            .call("verify", "{}")
            .call("pay", n(1))
            .text("Paid.")
    };
    let chat = record(guarded(replies()), &["Pay."]).await;
    assert_eq!(results(&chat)[1], "pay 1 done");
    assert_eq!(changes(&rehearse(guarded(replies()), &chat).await), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_question_that_was_answered_in_time_does_not_expire_now() {
    let ask = |_: &Invocation, _: &Context| {
        Decision::ask_in_background("Pay?").expires_in(Duration::from_secs(60))
    };
    let replies = || {
        script()
            .call("pay", n(5))
            .text("Asked.")
            .text("Soon.")
            .text("Paid.")
    };
    let agent = shop(replies()).policy_for("pay", ask).build().unwrap();
    let chat = Conversation::new();
    for prompt in ["Pay.", "When?"] {
        agent.run(prompt).conversation(&chat).await.unwrap();
    }
    chat.approve(chat.pending()[0].id()).await.unwrap();
    agent.resume(&chat).await.unwrap();
    tokio::time::sleep(Duration::from_secs(86_400)).await;

    let client = replies();
    rehearse(shop(client.clone()).policy_for("pay", ask), &chat).await;
    assert_has(
        &client.requests().last().unwrap().last_text(),
        &["pay 5 done"],
    );
}

#[tokio::test]
async fn neither_an_outage_in_a_sub_agent_nor_endless_questions_pass() {
    let desk = |inner| {
        let helper = Agent::builder(inner)
            .build()
            .unwrap()
            .into_command("helper", "Helps.");
        shop(
            script()
                .call("helper", json!({"task": "Go."}))
                .text("Done."),
        )
        .commands(helper)
    };
    let chat = record(desk(script().text("Fine.")), &["Go."]).await;
    let down = script().fail(Error::new(ErrorKind::BadRequest, "down"));
    assert_eq!(
        changes(&rehearse(desk(down), &chat).await),
        ["failed: bad request: down"]
    );

    let endless = (0..50).fold(script(), |client, number| {
        client.call("look", n(number)).text("Asked.")
    });
    let asking = shop(endless).policy_for("look", |_: &Invocation, _: &Context| {
        Decision::ask_in_background("Look?")
    });
    assert_has(
        &changes(&rehearse(asking, &chat).await)[0],
        &["keeps asking"],
    );
}
