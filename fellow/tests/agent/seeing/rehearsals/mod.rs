//! A candidate agent on recorded conversations.

mod depth;
mod questions;
mod turns;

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
