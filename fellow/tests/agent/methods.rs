//! Commands that are methods, or that take plain parameters.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{Agent, CommandInput, Context, Registry, State, command, commands};
use serde_json::json;

use crate::fixtures::*;

trait Stock {
    type Id: ToString;
    fn count(&self) -> u32;
}

impl Stock for u32 {
    type Id = u8;

    fn count(&self) -> u32 {
        *self
    }
}

struct Shop<S> {
    stock: S,
    sold: Mutex<Vec<String>>,
}

fn shop(stock: u32) -> Shop<u32> {
    let sold = Mutex::default();
    Shop { stock, sold }
}

#[fellow::input]
struct Sale {
    item: String,
}

#[command]
impl<S: Stock> Shop<S>
where
    S::Id: fellow::serde::de::DeserializeOwned + fellow::schemars::JsonSchema + Send,
{
    /// Counts the stock.
    #[command(read_only)]
    async fn count(&self) -> u32 {
        self.stock.count()
    }

    /// Sells an item.
    #[command(name = "sell", idempotent, timeout = "5s")]
    fn record_sale(&self, ctx: &Context, args: Sale, mark: State<char>) -> String {
        self.sold.lock().unwrap().push(args.item);
        format!("{}{}", ctx.task(), *mark)
    }

    /// Finds an item.
    #[fellow::command]
    async fn find(self: Arc<Self>, #[arg] id: S::Id) -> String {
        format!("{} of {}", id.to_string(), self.count().await)
    }

    /// Tells the opening hours.
    #[command]
    fn hours() -> &'static str {
        "9 to 5"
    }

    /// Is compiled out.
    #[cfg(any())]
    #[command]
    fn gone(&self) {}

    fn sold(&self) -> Vec<String> {
        self.sold.lock().unwrap().clone()
    }
}

