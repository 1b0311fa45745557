//! The macros, in a crate that knows fellow under another name and has neither serde nor schemars.

use renamed::{Context, Json, State, command, commands};

#[renamed::input]
struct GreetInput {
    /// Who to greet
    name: String,
    #[serde(default, rename = "loud")]
    shout: bool,
    mood: Option<Mood>,
}

#[renamed::input]
enum Mood {
    Glad,
}

/// Greets somebody.
///
/// Use it:
///   - once.
#[command(name = "say-hello", idempotent, timeout = "2m")]
async fn greet(args: GreetInput, ctx: &Context, word: State<String>, mark: State<char>) -> String {
    // A future needs `Send`, but not `Sync`.
    let not_sync = std::cell::Cell::new(args.shout && args.mood.is_some());
    tokio::task::yield_now().await;
    format!(
        "{} {}{} {} {}",
        *word,
        args.name,
        *mark,
        not_sync.get(),
        ctx.task()
    )
}

mod count {
    /// Counts.
    #[renamed::command(read_only)]
    pub(crate) fn count(_: &renamed::Context) -> std::io::Result<renamed::Json<u8>> {
        Ok(renamed::Json(3))
    }
}

/// Has a keyword for a name.
#[command]
fn r#type(mut _unused: State<char>) {}

macro_rules! generated {
    ($name:ident, $input:ty, $doc:expr) => {
        #[doc = $doc]
        #[command]
        fn $name(GreetInput { name, .. }: $input) -> Json<String> {
            Json(name)
        }
    };
}
generated!(echo, GreetInput, concat!("Echoes ", "a name."));

#[tokio::test]
async fn every_form_of_command_runs() {
    let registry = commands![greet, count::count, r#type, echo,];
    let context = Context::builder()
        .task("Be kind.")
        .state("Hello".to_owned())
        .state('!')
        .build();
    let cases = [
        (
            "say-hello",
            r#"{"name": "Ada", "loud": true, "mood": "Glad"}"#,
            "Hello Ada! true Be kind.",
        ),
        ("count", "", "3"),
        ("type", "", "[OK]"),
        ("echo", r#"{"name": "Ada"}"#, "\"Ada\""),
    ];
    for (name, arguments, text) in cases {
        assert_eq!(registry.call(name, arguments, &context).await.text(), text);
    }
    assert!(commands![].is_empty());
}

#[test]
fn doc_comments_and_options_describe_the_command() {
    let command = greet::command();
    assert_eq!(
        command.description(),
        "Greets somebody.\n\nUse it:\n  - once."
    );
    assert_eq!(
        command.spec().parameters()["properties"]["name"]["description"],
        "Who to greet"
    );
    assert!(command.is_idempotent() && !command.is_read_only());
    assert_eq!(echo::command().description(), "Echoes a name.");
}

#[test]
fn one_use_imports_the_fn_and_its_command() {
    use count::count;
    assert_eq!(count(&Context::default()).unwrap(), Json(3));
    assert!(count::command().is_read_only());
}

#[renamed::input]
#[serde(rename_all = "camelCase")]
struct Refund {
    order_id: u32,
    #[serde(rename(deserialize = "nth"))]
    line: u32,
}

#[renamed::input]
struct Flat<T> {
    #[serde(flatten)]
    inner: T,
}

/// Refunds.
#[command(distinct_by = "orderId, nth", was = "pay_back", was = "repay")]
fn refund(args: Refund) -> u32 {
    args.order_id + args.line
}

struct Shop;

#[command]
impl Shop {
    /// Clicks.
    #[command(repeatable, distinct_by = "type, at")]
    fn click(
        &self,
        #[arg] r#type: u8,
        #[arg]
        #[serde(rename = "at")]
        place: u8,
    ) -> u8 {
        r#type + place
    }

    /// Has fields that the macro cannot see.
    #[command(distinct_by = "orderId")]
    fn flat(&self, args: Flat<Refund>) -> u32 {
        args.inner.line
    }
}

#[test]
fn distinct_by_takes_the_names_that_a_model_writes() {
    let agent = renamed::Agent::builder(renamed::testing::ScriptedClient::new());
    let agent = agent.commands(commands![refund]).commands(Shop);
    agent.build().unwrap();
}

#[test]
fn the_first_error_of_a_mistake_names_the_fix() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
