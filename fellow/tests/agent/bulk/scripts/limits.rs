//! A script that passes a limit fails, and says which.

use std::time::Duration;

use super::*;

async fn result_within(limits: Scripts, code: &str) -> String {
    let agent = scripter(&[code], &Effects::default()).scripts(limits);
    results_of(agent).await.remove(0)
}

#[tokio::test]
async fn no_loop_outlasts_the_cpu_time() {
    let limits = Scripts::new().max_cpu_time(Duration::from_millis(150));
    for code in [
        "while (true) {}",
        "while (true) { try { while (true) {} } catch {} }",
        "while (true) await null",
        "const again = () => Promise.resolve().then(() => { while (true) {} }).catch(again); await again()",
        "/^(a+)+$/.test('a'.repeat(60) + 'b')",
        // The interpreter does not look for an interrupt while it sorts.
        "const long = 'a'.repeat(2e5); Array.from({length: 2e4}, () => long).sort()",
    ] {
        assert_has(
            &result_within(limits, code).await,
            &["[ERROR]", "150ms of CPU time"],
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_of_its_calls_does_not_count() {
    let code = "for (const n of [1, 2, 3]) await commands.look({n, seconds: 590}); return 'done'";
    assert_eq!(result_of(code).await, "done");
}

#[tokio::test]
async fn the_runtime_goes_on_while_it_computes_and_can_cancel_it() {
    let effects = Effects::default();
    let code = "await commands.look({n: 1}); while (true) {}";
    let limits = Scripts::new().max_cpu_time(Duration::MAX);
    let agent = scripter(&[code], &effects).scripts(limits).build().unwrap();
    let cancelled = async move {
        while effects.list().is_empty() {
            tokio::task::yield_now().await;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    };
    let outcome = agent.run("Go.").cancel_on(cancelled).await.unwrap();
    assert_eq!(outcome.stop(), fellow::Stop::Cancelled);
}

#[tokio::test]
async fn memory_and_the_stack_are_limited() {
    let limits = Scripts::new()
        .max_memory(4 << 20)
        .max_cpu_time(Duration::from_secs(600));
    for code in [
        "const all = []; while (true) all.push({a: [all.length]})",
        "let list = null; while (true) list = {list}",
        "const all = []; while (true) all.push('x'.repeat(3e4) + all.length)",
        "try { new Uint8Array(1e9) } catch {} return 'caught'",
        "return JSON.parse('[' + '{},'.repeat(1e6) + '0]').length",
        "const all = new Map(); while (true) try { all.set(all.size, 'x'.repeat(1e6)) } catch {}",
    ] {
        assert_has(
            &result_within(limits, code).await,
            &["[ERROR]", "4194304 bytes of memory"],
        );
    }
    let garbage = "for (let n = 0; n < 1e5; n++) { const it = {text: 'x'.repeat(200)}; it.it = it } return 'done'";
    assert_eq!(result_within(limits, garbage).await, "done");

    for code in [
        "const down = () => 1 + down(); down()",
        "let it = []; for (let n = 0; n < 2e5; n++) it = [it]; return String(it)",
        "return eval('['.repeat(2e5))",
        "return JSON.parse('['.repeat(2e5))",
    ] {
        assert_has(&result_of(code).await, &["[ERROR]", "stack"]);
    }
}

#[tokio::test]
async fn output_calls_and_recorded_bytes_are_limited_even_if_the_error_is_caught() {
    let limits = Scripts::new()
        .max_output(1_000)
        .max_calls(50)
        .max_recorded(2_000);
    for (code, limit) in [
        (
            "while (true) try { console.log('line') } catch {}",
            "1000 bytes of output",
        ),
        ("return 'x'.repeat(1001)", "1000 bytes of output"),
        (
            "while (true) try { await commands.look({n: 1}) } catch {}",
            "50 calls",
        ),
        (
            "await commands.look({n: 1, text: 'x'.repeat(2000)})",
            "2000 recorded bytes",
        ),
        (
            "for (let n = 0; n < 40; n++) await commands.look({}).catch(() => 0)",
            "2000 recorded bytes",
        ),
    ] {
        assert_has(&result_within(limits, code).await, &["[ERROR]", limit]);
    }
}

#[tokio::test(start_paused = true)]
async fn past_a_limit_no_further_call_starts() {
    let effects = Effects::default();
    let code = "await Promise.all([1, 2, 3, 4].map(async n => console.log(await commands.pay({n, seconds: n}))))";
    let limits = Scripts::new().max_output(5).max_parallel_calls(1);
    let result = results_of(scripter(&[code], &effects).scripts(limits))
        .await
        .remove(0);
    assert_has(&result, &["5 bytes of output", "In doubt: 0"]);
    assert!(effects.list().len() <= 2, "{result}");
}
