#![doc = include_str!("tour.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// The built-in commands use the macros, whose expansions name this crate.
extern crate self as fellow;

mod agent;
#[cfg(feature = "builtins")]
pub mod builtins;
mod call;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod client;
mod command;
mod config;
mod conversation;
mod error;
mod event;
mod host_code;
mod journal;
#[cfg(feature = "local")]
mod local;
#[cfg(feature = "mcp")]
pub mod mcp;
mod message;
mod metrics;
mod output;
#[cfg(any(feature = "builtins", feature = "yaml"))]
mod plan;
#[cfg(feature = "transport")]
// The docs name each provider's own feature, and not this internal one.
#[cfg_attr(docsrs, doc(cfg(all())))]
mod providers;
mod schema;
#[cfg(feature = "scripts")]
mod script;
mod scrub;
mod store;
mod sync;
pub mod testing;
mod text;
#[cfg(any(feature = "builtins", feature = "yaml"))]
mod text_file;
mod trace;
#[cfg(feature = "ui")]
pub mod ui;
mod worker;
#[cfg(feature = "yaml")]
mod yaml;

/// Lets a [`Client`], [`Store`] or [`Policy`](policy::Policy) have async methods.
pub use async_trait::async_trait;
/// Turns a fn or a method into a [`Command`], described by its doc comment.
///
/// The fn may be sync or async, and returns any [`IntoOutput`]. The model's arguments arrive as one
/// input struct (see [`#[input]`](macro@input)). The fn may also take a `&Context` and any number
/// of [`State<T>`].
///
/// ```
/// use fellow::{Json, command};
///
/// #[fellow::input]
/// struct SplitInput {
///     /// The text to split
///     text: String,
/// }
///
/// /// Splits a text into words.
/// #[command(name = "words", read_only, timeout = "5s")]
/// async fn split(args: SplitInput) -> Json<Vec<String>> {
///     Json(args.text.split_whitespace().map(String::from).collect())
/// }
///
/// assert_eq!(split::command().name(), "words");
/// ```
///
/// The fn stays an ordinary fn. Beside it stands a struct of the same name, whose `command()` gives
/// the [`Command`], and which [`commands!`] uses. Modules and crates share that namespace, so a
/// command named `glob` reaches the crate of that name as `::glob`.
///
/// # Plain parameters
///
/// In place of an input struct, mark each parameter that the model fills in with `#[arg]`.
///
/// ```
/// /// Adds two numbers.
/// #[fellow::command(read_only)]
/// fn add(
///     /// The first number
///     #[arg] a: i64,
///     /// The second number, or else zero
///     #[arg] b: Option<i64>,
/// ) -> i64 {
///     a.saturating_add(b.unwrap_or(0))
/// }
///
/// assert_eq!(add(2, Some(3)), 5);
/// ```
///
/// # Methods
///
/// Put `#[command]` on an `impl` block, and again on each method that is a command. A value of the
/// type, or an `Arc` of one, then converts into a [`Registry`].
///
/// ```
/// use fellow::{Registry, command};
///
/// struct Shop {
///     stock: Vec<String>,
/// }
///
/// #[command]
/// impl Shop {
///     /// Lists what is in stock.
///     #[command(read_only)]
///     fn list_stock(&self) -> String {
///         self.stock.join(", ")
///     }
/// }
///
/// let registry = Registry::from(Shop { stock: vec!["tea".into()] });
/// assert!(registry.get("list_stock").is_some());
/// ```
///
/// # Options
///
/// | Option | Meaning |
/// | --- | --- |
/// | `name = "..."` | The name that the model calls, if not the fn's. |
/// | `read_only` | It changes nothing: see [`Command::read_only`]. |
/// | `idempotent` | It is safe to repeat: see [`Command::idempotent`]. |
/// | `resumable` | All its effects go through [`Context::call`]: see [`Command::resumable`]. |
/// | `reconcile = other_fn` | That fn finds out whether an interrupted call took effect: see [`Command::reconcile`]. |
/// | `distinct_by = "order, line"` | These fields tell one effect from another: see [`Command::distinct_by`]. |
/// | `repeatable` | A second try needs nobody's leave: see [`Command::repeatable`]. |
/// | `was = "..."` | Its name in an earlier deploy: see [`Command::was`]. |
/// | `concurrency = 8` | How many calls may run at once in this process: see [`Command::concurrency`]. |
/// | `internal` | Only [`Context::call`] can call it: see [`Command::internal`]. |
/// | `timeout = "30s"` | How long a call may take, in `ms`, `s`, `m` or `h`. |
pub use fellow_macros::command;
/// Compiles each `.rs` file of a folder into this crate, and gives a [`Registry`] of their
/// [`#[command]`](macro@command) fns.
///
/// The path counts from the package's `Cargo.toml`. Each file is a module, and reaches the others
/// through `super`. Cargo notices a new file only if the build script prints
/// `cargo::rerun-if-changed=<the folder>`.
///
/// ```
/// let registry = fellow::commands_in!("tests/cli/commands");
/// assert!(registry.get("greet").is_some());
/// ```
pub use fellow_macros::commands_in;
/// Makes a struct or an enum a [`CommandInput`], with no dependency on serde or schemars.
///
/// A field's doc comment describes it to the model. `#[serde(..)]` and `#[schemars(..)]` attributes
/// work, and constraints are enforced.
///
/// ```
/// #[fellow::input]
/// struct SearchInput {
///     /// What to look for
///     query: String,
///     /// How many hits to give
///     #[schemars(range(min = 1, max = 50))]
///     limit: Option<u32>,
/// }
/// ```
pub use fellow_macros::input;
pub use {schemars, serde, serde_json};

