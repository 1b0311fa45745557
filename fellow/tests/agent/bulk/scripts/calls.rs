//! A script's calls take the one path, and its faults are explained.

use fellow::{
    Agent, Command, CommandError, Context, Scripts, Stop, commands,
    policy::{Decision, Invocation, RequireUserConfirmation},
};
use tokio::time::Instant;

use super::*;
use crate::bulk::{approve_all, offered};

#[tokio::test]
async fn only_what_it_logs_and_returns_is_its_result() {
    for (code, result) in [
        ("await commands.look({n: 1}); return 'seen'", "seen"),
        (
            "console.log('a', 1, {b: [2]}); return {c: null}",
            "a 1 {\"b\":[2]}\n{\"c\":null}",
        ),
        (
            "console.error(new Map([['a', new Set([1])]]))",
            "{\"a\":[1]}",
        ),
        ("```js\nreturn 1 // one\n```", "1"),
        ("return '[ERROR] is only text'", "[ERROR] is only text"),
        ("return ['\\ud83d'.length, NaN]", "[1,\"NaN\"]"),
        ("return '\\ud83d'", "\u{fffd}"),
    ] {
        assert_eq!(result_of(code).await, result);
    }
    assert_has(&result_of("1 + 1").await, &["returned and logged nothing"]);
}

#[tokio::test]
async fn a_failure_is_an_exception() {
    let code = "
        const tries = [commands.pay({n: 'x'}), commands.pay({n: 13}), commands.pai({}), commands.lost({n: 1})];
        for (const {reason: it} of await Promise.allSettled(tries)) {
            console.log(it instanceof Error, it.denied, it.outcomeUnknown, it);
        }";
    let effects = Effects::default();
    let lost =
        |_: Numbered, _: Context| async { Err::<(), _>(CommandError::outcome_unknown("no reply")) };
    let agent = scripter(&[code], &effects)
        .commands(Command::new("lost", "Fails.", lost))
        .policy(
            |call: &Invocation, _: &Context| match call.arguments()["n"].as_u64() {
                Some(13) => Decision::deny("unlucky"),
                _ => Decision::Allow,
            },
        );
    assert_has(
        &results_of(agent).await[0],
        &[
            "true false false commands.pay: invalid arguments",
            "true true false commands.pay: denied: unlucky",
            "commands.pai: unknown command `pai`",
            "true false true commands.lost: no reply",
            "In doubt: 1",
        ],
    );
    assert!(effects.list().is_empty());
}