#[tokio::test]
async fn marked_methods_are_commands_with_all_that_a_fn_has() {
    let shop = Arc::new(shop(3));
    let registry = Registry::from(shop.clone());
    let names = Vec::from_iter(registry.iter().map(|command| command.name()));
    assert_eq!(names, ["count", "sell", "find", "hours"]);
    assert!(registry.get("count").unwrap().is_read_only());
    assert!(registry.get("sell").unwrap().is_idempotent());

    let context = Context::builder().task("Sold").state('!').build();
    for (name, arguments, text) in [
        ("count", "{}", "3"),
        ("sell", r#"{"item": "pen"}"#, "Sold!"),
        ("find", r#"{"id": "7"}"#, "7 of 3"),
        ("hours", "{}", "9 to 5"),
    ] {
        assert_eq!(registry.call(name, arguments, &context).await.text(), text);
    }
    assert_eq!(shop.sold(), ["pen"]);
    assert_eq!(shop.count().await, 3);
}

#[tokio::test]
async fn two_values_of_one_type_serve_one_agent() {
    let client = script()
        .call("north_count", "{}")
        .call("south_count", "{}")
        .text("Done.");
    let agent = Agent::builder(client)
        .commands(Registry::from(shop(1)).prefixed("north"))
        .commands(Registry::from(shop(2)).prefixed("south"))
        .commands(shop(3))
        .state('!');
    let outcome = agent.build().unwrap().run("Count.").await.unwrap();
    assert_eq!(results(outcome.conversation()), ["1", "2"]);
}

/// Books a table.
#[command]
fn plain(
    /// Who it is for
    #[arg]
    name: &str,
    _: &Context,
    /// #2 at least
    #[arg]
    #[schemars(range(min = 2))]
    #[serde(default = "two", rename = "party")]
    mut guests: u8,
    #[arg] r#type: Option<&str>,
    #[arg] wishes: Option<&[String]>,
    #[arg] menu: Option<&Path>,
) -> String {
    guests += 0;
    format!("{name} {guests} {type:?} {wishes:?} {menu:?}")
}

#[fellow::input]
struct Booking {
    /// Who it is for
    name: String,
    /// #2 at least
    #[schemars(range(min = 2))]
    #[serde(default = "two", rename = "party")]
    guests: u8,
    r#type: Option<String>,
    wishes: Option<Vec<String>>,
    menu: Option<std::path::PathBuf>,
}

/// Books a table.
#[command(name = "plain")]
fn with_struct(args: Booking, ctx: &Context) -> String {
    let wishes = args.wishes.as_deref();
    plain(
        &args.name,
        ctx,
        args.guests,
        args.r#type.as_deref(),
        wishes,
        args.menu.as_deref(),
    )
}

fn two() -> u8 {
    2
}

#[tokio::test]
async fn plain_parameters_are_the_equivalent_struct() {
    let parameters = plain::command().spec().parameters().clone();
    assert_eq!(&parameters, with_struct::command().spec().parameters());
    assert_eq!(parameters["required"], json!(["name"]));
    assert_eq!(
        parameters["properties"]["party"]["description"],
        "#2 at least"
    );
    for (arguments, wording) in [
        (json!({"name": "Ada"}), "Ada 2 None None None"),
        (
            json!({"name": 7, "party": "4", "type": "t", "wishes": "[\"w\"]", "menu": "m"}),
            r#"7 4 Some("t") Some(["w"]) Some("m")"#,
        ),
        (json!({"party": 1, "nam": ""}), "did you mean `name`"),
    ] {
        let said = call(&commands![plain], "plain", &arguments).await;
        assert_has(&said, &[wording]);
        assert_eq!(
            said,
            call(&commands![with_struct], "plain", &arguments).await
        );
    }
}

#[fellow::input]
#[derive(Debug, PartialEq)]
struct Patch {
    #[serde(default, deserialize_with = "present")]
    due: Option<Option<String>>,
}

fn present<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Option<String>>, D::Error> {
    serde::Deserialize::deserialize(from).map(Some)
}

#[tokio::test]
async fn a_double_option_is_offered_null() {
    fn showing<I: CommandInput + std::fmt::Debug + Send + 'static>() -> fellow::Command {
        fellow::Command::new(
            "it",
            "Shows.",
            |input: I, _| async move { format!("{input:?}") },
        )
    }
    let command = showing::<Patch>();
    let due = &command.spec().parameters()["properties"]["due"];
    assert_eq!(due, &json!({"type": ["string", "null"]}));
    assert_has(
        &call(&command.into(), "it", r#"{"due": null}"#).await,
        &["Some(None)"],
    );
}

async fn hang() -> String {
    tokio::time::sleep(Duration::from_secs(3600)).await;
    "ran to its end".to_owned()
}

/// Sells.
#[command(timeout = "1s", reconcile = find_sale)]
async fn by_struct(_: Sale) -> String {
    hang().await
}

async fn find_sale(
    mark: State<char>,
    ctx: &Context,
    args: Sale,
) -> std::io::Result<Option<String>> {
    tokio::task::yield_now().await;
    Ok(Some(format!("{} {}{}", ctx.task(), args.item, *mark)))
}

/// Sells.
#[command(timeout = "1s", reconcile = find_item)]
async fn by_fields(#[arg] item: &str, ctx: &Context) -> String {
    format!("{item} {} {}", ctx.task(), hang().await)
}

async fn find_item(item: &str, ctx: &Context) -> std::io::Result<Option<String>> {
    Ok(Some(format!("{} {item}!", ctx.task())))
}

struct Till(char);

#[command]
impl Till {
    /// Sells.
    #[command(timeout = "1s", reconcile = Self::find)]
    async fn by_method(&self, #[arg] item: String) -> String {
        item + &hang().await
    }

    async fn find(&self, ctx: &Context, item: &str) -> Result<Option<String>, String> {
        Ok(Some(format!("{} {item}{}", ctx.task(), self.0)))
    }

    /// Sells through another command.
    #[command(resumable)]
    async fn indirectly(&self, ctx: &Context) -> String {
        ctx.call("by_method", "{}").await.to_string()
    }
}

#[tokio::test(start_paused = true)]
async fn reconcile_gets_its_parameters_in_each_form() {
    for name in ["by_struct", "by_fields", "by_method"] {
        let client = script().call(name, json!({"item": "pen"})).text("Done.");
        let agent = Agent::builder(client)
            .commands(commands![by_struct, by_fields])
            .commands(Till('!'))
            .state('!');
        let outcome = agent.build().unwrap().run("Found").await.unwrap();
        assert_has(&results(outcome.conversation())[0], &["Found pen!"]);
    }
    assert!(
        Registry::from(Till('!'))
            .get("indirectly")
            .unwrap()
            .is_resumable()
    );
}
