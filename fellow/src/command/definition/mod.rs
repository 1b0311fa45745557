//! A command: its name, its schema, its handler and its promises.

mod checks;
mod options;

use std::{
    any::{Any, TypeId},
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{
    input::{CommandInput, Input, Reader},
    policy::Policy,
    state::{Need, States},
    work::Work,
};
use crate::{
    call::{Context, Rules},
    client::{Client, CommandSpec},
    journal::Promise,
    output::{CommandError, CommandOutput, IntoOutput, Shape},
};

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
pub struct Command(pub(crate) Arc<Definition>);

#[derive(Clone)]
pub(crate) struct Definition {
    spec: CommandSpec,
    /// Why no model can be offered this command.
    flaw: Option<String>,
    reader: Reader,
    input_type: Option<TypeId>,
    /// The same for all commands that share a `reader`, and for no other.
    pub(crate) input_id: u64,
    /// The command that this one overrides, which its handler reaches by its own name.
    pub(crate) replaced: Option<Command>,
    /// `None` if the host answers.
    pub(crate) handler: Option<Arc<Handler>>,
    pub(crate) reconcile: Option<Arc<Reconcile>>,
    pub(crate) needs: Vec<Need>,
    pub(crate) own_states: States,
    pub(crate) policies: Vec<Arc<dyn Policy>>,
    /// The checks that the handler makes itself, as a policy for a command that overrides this one.
    pub(crate) override_policy: Option<Arc<dyn Policy>>,
    effect: Effect,
    is_resumable: bool,
    pub(crate) is_repeatable: bool,
    /// The fields that tell one effect of this command from another.
    pub(crate) distinct_by: Vec<String>,
    pub(crate) former_names: Vec<String>,
    pub(crate) timeout: Option<Duration>,
    /// One permit for each call that may run at once.
    pub(crate) slots: Option<Arc<Semaphore>>,
    is_internal: bool,
    pub(crate) shape: Shape,
    purpose: Purpose,
    /// The name that it would have had. The policies for that name guard it too.
    pub(super) denied_name: Option<String>,
    sub_agent: Option<Arc<SubAgent>>,
}

/// What the agent above needs to know of a command that is a sub-agent.
pub(crate) struct SubAgent {
    pub(crate) rules: Rules,
    /// The clients of it and of the sub-agents below it for which they have no price of their own.
    pub(crate) unpriced_clients: Vec<Arc<dyn Client>>,
}

/// What a command is there for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It is the host's, and every request has it.
    Listed,
    /// It is the host's, and the model has to find it.
    OnDemand,
    /// It takes a run's typed output.
    Answer,
    /// It finds the commands on demand.
    Finder,
    /// A call to it stands for the call that it names.
    Dispatcher,
    /// It runs a model's script.
    Scripts,
    /// It reads a result that the model was not shown whole.
    ResultReader,
}

/// Takes the input that the command's own [`Reader`] decoded.
pub(crate) type Handler = dyn Fn(Box<dyn Any + Send>, Context) -> Work + Send + Sync;