pub use agent::{Agent, AgentBuilder, Blocked, Budget, Events, Run, RunControl, SpawnedRun};
pub use call::{Context, ContextBuilder, Memory};
pub use client::{
    CacheUse, Client, CommandSpec, DEFAULT_MODEL, Delta, Finish, ModelSettings, OutputMode, Price,
    ReasoningEffort, Reply, Request, Spent, ToolChoice, Usage,
};
#[doc(hidden)]
pub use command::support as __private;
pub use command::{
    CallArguments, Command, CommandInput, Draft, Hook, NextRequest, Registry, State, Verdict,
    policy,
};
pub use config::Config;
pub use conversation::{Approve, ApproveAll, Conversation, Deny, Signal};
pub use error::{Error, ErrorKind, RefusedInput};
pub use event::{Event, Outcome, Progress, Watch, timeline};
pub use journal::{DecisionRecord, Label, PendingCall, SideEffect, Stop, WaitingFor};
#[cfg(feature = "local")]
pub use local::{Local, LocalBuilder, LocalProgress};
pub use message::{Call, Document, Image, Message, Part, Role};
pub use output::{CommandError, CommandOutput, IntoOutput, Json, OutcomeUnknown};
#[cfg(feature = "transport")]
#[doc(hidden)]
pub use providers::__read_body;
#[cfg(feature = "anthropic")]
pub use providers::{Anthropic, AnthropicBuilder};
#[cfg(feature = "openai")]
pub use providers::{Api, OpenAi, OpenAiBuilder};
#[cfg(feature = "gemini")]
pub use providers::{Gemini, GeminiBuilder};
#[cfg(feature = "transport")]
#[cfg_attr(
    docsrs,
    doc(cfg(any(feature = "openai", feature = "anthropic", feature = "gemini")))
)]
pub use providers::{Provider, client_for};
#[cfg(feature = "scripts")]
pub use script::Scripts;
pub use store::{
    ConversationInfo, ConversationPage, ConversationQuery, ConversationStatus, DueQuery, FileStore,
    InboxItem, Lease, PageCursor, Store,
};
#[cfg(feature = "postgres")]
pub use store::{PostgresStore, PostgresStoreBuilder};
#[cfg(feature = "sqlite")]
pub use store::{SqliteStore, SqliteStoreBuilder};
pub use worker::{SpawnedWorker, Worker};
#[cfg(feature = "yaml")]
pub use yaml::Catalog;
