//! Calls beneath sub-agents, scripts, policies and hooks.

use super::*;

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
