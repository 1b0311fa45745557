//! What becomes of a value on its way into a script, and out again.

use fellow::{Command, CommandOutput, Context, Json, command, commands};
use serde_json::value::RawValue;

use super::*;

#[fellow::input]
struct Text {
    text: String,
}

/// Gives the text as JSON.
#[command(read_only)]
fn as_json(args: Text) -> Json<Box<RawValue>> {
    Json(RawValue::from_string(args.text).unwrap())
}

/// Gives the text.
#[command(read_only)]
fn as_text(args: Text) -> String {
    args.text
}

/// Gives the text, and does not say what it is.
#[command(read_only)]
fn as_output(args: Text) -> CommandOutput {
    CommandOutput::new(args.text)
}

#[fellow::input]
struct Amounts {
    id: Option<u128>,
    ratio: Option<f64>,
    price: Option<rust_decimal::Decimal>,
}

async fn result_of(code: &str) -> String {
    let take = |it: Amounts, _: Context| async move {
        format!("{:?} {:?} {:?}", it.id, it.ratio, it.price)
    };
    let agent = scripter(&[code], &Effects::default())
        .commands(commands![as_json, as_text, as_output])
        .commands(Command::new("take", "Takes.", take));
    results_of(agent).await.remove(0)
}

#[tokio::test]
async fn json_arrives_as_a_value_and_text_as_a_string() {
    let code = r#"
        const types = [];
        for (const name of ['as_json', 'as_text', 'as_output']) {
            for (const text of ['12', '{"a": 1}', '"x"']) types.push(typeof await commands[name]({text}));
        }
        types.push(await commands.as_output({text: '[OK]'}), JSON.parse(await commands.as_json({text: '[7]'}))[0]);
        return types.join(' ')"#;
    assert_eq!(
        result_of(code).await,
        "number object string string string string string object string [OK] 7"
    );
}

#[tokio::test]
async fn no_digit_is_lost_on_the_way_through() {
    let json = r#"{"id":340282366920938463463374607431768211455,"ratio":1e+300,"price":12345678901234567.891}"#;
    let taken =
        "Some(340282366920938463463374607431768211455) Some(1e300) Some(12345678901234567.891)";
    for value in [
        format!("await commands.as_json({{text: '{json}'}})"),
        format!("JSON.parse(await commands.as_text({{text: '{json}'}}))"),
    ] {
        let code = format!("const it = {value}; console.log(it); return await commands.take(it)");
        assert_eq!(result_of(&code).await, format!("{json}\n{taken}"));
    }
    let code = "const [id, small] = await commands.as_json({text: '[9007199254740993, 0.1]'}); return [id + 1n, small * 2]";
    assert_eq!(result_of(code).await, "[9007199254740994,0.2]");
}

#[tokio::test]
async fn what_would_change_is_an_error_or_says_so() {
    for (code, piece) in [
        (
            "await commands.take({id: 9007199254740993})",
            "may be rounded",
        ),
        (
            "await commands.take({id: Number(9007199254740993n)})",
            "may be rounded",
        ),
        (
            "await commands.take({price: 0.12345678901234567891})",
            "may be rounded",
        ),
        ("await commands.take({ratio: 0 / 0})", "`ratio` is NaN"),
        (
            "await commands.take({ratio: commands.look({n: 1})})",
            "is a promise",
        ),
        (
            "return 1 + await commands.as_json({text: '0.12345678901234567891'})",
            "too many digits",
        ),
        (
            "return 9007199254740993",
            "9007199254740992 (may be rounded)",
        ),
    ] {
        assert_has(&result_of(code).await, &[piece]);
    }
}

#[tokio::test]
async fn dates_are_in_utc() {
    let code = "
        const written = ['2030-01-02T03:04', '2030-01-02 03:04', 'Jan 2, 2030 03:04', '2030-01-02T05:04+02:00', 'Jan 2, 2030 03:04 GMT'];
        const dates = [new Date(2030, 0, 2, 3, 4), ...written.map(text => new Date(text))];
        return [...new Set(dates.map(date => `${date.getHours()} ${JSON.stringify(date)} ${date instanceof Date}`))].join()";
    assert_eq!(result_of(code).await, "3 \"2030-01-02T03:04:00.000Z\" true");
}