pub(crate) type Reconcile = dyn Fn(Box<dyn Any + Send>, Context) -> Finding + Send + Sync;
type Finding = BoxFuture<'static, Result<Option<CommandOutput>, CommandError>>;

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
        .edit(|definition| definition.shape = Fut::Output::__shape())
    }

    /// A command whose JSON Schema is known only at run time. The handler gets arguments that are
    /// valid under it: as the model sent them, or else repaired. No default is filled in.
    ///
    /// The schema is enforced as JSON Schema defines it, in the draft that `$schema` names, or else
    /// in 2020-12. So a key that it does not declare reaches the handler, unless it forbids that.
    /// Policies see no defaults either. [`CommandInput`] lists the repairs.
    ///
    /// - `format` only describes a value, and is not checked. OpenAPI's `nullable` is understood.
    /// - A keyword whose own value is malformed is ignored.
    /// - Fellow fetches nothing, so a reference to another document makes the command unusable. So
    ///   does a pattern that cannot be read.
    /// - An integer that would have to be rounded is refused.
    ///
    /// These need the feature `json-schema`, which validates with the crate `boon`. Without it,
    /// they are an error when the agent is built:
    ///
    /// - `unevaluatedProperties`, `unevaluatedItems`, `$dynamicRef` and `$recursiveRef`;
    /// - references to or beneath an `$anchor` or an inner `$id`;
    /// - a pattern with look-around, a backreference or a Unicode class such as `\p{L}`.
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
        .edit(|definition| definition.shape = Fut::Output::__shape())
    }

    /// A command without a handler, such as a form or a browser action. A call to it ends the run as
    /// [waiting](crate::Stop::Waiting), until the host gives the result to
    /// [`Run::answer`](crate::Run::answer) on a resume.
    ///
    /// No earlier answer is given again, even after a [rewind](crate::Conversation::rewind), so it
    /// does not guard an effect against a repeat.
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
        .with_purpose(Purpose::Answer)
    }

    pub(crate) fn with_handler<I: Send + 'static>(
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
        .edit(|definition| definition.input_type = Some(TypeId::of::<I>()))
    }

    fn define(
        name: String,
        description: String,
        reader: Reader,
        handler: Option<Arc<Handler>>,
    ) -> Self {
        static INPUTS: AtomicU64 = AtomicU64::new(0);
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
            input_type: None,
            input_id: INPUTS.fetch_add(1, Relaxed),
            replaced: None,
            reconcile: None,
            policies: Vec::new(),
            override_policy: None,
            is_resumable: false,
            is_repeatable: false,
            distinct_by: Vec::new(),
            former_names: Vec::new(),
            slots: None,
            is_internal: false,
            shape: Shape::Unknown,
            purpose: Purpose::Listed,
            denied_name: None,
            sub_agent: None,
        }))
    }

    pub(crate) fn edit(mut self, change: impl FnOnce(&mut Definition)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Makes this command stand in for `replaced`. In its handler, a [call](Context::call) of its own
    /// name then reaches `replaced`.
    pub(super) fn wrapping(self, replaced: Command) -> Self {
        let replaced = replaced.renamed(self.name());
        self.edit(|definition| definition.replaced = Some(replaced))
    }

    /// The same command under another name. It [was](Self::was) its former one.
    #[must_use]
    pub fn renamed(self, name: impl Into<String>) -> Self {
        let spec = CommandSpec::new(name, self.description(), self.spec().parameters().clone());
        if spec.name() == self.name() {
            return self;
        }
        let former = self.name().to_owned();
        self.was(former).edit(|definition| definition.spec = spec)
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

    /// Whether it is [resumable](Self::resumable), which a sub-agent always is.
    pub fn is_resumable(&self) -> bool {
        self.0.is_resumable
    }

    /// Whether it is [repeatable](Self::repeatable).
    pub fn is_repeatable(&self) -> bool {
        self.0.is_repeatable
    }

    /// Whether it is [internal](Self::internal).
    pub fn is_internal(&self) -> bool {
        self.0.is_internal
    }

    /// The JSON Schema of its successes. A [`#[command]`](macro@crate::command) has one if it returns
    /// a [`Json<T>`](crate::Json) whose `T` has `JsonSchema`.
    pub fn output_schema(&self) -> Option<&Value> {
        self.0.shape.schema()
    }

    /// Its name, and then its former ones.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let former = self.0.former_names.iter().map(String::as_str);
        std::iter::once(self.name()).chain(former)
    }

    /// What lets a call that has started run again.
    pub(crate) fn promise(&self) -> Option<Promise> {
        if self.is_resumable() {
            Some(Promise::Resumable)
        } else if self.is_idempotent() {
            Some(Promise::Idempotent)
        } else {
            None
        }
    }

    /// Notes that it was renamed because this name is taken or is not legal.
    #[cfg(feature = "mcp")]
    pub(crate) fn denied_the_name(self, name: String) -> Self {
        self.edit(|definition| definition.denied_name = Some(name))
    }

    pub(crate) fn with_purpose(self, purpose: Purpose) -> Self {
        self.edit(|definition| definition.purpose = purpose)
    }

    pub(crate) fn purpose(&self) -> Purpose {
        self.0.purpose
    }

    /// Whether it is the host's, and not one that Fellow offers for its own ends.
    pub(crate) fn is_hosts(&self) -> bool {
        matches!(self.purpose(), Purpose::Listed | Purpose::OnDemand)
    }

    pub(crate) fn runs_scripts(&self) -> bool {
        self.purpose() == Purpose::Scripts
    }

    pub(crate) fn is_for_scripts(&self) -> bool {
        self.is_hosts() && !self.is_internal()
    }

    pub(crate) fn served_by(self, agent: SubAgent) -> Self {
        self.edit(|definition| definition.sub_agent = Some(Arc::new(agent)))
    }

    pub(crate) fn sub_agent(&self) -> Option<&SubAgent> {
        self.0.sub_agent.as_deref()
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
