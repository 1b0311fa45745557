//! What a run does next, as a table over the entries that the journal ends with.

use fellow::{
    Agent, Command, Context, Store,
    policy::{Decision, Invocation},
};
use serde_json::{Value, json};

use super::{open, outer};
use crate::{fixtures::*, recovery::Shaky};

fn entry(kind: &str) -> Value {
    let result = json!({"role": "tool", "content": "ok", "call_id": "c"});
    match kind {
        "made" => json!({"type": "call_made", "id": "c"}),
        "asked" => json!({"type": "approval_asked", "id": "c", "arguments": "{}", "reason": "Go?"}),
        "approved" => json!({"type": "approval_given", "id": "c"}),
        "denied" => json!({"type": "approval_denied", "id": "c", "reason": "no"}),
        "started" => json!({"type": "call_started", "id": "c"}),
        "started idempotent" => json!({"type": "call_started", "id": "c", "promise": "idempotent"}),
        "started resumable" => json!({"type": "call_started", "id": "c", "promise": "resumable"}),
        "taken back" => json!({"type": "call_not_started", "id": "c"}),
        "settled" => json!({"type": "outcome_supplied", "id": "c", "message": result}),
        "finished" => json!({"type": "call_finished", "message": result}),
        "prompt" => json!({"type": "prompt", "message": {"role": "user", "content": "Stop."}}),
        "steering" => json!({"type": "steering", "message": {"role": "user", "content": "Hurry."}}),
        _ => panic!("no entry {kind:?}"),
    }
}

/// The entries that a resume adds, up to its next request or its end.
async fn steps_after(stored: &[&str], command: Command, asks: bool) -> String {
    let reply = json!({"role": "assistant", "content": "", "calls": [{"id": "c", "name": "act", "arguments": "{}"}]});
    let opening = [
        json!({"type": "conversation", "version": 3, "uid": "u"}),
        entry("prompt"),
        json!({"type": "reply", "message": reply, "finish": "complete", "usage": {}}),
    ];
    let entries = opening
        .into_iter()
        .chain(stored.iter().map(|kind| entry(kind)));
    let lines: Vec<_> = entries
        .map(|mut entry| {
            entry["time"] = json!(1);
            entry.to_string()
        })
        .collect();
    let store = Shaky::default();
    let count = lines.len() as u64;
    store
        .acquire("a")
        .await
        .unwrap()
        .append(0, lines)
        .await
        .unwrap();

    let policy = move |_: &Invocation, _: &Context| {
        if asks {
            Decision::ask("Go?")
        } else {
            Decision::Allow
        }
    };
    let agent = Agent::builder(Checked(script().text("Done.")))
        .commands(command)
        .policy(policy);
    agent
        .build()
        .unwrap()
        .resume(&open(&store).await)
        .await
        .unwrap();

    let mut steps = Vec::new();
    for line in store.read("a", count).await.unwrap() {
        let entry: Value = serde_json::from_str(&line).unwrap();
        let kind = entry["type"].as_str().unwrap();
        if ["run_began", "commands"].contains(&kind) {
            continue;
        }
        let detail = entry["failure"].as_str().or(entry["stop"].as_str());
        steps.push(
            detail
                .unwrap_or(kind.trim_start_matches("call_"))
                .to_owned(),
        );
        if kind == "reply" {
            break;
        }
    }
    steps.join(" ")
}

#[tokio::test]
async fn the_next_steps_follow_from_the_stage_and_the_command() {
    let plain = || outer("act", |_| async { "ok" });
    let finding = |found: Option<&'static str>| {
        plain().reconcile(move |_: Value, _| async move { Ok::<_, String>(found) })
    };
    let table: [(&[&str], Command, bool, &str); _] = [
        (&[], plain(), false, "made started finished reply"),
        (&[], plain().read_only(), false, "made finished reply"),
        (&[], plain().renamed("other"), false, "made error reply"),
        (&[], plain(), true, "made approval_asked waiting"),
        (&["made"], plain(), false, "started finished reply"),
        (&["made", "asked"], plain(), true, "waiting"),
        (&["made", "asked"], plain(), false, "waiting"),
        (
            &["made", "asked", "approved"],
            plain(),
            true,
            "started finished reply",
        ),
        (&["made", "asked", "denied"], plain(), true, "denied reply"),
        (
            &["made", "asked", "approved", "prompt"],
            plain(),
            true,
            "started finished reply",
        ),
        (&["made", "started"], plain(), false, "unknown reply"),
        (
            &["made", "started"],
            plain().idempotent(),
            false,
            "unknown reply",
        ),
        (
            &["made", "started"],
            finding(Some("ok")),
            false,
            "finished reply",
        ),
        (
            &["made", "started"],
            finding(None),
            false,
            "not_started started finished reply",
        ),
        (
            &["made", "started"],
            finding(None),
            true,
            "not_started approval_asked waiting",
        ),
        (
            &["made", "started", "prompt"],
            finding(None),
            false,
            "error reply",
        ),
        (
            &["made", "started", "settled"],
            plain(),
            false,
            "finished reply",
        ),
        (
            &["made", "asked", "approved", "started", "taken back"],
            plain(),
            true,
            "started finished reply",
        ),
        (
            &["made", "started idempotent"],
            plain().idempotent(),
            true,
            "started finished reply",
        ),
        (
            &["made", "started idempotent"],
            plain(),
            false,
            "unknown reply",
        ),
        (
            &["made", "started idempotent", "prompt"],
            plain().idempotent(),
            false,
            "unknown reply",
        ),
        (
            &["made", "started resumable"],
            plain().resumable(),
            false,
            "started finished reply",
        ),
        (
            &["made", "started resumable", "prompt"],
            plain().resumable(),
            false,
            "error reply",
        ),
        (&["made", "started", "finished"], plain(), false, "reply"),
        (
            &["made", "steering"],
            plain(),
            false,
            "started finished steering_read reply",
        ),
    ];
    for (row, (stored, command, asks, steps)) in table.into_iter().enumerate() {
        assert_eq!(
            steps_after(stored, command, asks).await,
            steps,
            "row {row}: {stored:?}"
        );
    }
}
