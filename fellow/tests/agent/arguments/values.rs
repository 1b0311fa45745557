//! Money, dates and ids as fields, each set up as the manual shows.
#![expect(dead_code, reason = "the fields are read through `Debug`")]

use fellow::{Agent, CommandInput, schemars::JsonSchema};
use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::json;

use super::typed::{got, sent, showing, shown};
use crate::fixtures::*;

#[derive(Debug, Deserialize, JsonSchema)]
struct Payment {
    #[schemars(range(min = 0.01, max = 500), extend("multipleOf" = 0.01))]
    amount: Decimal,
}

#[fellow::input]
#[derive(Debug)]
struct Euros(Decimal);

#[fellow::input]
#[derive(Debug)]
struct Limited {
    #[schemars(range(max = 500))]
    optional: Option<Decimal>,
    #[schemars(range(max = 500))]
    wrapped: Option<Euros>,
    #[schemars(with = "Option<String>", range(max = 500))]
    as_text: Option<Decimal>,
    #[schemars(inner(range(max = 500)))]
    listed: Option<Vec<Euros>>,
    #[schemars(pattern(r"^\d+\.\d\d$"))]
    in_cents: Option<Decimal>,
}

#[tokio::test]
async fn the_limits_of_a_decimal_hold_with_quotes_and_without() {
    for (amount, expected) in [
        ("99999.00", "at most 500"),
        ("500.000000000000000001", "at most 500"),
        ("1e3", "at most 500"),
        ("-5", "at least 0.01"),
        ("1.005", "a multiple of 0.01"),
    ] {
        for written in [amount.to_owned(), format!("\"{amount}\"")] {
            let said = got::<Payment>(format!(r#"{{"amount": {written}}}"#)).await;
            assert_has(&said, &["[ERROR]", expected]);
        }
    }
    assert_eq!(
        got::<Payment>(json!({"amount": "500.00"})).await,
        "Payment { amount: 500.00 }"
    );
    for field in ["optional", "wrapped", "as_text"] {
        for amount in [json!("99999.00"), json!(99999), json!("99_999")] {
            assert_has(&got::<Limited>(json!({field: amount})).await, &["[ERROR]"]);
        }
        assert_has(&got::<Limited>(json!({field: "5.10"})).await, &["5.10)"]);
    }
    let listed = json!({"listed": ["5", "501"]});
    assert_has(&got::<Limited>(listed).await, &["`listed[1]`", "at most"]);
    assert_has(&got::<Limited>(r#"{"in_cents": 1.5}"#).await, &["pattern"]);
    assert_has(&got::<Limited>(r#"{"in_cents": 1.50}"#).await, &["(1.50)"]);
    let as_text = &sent::<Limited>()["properties"]["as_text"];
    assert_eq!(
        *as_text,
        json!({"type": "string", "description": "It must be a number that is at most 500."})
    );
}

#[fellow::input]
#[derive(Debug)]
struct Transfer {
    amount: Decimal,
}

#[fellow::input]
#[derive(Debug)]
#[serde(tag = "kind")]
enum Booking {
    Split {
        parts: Vec<Option<Euros>>,
    },
    Whole(Transfer),
    Float {
        #[schemars(with = "f64")]
        amount: Decimal,
    },
}

#[tokio::test]
async fn a_decimal_gets_the_digits_as_they_were_written() {
    for digits in ["99999999999999.99", "19.90", "25000000000000000001", "7"] {
        assert_eq!(
            got::<Transfer>(format!(r#"{{"amount": {digits}}}"#)).await,
            format!("Transfer {{ amount: {digits} }}")
        );
        for booking in [
            format!(r#"{{"kind": "Split", "parts": [null, {digits}]}}"#),
            format!(r#"{{"kind": "Whole", "amount": {digits}}}"#),
            format!(r#"{{"kind": "Float", "amount": "{digits}"}}"#),
        ] {
            let said = got::<Booking>(booking).await;
            assert!(!said.contains("[ERROR]") && said.contains(digits), "{said}");
        }
    }
    assert_has(
        &got::<Transfer>(r#"{"amount": 15E-3}"#).await,
        &["amount: 0.015 "],
    );
}

#[tokio::test]
async fn a_policy_and_a_typed_output_get_the_same_digits() {
    let long = r#"{"amount": 99999999999999.99}"#;
    assert_eq!(
        shown(showing::<Transfer>(), long).await,
        json!({"amount": "99999999999999.99"})
    );
    assert_eq!(
        shown(showing::<Transfer>(), r#"{"amount": 19.5}"#).await,
        json!({"amount": 19.5})
    );
    let client = script().call("final_answer", long).text("19.90");
    let agent = Agent::builder(client).build().unwrap();
    let transfer = agent.run("?").output::<Transfer>().await.unwrap();
    let amount = transfer.into_output().unwrap().amount;
    assert_eq!(amount.to_string(), "99999999999999.99");
    let plain = agent.run("?").output::<Decimal>().await.unwrap();
    assert_eq!(plain.into_output().unwrap().to_string(), "19.90");
}

#[tokio::test]
async fn a_decimal_that_would_be_rounded_is_refused() {
    for amount in [
        "0.12345678901234567890123456789012",
        "\"1234567890123456789012345678.912\"",
        "1e-30",
    ] {
        let said = got::<Transfer>(format!(r#"{{"amount": {amount}}}"#)).await;
        assert_has(&said, &["`amount`", "too many digits"]);
    }
    let largest = Decimal::MAX.to_string();
    let said = got::<Transfer>(json!({ "amount": largest })).await;
    assert_eq!(said, format!("Transfer {{ amount: {largest} }}"));
}

#[tokio::test]
async fn a_number_is_not_taken_for_an_earlier_variant_that_holds_text() {
    #[fellow::input]
    #[derive(Debug)]
    #[serde(untagged)]
    enum Price {
        Named { price: String },
        Amount { price: Decimal },
    }
    assert_has(&got::<Price>(r#"{"price": 1.5}"#).await, &["Amount"]);
    assert_has(
        &got::<Price>(r#"{"price": 99999999999999.99}"#).await,
        &["too many digits"],
    );
}

#[fellow::input]
#[derive(Debug)]
struct Chrono {
    day: Option<chrono::NaiveDate>,
    local: Option<chrono::NaiveDateTime>,
    clock: Option<chrono::NaiveTime>,
    instant: Option<chrono::DateTime<chrono::Utc>>,
}

#[fellow::input]
#[derive(Debug)]
struct Jiff {
    #[schemars(with = "Option<String>")]
    day: Option<jiff::civil::Date>,
    #[schemars(with = "Option<String>")]
    local: Option<jiff::civil::DateTime>,
    #[schemars(with = "Option<String>")]
    clock: Option<jiff::civil::Time>,
    #[schemars(with = "Option<String>")]
    instant: Option<jiff::Timestamp>,
}

#[fellow::input]
#[derive(Debug)]
struct Time {
    #[schemars(with = "Option<String>")]
    day: Option<time::Date>,
    #[schemars(with = "Option<String>")]
    local: Option<time::PrimitiveDateTime>,
    #[schemars(with = "Option<String>")]
    clock: Option<time::Time>,
    #[serde(default, with = "time::serde::rfc3339::option")]
    #[schemars(with = "Option<String>")]
    instant: Option<time::OffsetDateTime>,
}

/// The example in the field's description is read, and each error repeats it.
async fn assert_names_its_form<I>(field: &str, wrong: &[&str])
where
    I: CommandInput + std::fmt::Debug + Send + 'static,
{
    let schema = sent::<I>();
    let description = schema["properties"][field]["description"].as_str();
    let example = description.expect(field).split('"').nth(1).unwrap();
    let said = got::<I>(json!({ field: example })).await;
    assert_has(&said, &[&format!("{field}: Some(")]);
    for written in wrong {
        let said = got::<I>(json!({ field: written })).await;
        assert_has(&said, &["[ERROR]", &format!("`{field}`"), example]);
    }
}

async fn assert_dates_work<I: CommandInput + std::fmt::Debug + Send + 'static>() {
    let with_offset = "2027-03-05T23:30:00+01:00";
    assert_names_its_form::<I>("day", &["30.12.2026", with_offset]).await;
    assert_names_its_form::<I>("local", &[with_offset, "2027-03-05T09:30:00Z"]).await;
    assert_names_its_form::<I>("clock", &["9 am", "09:30:00-05:00", with_offset]).await;
    assert_names_its_form::<I>("instant", &["2027-03-05T09:30:00"]).await;
    assert_has(&got::<I>(json!({"day": "2027-02-30"})).await, &["`day`: "]);
}

#[tokio::test]
async fn chronos_dates_name_their_form() {
    assert_dates_work::<Chrono>().await;
}

#[tokio::test]
async fn jiffs_dates_name_their_form_and_drop_no_offset() {
    assert_dates_work::<Jiff>().await;
}

#[tokio::test]
async fn times_dates_name_their_form() {
    #[fellow::input]
    #[derive(Debug)]
    struct OwnForm {
        #[schemars(with = "Option<String>")]
        at: Option<time::OffsetDateTime>,
    }
    assert_dates_work::<Time>().await;
    assert_names_its_form::<OwnForm>("at", &["2027-03-05T09:30:00Z"]).await;
}

#[tokio::test]
async fn a_date_is_named_where_serde_gives_no_path() {
    #[fellow::input]
    #[derive(Debug)]
    #[serde(tag = "kind")]
    enum Trip {
        Return { days: Vec<chrono::NaiveDate> },
    }
    let trip = json!({"kind": "Return", "days": ["2026-12-29", "30.12.2026"]});
    assert_has(&got::<Trip>(trip).await, &["`days[1]`: expected a date"]);
}

#[tokio::test]
async fn a_uuid_is_a_field() {
    #[fellow::input]
    #[derive(Debug)]
    struct Ticket {
        id: uuid::Uuid,
    }
    let id = "0f8fad5b-d9cb-469f-a165-70867728950e";
    assert_eq!(sent::<Ticket>()["properties"]["id"]["format"], "uuid");
    assert_has(&got::<Ticket>(json!({ "id": id })).await, &["Ticket {", id]);
    assert_has(
        &got::<Ticket>(json!({"id": "ticket 7"})).await,
        &["`id`: expected a UUID"],
    );
}
