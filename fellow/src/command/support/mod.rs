//! What `#[command]` expands to. It is no part of the API, and changes with the macros.
//!
//! Each fn here has one trait bound, so that one mistake gives one compile error.

mod fields;
mod reconcile;
mod returned;

use std::sync::{Arc, OnceLock};

pub use fellow_macros::listed_command;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;

pub use fields::{
    Described, FieldDefault, Flattened, NotSerializable, UnknownFields, containing, default_from,
    field, holds, limit, may_have_field,
};
pub use reconcile::{call_by_types, finding};
pub use returned::{NoOutput, Returned, WithSchema, WithoutSchema, returning};

use super::{
    definition::Command,
    input::{CommandInput, Input},
    registry::Registry,
    state::{Need, State},
    work::Work,
};
use crate::{
    call::Context,
    output::{CommandError, CommandOutput, IntoOutput},
};

type Handled = Result<CommandOutput, CommandError>;

pub fn command<I: Send + 'static>(
    name: &str,
    doc_lines: &[&str],
    input: Input<I>,
    needs: Vec<Need>,
    handler: impl Fn(I, Context) -> Work + Send + Sync + 'static,
) -> Command {
    let lines: Vec<_> = doc_lines
        .iter()
        .map(|line| line.strip_prefix(' ').unwrap_or(line))
        .collect();
    let description = lines.join("\n").trim().to_owned();
    Command::with_handler(name.to_owned(), description, input, handler)
        .edit(|definition| definition.needs = needs)
}

/// The slots of one fn's `concurrency`, which all the commands that are made of it share.
#[derive(Debug)]
pub struct SharedSlots(OnceLock<Option<Arc<Semaphore>>>);

impl SharedSlots {
    #[expect(clippy::new_without_default, reason = "it is for a `static`")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn share_with(&self, command: Command) -> Command {
        let slots = self.0.get_or_init(|| command.0.slots.clone());
        command.edit(|definition| definition.slots.clone_from(slots))
    }
}

pub fn input<I: CommandInput>() -> Input<I> {
    I::__describe()
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NoInput {}

pub fn output(returned: impl IntoOutput) -> Handled {
    Ok(returned.into_output())
}

pub fn future_must_be_send(future: impl Future<Output = Handled> + Send + 'static) -> Work {
    Work::Async(Box::pin(future))
}

pub fn blocking(work: impl FnOnce() -> Handled + Send + 'static) -> Work {
    Work::Blocking(Box::new(work))
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a command's state",
    note = "take `fellow::State<T>`, where `T` is `Send + Sync + 'static`"
)]
pub trait StateParameter: Sized {
    fn need() -> Need;
    fn get(context: &Context) -> Option<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> StateParameter for State<T> {
    fn need() -> Need {
        Need::of::<T>()
    }

    fn get(context: &Context) -> Option<Self> {
        context.state()
    }
}

#[derive(Debug)]
pub struct StateSource<S> {
    need: Need,
    get: fn(&Context) -> Option<S>,
}

pub fn state<S: StateParameter>() -> StateSource<S> {
    StateSource {
        need: S::need(),
        get: S::get,
    }
}

impl<S> StateSource<S> {
    pub fn need(self) -> Need {
        self.need
    }

    pub fn get(self, context: &Context) -> Result<S, CommandError> {
        (self.get)(context).ok_or_else(|| CommandError::new("the command's state was not supplied"))
    }
}

impl<S> Copy for StateSource<S> {}

impl<S> Clone for StateSource<S> {
    fn clone(&self) -> Self {
        *self
    }
}

/// Implemented by `#[command]` on an `impl` block, which may not implement `From<Arc<T>>` itself.
/// The compiler shows only its name for a fn outside `commands![..]`, or for a second block.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a set of commands",
    note = "list fns as `commands![name]`. For methods, put `#[command]` on their `impl` block and \
            on each method, and give the value itself or an `Arc` of it"
)]
pub trait InCommandsMacroOrOneCommandImpl: Send + Sync + 'static {
    fn commands(this: Arc<Self>) -> Registry;
}

/// Nothing implements it. It is there for its message, which the compiler shows for an agent that
/// is given as a set of commands.
#[diagnostic::on_unimplemented(
    message = "an agent is not a command until it has a name and a description",
    label = "write `.into_command(name, description)` after this"
)]
pub trait NamedAgent {
    fn commands() -> Registry;
}

#[derive(Debug)]
pub enum AgentWithoutAName {}

// With `for<'a>`, the compiler does not check the bound until the impl is used.
impl InCommandsMacroOrOneCommandImpl for crate::Agent
where
    for<'a> AgentWithoutAName: NamedAgent,
{
    fn commands(_: Arc<Self>) -> Registry {
        AgentWithoutAName::commands()
    }
}

impl<T: InCommandsMacroOrOneCommandImpl> From<T> for Registry {
    fn from(value: T) -> Self {
        T::commands(Arc::new(value))
    }
}

impl<T: InCommandsMacroOrOneCommandImpl> From<Arc<T>> for Registry {
    fn from(value: Arc<T>) -> Self {
        T::commands(value)
    }
}
