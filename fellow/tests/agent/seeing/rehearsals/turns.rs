//! Turns that were steered, stopped or cut short, or whose calls outlasted them.

use super::*;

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
