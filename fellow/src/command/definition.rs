//! A command: its name, its schema, its handler and its promises.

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
    state::{Need, State, States},
    work::Work,
};
use crate::{
    call::{Context, Rules},
    client::{Client, CommandSpec},
    error::Error,
    journal::Promise,
    message::is_legal_name,
    output::{CommandError, CommandOutput, IntoOutput, Shape},
    text::nearest_first,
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

    /// Promises that all the handler's side effects go through [`Context::call`], and that it makes
    /// the same calls when it gets the same results.
    ///
    /// It can then run again from the top, over the recorded results of its calls. So it goes on
    /// after a crash, and its calls can wait for an approval. Check the promise with
    /// [`testing::check_resumable`](crate::testing::check_resumable).
    ///
    /// If it fails with no effect beneath it, it has had none, and is not in doubt.
    ///
    /// On a second pass, the handler gets the results in the order in which they were recorded, and
    /// a call that was interrupted is treated as a model's would be. A new effect is held for two
    /// seconds while a recorded one has not been made again, so that the handler's other branches
    /// can catch up. After that it is refused.
    ///
    /// When one of its calls waits and none is running, Fellow drops the handler's future. From
    /// then on, a clone of its [`Context`] can start no call. Stopping or cancelling the run drops
    /// it in the same way and records no result, so a resume runs it again.
    ///
    /// When the command ends, its pending calls are withdrawn. If a call beneath it was cut short,
    /// at any depth, Fellow asks that call's [`reconcile`](Self::reconcile) what became of it. When
    /// a user's new prompt denies a nested call, the commands above it end too, and the model is
    /// told what they had done.
    #[must_use]
    pub fn resumable(self) -> Self {
        self.edit(|definition| definition.is_resumable = true)
    }

    /// Says that the command has effects, but that a second try needs nobody's leave, as for a
    /// click or a fetch. After a call that may have taken effect, the model is told and decides.
    #[must_use]
    pub fn repeatable(self) -> Self {
        self.edit(|definition| definition.is_repeatable = true)
    }

    /// Names the fields of the input that tell one effect from another, such as an order's number.
    /// Spell them as the model does, after any serde `rename`.
    ///
    /// While an earlier call may have taken effect, a call that differs from it in one of these
    /// fields runs with no question asked. A name that is no field of the input is an error when
    /// the agent is built.
    #[must_use]
    pub fn distinct_by(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let fields = fields.into_iter().map(Into::into).collect();
        self.edit(|definition| definition.distinct_by = fields)
    }

    /// Adds a name that the command had in an earlier deploy. Stored calls of that name then count
    /// as calls of this command: it carries out those that are open, and settles those in doubt.
    #[must_use]
    pub fn was(self, former_name: impl Into<String>) -> Self {
        self.edit(|definition| definition.former_names.push(former_name.into()))
    }

    /// Sets how to find out whether a call that was interrupted or timed out took effect.
    ///
    /// `find` gets the call's input, and a context with the call's
    /// [idempotency key](Context::idempotency_key). It gives the result if the effect happened, or
    /// `None` if it did not, and then the call runs again. If it fails, the outcome stays unknown.
    ///
    /// It is also asked after the handler fails. `None` then leaves that failure as the result.
    ///
    /// A call that runs again passes the policies again, and keeps its key. Its approval stands if
    /// nothing that was shown has changed. It runs again at most once in a run, and never after a
    /// new prompt: the model is then told that it did not happen. If the outcome stays unknown,
    /// `find` is asked again when the call is repeated.
    ///
    /// Look the effect up by the idempotency key, and not by an id that a serde default makes,
    /// since `find` gets a new one.
    ///
    /// The fn that `#[command(reconcile = find)]` names may take the command's input struct,
    /// `&Context` and any `State<T>`. It may be a method of the same block, named as `Self::find`,
    /// which gets the command's `#[arg]` parameters by their names. A free fn for a command with
    /// `#[arg]` parameters takes the same parameters as the command, in the same order.
    ///
    /// ```
    /// # use fellow::{Command, Context};
    /// # #[fellow::input] struct Charge { cents: u64 }
    /// # async fn bank_charge(key: String, cents: u64) -> std::io::Result<String> { Ok(key) }
    /// # async fn bank_receipt(key: String) -> std::io::Result<Option<String>> { Ok(None) }
    /// let charge = Command::new("charge", "Charges the card.", |args: Charge, ctx: Context| {
    ///     bank_charge(ctx.idempotency_key(), args.cents)
    /// })
    /// .reconcile(|_: Charge, ctx: Context| bank_receipt(ctx.idempotency_key()));
    /// ```
    #[must_use]
    pub fn reconcile<I, F, Fut, T, E>(self, find: F) -> Self
    where
        I: Send + 'static,
        F: Fn(I, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Option<T>, E>> + Send + 'static,
        T: IntoOutput,
        E: Into<CommandError>,
    {
        const MISMATCH: &str = "its `reconcile` must take the same input as its handler";
        let erased = move |input: Box<dyn Any + Send>, context| -> Finding {
            let finding = input.downcast().map(|input| find(*input, context));
            Box::pin(async move {
                let found = finding.map_err(|_| CommandError::new(MISMATCH))?.await;
                Ok(found.map_err(Into::into)?.map(T::into_output))
            })
        };
        self.edit(|definition| {
            definition.reconcile = Some(Arc::new(erased));
            if definition.input_type != Some(TypeId::of::<I>()) {
                definition.flaw.get_or_insert_with(|| MISMATCH.to_owned());
            }
        })
    }

    /// Sets how long a call may take, in place of the agent's
    /// [`call_timeout`](crate::AgentBuilder::call_timeout).
    ///
    /// An async handler is then dropped. The model is told that the call was stopped, with any
    /// error that the handler returns as soon as [`Context::cancelled`] completes.
    ///
    /// A sync handler cannot be stopped, so its outcome is unknown. Until it returns, calls with
    /// side effects in that conversation get `[ERROR] not run: X is still running`.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        self.edit(|definition| definition.timeout = Some(timeout))
    }

    /// Lets at most this many calls of the command and its clones run at once, in all conversations
    /// of this process. The others wait for their turn, and have not started, so a crash leaves none
    /// of them in doubt. Nor does their timeout run. Zero is an error when the agent
    /// is built.
    #[must_use]
    pub fn concurrency(self, calls: usize) -> Self {
        self.edit(|definition| {
            definition.slots = Some(Arc::new(Semaphore::new(calls.min(Semaphore::MAX_PERMITS))));
            if calls == 0 {
                let flaw = "its `concurrency` must be 1 or more";
                definition.flaw.get_or_insert_with(|| flaw.to_owned());
            }
        })
    }

    /// Keeps the command for [`Context::call`] alone. No model, script or MCP client can see or call
    /// it, and [`Run::only`](crate::Run::only) does not remove it.
    ///
    /// Nor does a config that leaves it out. Its policies still apply. Use it for the step beneath
    /// a command that works on a batch.
    #[must_use]
    pub fn internal(self) -> Self {
        self.edit(|definition| definition.is_internal = true)
    }

    /// Says that every success is JSON of this schema. Scripts and MCP clients are shown it.
    ///
    /// ```
    /// # use fellow::{Command, Context, Json, serde_json::json};
    /// # #[fellow::input] struct Shelf {}
    /// let sizes = Command::new("sizes", "Lists the sizes.", |_: Shelf, _: Context| async { Json([38, 42]) })
    ///     .with_output_schema(json!({"type": "array", "items": {"type": "integer"}}));
    /// ```
    #[must_use]
    pub fn with_output_schema(self, schema: Value) -> Self {
        self.edit(|definition| definition.shape = Shape::described_by(schema))
    }

    /// Supplies a [`State`] to this command alone, ahead of the agent's and the run's. With it, a
    /// library can hand out commands that need no set-up by the host.
    #[must_use]
    pub fn with_state<T: Send + Sync + 'static>(self, state: State<T>) -> Self {
        self.edit(|definition| definition.own_states.share(state))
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

    /// Whether a model can be offered this command.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let flaw = match &self.0.flaw {
            _ if !is_legal_name(self.name()) => {
                "providers take only names of 1 to 64 ASCII letters, digits, `_` or `-`"
            }
            Some(flaw) => flaw,
            None => return self.check_distinct_by(),
        };
        Err(Error::setup(format!(
            "the command `{}` cannot be used: {flaw}",
            self.name()
        )))
    }

    /// Whether each name in `distinct_by` is a field of the input.
    fn check_distinct_by(&self) -> Result<(), Error> {
        let fields = self.spec().parameters()["properties"].as_object();
        let fields = || fields.into_iter().flat_map(|fields| fields.keys());
        let mut names = self.0.distinct_by.iter();
        let Some(unknown) = names.find(|name| !fields().any(|field| field == *name)) else {
            return Ok(());
        };
        let known = nearest_first(unknown, fields().map(String::as_str));
        Err(Error::setup(format!(
            "the command `{}` is `distinct_by` the field `{unknown}`, which its input does not \
             have. Its fields are: {}",
            self.name(),
            known.join(", ")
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
