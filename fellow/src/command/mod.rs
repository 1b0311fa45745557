//! Commands, and the one pipeline that every call to them goes through.

mod clock;
mod context;
mod error;
mod execute;
mod input;
mod output;
pub(crate) mod pipeline;
pub mod policy;
mod registry;
mod schema;
mod state;
#[doc(hidden)]
pub mod support;

use std::{any::Any, fmt, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use serde_json::Value;

pub(crate) use clock::Clock;
pub use context::{Context, ContextBuilder, Memory};
pub(crate) use context::{Host, MAX_DEPTH, Rules, Scope};
pub use error::CommandError;
pub use input::CommandInput;
pub(crate) use input::{Accepted, AnswerReader, Input, Reader, Refusal};
pub use output::{CommandOutput, IntoOutput, Json};
pub use registry::Registry;
pub use state::State;
use state::{Need, States};

use crate::{client::CommandSpec, error::Error, message::is_legal_name};

/// Something that a model can call: a name, a description, a schema and a handler.
///
/// [`#[command]`](macro@crate::command) makes one from a fn. By hand:
///
/// ```
/// use fellow::{Command, Context};
///
/// #[fellow::input]
/// struct ReadInput {
///     /// Path to the file
///     filepath: String,
/// }
///
/// let read = Command::new("read", "Reads a file.", |args: ReadInput, _: Context| async move {
///     let text = tokio::fs::read_to_string(&args.filepath).await?;
///     // A closure that uses `?` must name its error type.
///     Ok::<_, std::io::Error>(text)
/// })
/// .read_only();
/// ```
#[derive(Clone)]
pub struct Command(Arc<Definition>);

#[derive(Clone)]
struct Definition {
    spec: CommandSpec,
    /// Why no model can be offered this command.
    flaw: Option<String>,
    reader: Reader,
    /// `None` if the host answers.
    handler: Option<Arc<Handler>>,
    needs: Vec<Need>,
    own_states: States,
    effect: Effect,
    timeout: Option<Duration>,
    /// Whether it only takes a run's typed output, so that no policy is concerned.
    is_answer: bool,
}

/// Takes the input that the command's own [`Reader`] decoded.
type Handler = dyn Fn(Box<dyn Any + Send>, Context) -> Work + Send + Sync;

/// A handler that is about to run.
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub enum Work {
    Async(BoxFuture<'static, Result<CommandOutput, CommandError>>),
    Blocking(Box<dyn FnOnce() -> Result<CommandOutput, CommandError> + Send>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Any,
    Idempotent,
    ReadOnly,
}

impl Command {
    /// A command whose input has a type.
    ///
    /// A name or an input that providers would refuse is an error when the agent is built.
    pub fn new<I, F, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: F,
    ) -> Self
    where
        I: CommandInput + Send + 'static,
        F: Fn(I, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: IntoOutput> + Send + 'static,
    {
        Self::with_handler(
            name.into(),
            description.into(),
            I::__describe(),
            asynchronous(handler),
        )
    }

    /// A command whose JSON Schema is known only at run time. The handler gets arguments that have
    /// been repaired and checked against it.
    pub fn from_schema<F, Fut>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        handler: F,
    ) -> Self
    where
        F: Fn(Value, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: IntoOutput> + Send + 'static,
    {
        let input = Input::foreign(schema);
        Self::with_handler(
            name.into(),
            description.into(),
            input,
            asynchronous(handler),
        )
    }

    /// A command without a handler, such as a form or a browser action. A call to it ends the run as
    /// [waiting](crate::Stop::Waiting), until the host gives the result to
    /// [`Conversation::answer`](crate::Conversation::answer) and resumes.
    pub fn answered_by_host<I: CommandInput + Send + 'static>(
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        let reader = I::__describe().into_reader();
        Self::define(name.into(), description.into(), reader, None)
    }

    /// The command through which a model gives a run's typed output.
    pub(crate) fn answer(name: &str, description: &str, reader: Reader) -> Self {
        let accept: Arc<Handler> = Arc::new(asynchronous(|_, _| async {}));
        Self::define(
            name.to_owned(),
            description.to_owned(),
            reader,
            Some(accept),
        )
        .read_only()
        .edit(|definition| definition.is_answer = true)
    }

    fn with_handler<I: Send + 'static>(
        name: String,
        description: String,
        input: Input<I>,
        handler: impl Fn(I, Context) -> Work + Send + Sync + 'static,
    ) -> Self {
        let erased = move |input: Box<dyn Any + Send>, context| match input.downcast() {
            Ok(input) => handler(*input, context),
            Err(_) => Work::Async(Box::pin(async {
                Err(CommandError::new("the input is of another command's type"))
            })),
        };
        Self::define(
            name,
            description,
            input.into_reader(),
            Some(Arc::new(erased)),
        )
    }

    fn define(
        name: String,
        description: String,
        reader: Reader,
        handler: Option<Arc<Handler>>,
    ) -> Self {
        let (parameters, flaw) = match reader.parameters() {
            Ok(portable) => (portable, None),
            Err(flaw) => (Value::Null, Some(flaw)),
        };
        Self(Arc::new(Definition {
            spec: CommandSpec::new(name, description, parameters),
            flaw,
            reader,
            handler,
            needs: Vec::new(),
            own_states: States::default(),
            effect: Effect::Any,
            timeout: None,
            is_answer: false,
        }))
    }

    fn edit(mut self, change: impl FnOnce(&mut Definition)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Promises that the command changes nothing. Neighbouring calls then overlap, and one that was
    /// interrupted runs again.
    #[must_use]
    pub fn read_only(self) -> Self {
        self.edit(|definition| definition.effect = Effect::ReadOnly)
    }

    /// Promises that running a call twice does no more than running it once, so that one that was
    /// interrupted runs again.
    #[must_use]
    pub fn idempotent(self) -> Self {
        self.edit(|definition| definition.effect = definition.effect.max(Effect::Idempotent))
    }

    /// Sets how long a call may take, in place of the agent's
    /// [`call_timeout`](crate::AgentBuilder::call_timeout).
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        self.edit(|definition| definition.timeout = Some(timeout))
    }

    /// Supplies a [`State`] to this command alone, ahead of the agent's and the run's. With it, a
    /// library can hand out commands that need no set-up by the host.
    #[must_use]
    pub fn with_state<T: Send + Sync + 'static>(self, state: State<T>) -> Self {
        self.edit(|definition| definition.own_states.share(state))
    }

    /// The same command under another name.
    #[must_use]
    pub fn renamed(self, name: impl Into<String>) -> Self {
        let spec = CommandSpec::new(name, self.description(), self.spec().parameters().clone());
        self.edit(|definition| definition.spec = spec)
    }

    /// The name by which a model calls it.
    pub fn name(&self) -> &str {
        self.0.spec.name()
    }

    /// What a model is told that it does.
    pub fn description(&self) -> &str {
        self.0.spec.description()
    }

    /// All that a model is told about it.
    pub fn spec(&self) -> &CommandSpec {
        &self.0.spec
    }

    /// Whether it promises to change nothing.
    pub fn is_read_only(&self) -> bool {
        self.0.effect == Effect::ReadOnly
    }

    /// Whether a call is safe to repeat, which a read-only one is too.
    pub fn is_idempotent(&self) -> bool {
        self.0.effect >= Effect::Idempotent
    }

    /// Whether a model can be offered this command.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let flaw = match &self.0.flaw {
            _ if !is_legal_name(self.name()) => {
                "providers take only names of 1 to 64 ASCII letters, digits, `_` or `-`"
            }
            Some(flaw) => flaw,
            None => return Ok(()),
        };
        Err(Error::setup(format!(
            "the command `{}` cannot be used: {flaw}",
            self.name()
        )))
    }

    pub(crate) fn check_needs(&self, states: &States) -> Result<(), Error> {
        let is_met = |need: &Need| states.meets(need) || self.0.own_states.meets(need);
        let unmet = self.0.needs.iter().find(|need| !is_met(need));
        unmet.map_or(Ok(()), |need| Err(Error::setup(need.unmet(self.name()))))
    }

    pub(crate) fn reader(&self) -> &Reader {
        &self.0.reader
    }

    pub(crate) fn is_answered_by_host(&self) -> bool {
        self.0.handler.is_none()
    }
}

fn asynchronous<I, Fut>(handler: impl Fn(I, Context) -> Fut) -> impl Fn(I, Context) -> Work
where
    Fut: Future<Output: IntoOutput> + Send + 'static,
{
    move |input, context| {
        let handling = handler(input, context);
        Work::Async(Box::pin(async move { Ok(handling.await.into_output()) }))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Command").field(&self.name()).finish()
    }
}
