//! Questions, and calls that the host answers.

use super::*;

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