#[tokio::test]
async fn an_error_has_its_line_and_the_effects_so_far() {
    let code =
        "await commands.pay({n: 1});\nconsole.log('one');\nconst row = undefined;\nreturn row.id;";
    assert_has(
        &result_of(code).await,
        &[
            "[ERROR]",
            "at line 4: TypeError",
            "is: return row.id;",
            "logged:\none",
            "pay {\"n\":1}: pay 1 done",
        ],
    );
    for (code, pieces) in [
        (
            "\nawait commands.pay({});",
            ["at line 2: commands.pay", "`n`"],
        ),
        (
            "let a = 1;\nconst b: number = 2;",
            ["at line 2: SyntaxError", "no types"],
        ),
        ("if (true) {", ["at line 1: SyntaxError", "is: if (true) {"]),
        (
            "await pay({n: 1})",
            ["pay is not defined", "`await commands.pay({..})`"],
        ),
        (
            "await commands.pay(1, 2)",
            ["at line 1", "takes one object"],
        ),
        ("throw 'text'", ["[ERROR]", "failed: text"]),
        (
            "const commands = require('commands')",
            ["at line 1", "`commands` is a global"],
        ),
        ("throw undefined", ["[ERROR]", "failed: undefined"]),
        ("const a = {}; a.a = a; return a", ["[ERROR]", "circular"]),
        (
            "await new Promise(() => {})",
            ["[ERROR]", "nothing can settle"],
        ),
    ] {
        assert_has(&result_of(code).await, &pieces);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_never_awaited_is_an_error() {
    for (code, wanted) in [
        ("commands.pay({n: 1}); return 'done'", &[][..]),
        (
            "[1, 2].forEach(async n => { await commands.pay({n}) }); return 'done'",
            &[],
        ),
        (
            "async function main() { await commands.pay({n: 1}) }\nmain()",
            &[],
        ),
        (
            "commands.pay({n: 1}); await commands.look({n: 2})",
            &["pay 1", "look 2"],
        ),
        (
            "commands.pay({n: 1, seconds: 5}).then(() => commands.pay({n: 3})); await commands.look({n: 2})",
            &["pay 1", "look 2"],
        ),
        (
            "(async () => { await commands.pay({}) })(); await commands.look({n: 2, seconds: 1})",
            &["look 2"],
        ),
    ] {
        let effects = Effects::default();
        let result = results_of(scripter(&[code], &effects)).await.remove(0);
        assert_has(&result, &["[ERROR]", "at line 1", "never awaited"]);
        assert_eq!(effects.list(), wanted, "{code}");
        assert_eq!(
            result.contains("pay 1 done"),
            wanted.contains(&"pay 1"),
            "{result}"
        );
    }
    for code in [
        "const one = commands.look({n: 1}); await commands.look({n: 2}); return await one",
        "return commands.look({n: 1})",
        "return commands.look({n: 1}).then(text => text)",
        "return await commands.look({n: 1}).catch(() => 0).finally(() => 0)",
        "return await Promise.race([commands.pay({n: 2, seconds: 9}), commands.look({n: 1})])",
    ] {
        assert_eq!(result_of(code).await, "look 1 done", "{code}");
    }
}

#[tokio::test]
async fn it_reaches_nothing_but_the_commands_that_the_model_has() {
    let globals =
        "return [typeof require, typeof process, typeof fetch, typeof setTimeout, typeof WeakRef,
        typeof FinalizationRegistry, typeof performance, typeof std, typeof os, typeof Atomics]
        .filter(type => type !== 'undefined').length";
    assert_eq!(result_of(globals).await, "0");
    assert_has(&result_of("await import('os')").await, &["[ERROR]"]);

    let effects = Effects::default();
    let code = "
        const names = ['pay', 'file', 'run_script', 'read_result'];
        const tried = await Promise.allSettled(names.map(name => commands[name]({n: 1})));
        return tried.filter(it => it.reason.message.startsWith('unknown command')).length";
    let client = writing(&[code]);
    let agent = Agent::builder(client.clone())
        .commands(commands![look, pay])
        .commands(file::command().internal())
        .state(effects.clone())
        .scripts(Scripts::new());
    let outcome = agent
        .build()
        .unwrap()
        .run("Go.")
        .only(["look"])
        .await
        .unwrap();
    assert_eq!(results(outcome.conversation()), ["4"]);
    let request = &client.requests()[0];
    assert_eq!(offered(request), ["look", "run_script"]);
    let description = request.commands()[1].description();
    assert!(
        description.contains("look(args")
            && !description.contains("pay")
            && !description.contains("file(")
    );
}

#[tokio::test(start_paused = true)]
async fn sixteen_calls_run_at_once_unless_the_command_says_otherwise() {
    let code =
        "await Promise.all(Array.from({length: 64}, (_, n) => commands.pay({n, seconds: 500})))";
    for (command, rounds) in [(pay::command(), 4), (pay::command().concurrency(32), 2)] {
        let start = Instant::now();
        let effects = Effects::default();
        let result = results_of(scripter(&[code], &effects).commands(command))
            .await
            .remove(0);
        assert_eq!(
            (effects.list().len(), start.elapsed().as_secs()),
            (64, rounds * 500),
            "{result}"
        );
    }
}

#[tokio::test]
async fn a_policy_for_every_command_judges_the_calls_and_its_own_the_script() {
    let effects = Effects::default();
    let agent = || scripter(&["await commands.pay({n: 1})"], &effects);
    let ask = RequireUserConfirmation::default;
    for (agent, name) in [
        (agent().policy(ask()), "pay"),
        (agent().policy_for("run_script", ask()), "run_script"),
    ] {
        let outcome = agent.build().unwrap().run("Go.").await.unwrap();
        assert_eq!(outcome.pending()[0].name(), name);
    }
    assert!(effects.list().is_empty());
    let taken = agent()
        .commands(pay::command().renamed("run_script"))
        .build();
    assert_has(
        &taken.unwrap_err().to_string(),
        &["need the name `run_script`"],
    );
}

#[tokio::test]
async fn a_denial_leaves_the_rest_of_a_batch_to_the_manager() {
    let effects = Effects::default();
    let code = "await Promise.all([1, 2, 3].map(n => commands.pay({n})))";
    let agent = scripter(&[code], &effects).policy_for("pay", RequireUserConfirmation::default());
    let agent = agent.build().unwrap();
    let chat = agent.run("Go.").await.unwrap().conversation().clone();
    chat.deny(chat.pending()[0].id(), "not that one")
        .await
        .unwrap();
    assert_eq!(agent.resume(&chat).await.unwrap().pending().len(), 2);
    approve_all(&chat).await;
    assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::Finished);
    assert_eq!(effects.list(), ["pay 2", "pay 3"]);
    assert_has(&results(&chat)[0], &["not that one", "Effects in all: 2"]);
}

#[tokio::test]
async fn nobody_is_asked_about_the_calls_of_a_script_that_has_failed() {
    let effects = Effects::default();
    let code = "await Promise.all([1, 'x', 3].map(n => commands.pay({n})))";
    let agent = scripter(&[code], &effects).policy_for("pay", RequireUserConfirmation::default());
    assert_has(&results_of(agent).await[0], &["invalid arguments"]);
    assert!(effects.list().is_empty());
}

#[tokio::test]
async fn a_read_only_sub_agent_runs_scripts_without_effects() {
    let effects = Effects::default();
    let client = writing(&["await commands.look({n: 1}); await commands.pay({n: 2})"]);
    let inner = clerk(client.clone(), &effects)
        .scripts(Scripts::new())
        .build()
        .unwrap();
    let agent = Agent::builder(writing(&["return await commands.ask({task: 'Look.'})"]))
        .commands(inner.into_command("ask", "Looks.").read_only())
        .scripts(Scripts::new());
    assert_eq!(results_of(agent).await, ["Done."]);
    assert_has(
        &client.requests()[1].last_text(),
        &["a read-only command cannot call `pay`"],
    );
    assert_eq!(effects.list(), ["look 1"]);
}

#[tokio::test]
async fn the_note_of_a_cut_suggests_a_script_only_where_that_repeats_no_effect() {
    let long = |name| {
        Command::new(name, "Lists.", |_: Numbered, _: Context| async {
            "x".repeat(40_000)
        })
    };
    let agent = Agent::builder(
        script()
            .calls([("list", n(1)), ("export", n(1))])
            .text("Done."),
    )
    .commands(long("list").read_only())
    .commands(long("export"))
    .scripts(Scripts::new());
    let results = results_of(agent).await;
    assert!(results[0].contains("run_script") && !results[1].contains("run_script"));
}
