//! What the option `reconcile` expands to. The macro cannot see the signature of the fn that it
//! names, so each parameter is filled by its type.

use crate::{CommandError, CommandOutput, Context, IntoOutput, State};

pub fn call_by_types<'a, Input, Kinds, F: Reconciler<'a, Input, Kinds>>(
    function: F,
    input: Input,
    context: &'a Context,
) -> Result<F::Returned, CommandError> {
    function.call(&mut Some(input), context)
}

pub fn finding<F: Finding>(pending: F) -> impl Future<Output = Found> + Send {
    pending.found()
}

type Found = Result<Option<CommandOutput>, CommandError>;

#[diagnostic::on_unimplemented(
    message = "`reconcile` must name an `async fn` that returns `Result<Option<T>, E>`",
    note = "`T` is what a command may return. Give `Some` if the call took effect, and `None` if not"
)]
pub trait Finding {
    fn found(self) -> impl Future<Output = Found> + Send;
}

#[diagnostic::do_not_recommend]
impl<F, T, E> Finding for F
where
    F: Future<Output = Result<Option<T>, E>> + Send,
    T: IntoOutput,
    E: Into<CommandError>,
{
    async fn found(self) -> Found {
        Ok(self.await.map_err(Into::into)?.map(T::into_output))
    }
}

#[diagnostic::on_unimplemented(
    message = "`reconcile` cannot call this fn",
    note = "it may take the command's input `{Input}` by value, `&Context` and `State<T>`s"
)]
pub trait Reconciler<'a, Input, Kinds> {
    type Returned;

    fn call(
        self,
        input: &mut Option<Input>,
        context: &'a Context,
    ) -> Result<Self::Returned, CommandError>;
}

macro_rules! reconciler {
    ($($parameter:ident $kind:ident),*) => {
        impl<'a, Input, F, R, $($parameter, $kind),*> Reconciler<'a, Input, ($(($parameter, $kind),)*)> for F
        where
            F: FnOnce($($parameter),*) -> R,
            $($parameter: Parameter<'a, Input, $kind>),*
        {
            type Returned = R;

            fn call(self, input: &mut Option<Input>, context: &'a Context) -> Result<R, CommandError> {
                Ok(self($($parameter::take(input, context)?),*))
            }
        }
    };
}
reconciler!(P1 K1);
reconciler!(P1 K1, P2 K2);
reconciler!(P1 K1, P2 K2, P3 K3);
reconciler!(P1 K1, P2 K2, P3 K3, P4 K4);
reconciler!(P1 K1, P2 K2, P3 K3, P4 K4, P5 K5);
reconciler!(P1 K1, P2 K2, P3 K3, P4 K4, P5 K5, P6 K6);

/// `Kind` only keeps the implementations from overlapping.
#[diagnostic::on_unimplemented(
    message = "the fn that `reconcile` names cannot take `{Self}`",
    note = "it may take the command's input `{Input}` by value, `&Context` and `State<T>`s"
)]
pub trait Parameter<'a, Input, Kind>: Sized {
    fn take(input: &mut Option<Input>, context: &'a Context) -> Result<Self, CommandError>;
}

#[derive(Debug)]
pub enum FromModel {}
#[derive(Debug)]
pub enum FromHost {}

impl<Input> Parameter<'_, Input, FromModel> for Input {
    fn take(input: &mut Option<Input>, _: &Context) -> Result<Self, CommandError> {
        let taken = input.take();
        taken.ok_or_else(|| CommandError::new("its `reconcile` takes the input twice"))
    }
}

impl<'a, Input> Parameter<'a, Input, FromHost> for &'a Context {
    fn take(_: &mut Option<Input>, context: &'a Context) -> Result<Self, CommandError> {
        Ok(context)
    }
}

impl<Input, T: Send + Sync + 'static> Parameter<'_, Input, FromHost> for State<T> {
    fn take(_: &mut Option<Input>, context: &Context) -> Result<Self, CommandError> {
        let state = context.state();
        state.ok_or_else(|| CommandError::new("the state for its `reconcile` was not supplied"))
    }
}
