//! The types that a command may return.

use std::fmt;

use serde::Serialize;

use super::{
    error::CommandError,
    result::{CommandOutput, NOTHING_TO_SAY},
    shape::Shape,
};

/// Makes a command's result, or the arguments for [`Context::call`](crate::Context::call), the JSON of
/// a value.
///
/// If `T` has `JsonSchema`, a [`#[command]`](macro@crate::command) that returns it gets an
/// [output schema](crate::Command::output_schema).
///
/// ```
/// use fellow::{Context, Json, command, commands};
///
/// /// Lists the sizes that are in stock.
/// #[command(read_only)]
/// fn sizes() -> Json<Vec<u32>> {
///     Json(vec![38, 42])
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let output = commands![sizes].call("sizes", "{}", &Context::default()).await;
/// assert_eq!(output.text(), "[38,42]");
/// assert_eq!(output.json::<Vec<u32>>()?, [38, 42]);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Json<T>(pub T);

/// Writes the JSON. A value that has none, such as a map with tuples as keys, is written as a JSON
/// string that says why, so that a call with it is refused for that reason.
impl<T: Serialize> fmt::Display for Json<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match serde_json::to_string(&self.0) {
            Ok(json) => f.write_str(&json),
            Err(error) => write!(f, "{}", serde_json::json!(format!("not JSON: {error}"))),
        }
    }
}

/// What a command may return.
#[diagnostic::on_unimplemented(
    message = "a command cannot return `{Self}`",
    label = "not a command's output",
    note = "return `String`, `&'static str`, a number, `bool`, `()`, `fellow::Json(value)` or \
            `CommandOutput`, or a `Result` of one whose error converts into `Box<dyn Error + Send + Sync>`",
    note = "the value in a `Json` must derive `Serialize`"
)]
pub trait IntoOutput {
    /// The result that the model gets.
    fn into_output(self) -> CommandOutput;

    #[doc(hidden)]
    fn __shape() -> Shape
    where
        Self: Sized,
    {
        Shape::Unknown
    }
}

#[diagnostic::do_not_recommend]
impl IntoOutput for CommandOutput {
    fn into_output(self) -> CommandOutput {
        self
    }
}

#[diagnostic::do_not_recommend]
impl IntoOutput for String {
    fn into_output(self) -> CommandOutput {
        CommandOutput::new(self)
    }

    fn __shape() -> Shape {
        Shape::Text
    }
}

#[diagnostic::do_not_recommend]
impl IntoOutput for &'static str {
    fn into_output(self) -> CommandOutput {
        CommandOutput::new(self)
    }

    fn __shape() -> Shape {
        Shape::Text
    }
}

#[diagnostic::do_not_recommend]
impl IntoOutput for () {
    fn into_output(self) -> CommandOutput {
        CommandOutput::new(NOTHING_TO_SAY)
    }

    fn __shape() -> Shape {
        Shape::Text
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> IntoOutput for Json<T> {
    fn into_output(self) -> CommandOutput {
        match serde_json::to_string(&self.0) {
            Ok(json) => CommandOutput::of_json(json),
            Err(error) => CommandOutput::error(format!(
                "the command ran, but its result is not JSON: {error}"
            )),
        }
    }

    fn __shape() -> Shape {
        Shape::Json
    }
}

#[diagnostic::do_not_recommend]
impl<T: IntoOutput, E: Into<CommandError>> IntoOutput for Result<T, E> {
    fn into_output(self) -> CommandOutput {
        self.map_or_else(|error| error.into().into(), T::into_output)
    }

    fn __shape() -> Shape {
        T::__shape()
    }
}

macro_rules! shown_as_text {
    ($shape:ident: $($plain:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl IntoOutput for $plain {
            fn into_output(self) -> CommandOutput {
                CommandOutput::success(self.to_string())
            }

            fn __shape() -> Shape {
                Shape::$shape
            }
        }
    )*};
}

shown_as_text!(Boolean: bool);
shown_as_text!(Number: f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
