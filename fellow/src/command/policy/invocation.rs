//! A call, as a policy sees it.

use std::{
    any::Any,
    fmt,
    sync::{Mutex, OnceLock, PoisonError},
};

use serde_json::Value;

use crate::{
    command::{Accepted, Command},
    sync::lock,
};

/// A valid call that has not run yet, as a policy sees it.
///
/// ```
/// use fellow::{Context, command, commands, policy::{Decision, Invocation}};
///
/// #[fellow::input]
/// struct Payment {
///     cents: u64,
/// }
///
/// /// Pays a bill.
/// #[command]
/// fn pay(args: Payment) {}
///
/// # #[tokio::main] async fn main() {
/// let mut registry = commands![pay];
/// registry.policy_for("pay", |call: &Invocation, _: &Context| match call.input::<Payment>() {
///     Some(payment) if payment.cents <= 1000 => Decision::Allow,
///     _ => Decision::deny("the most that can be paid is 1000 cents"),
/// });
/// assert!(registry.call("pay", r#"{"cents": "5000"}"#, &Context::default()).await.is_error());
/// # }
/// ```
pub struct Invocation {
    command: Command,
    json: String,
    arguments: OnceLock<Value>,
    /// An input need not be `Sync`, so it waits here until a policy names a type that is.
    unshared_input: Mutex<Option<Box<dyn Any + Send>>>,
    shared_input: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Invocation {
    /// A call to this command, for a unit test of a policy.
    pub fn new(command: &Command, arguments: Value) -> Self {
        let json = arguments.to_string();
        match command.reader().read(&json) {
            Ok(accepted) => Self::accepted(command, accepted),
            Err(_) => Self::without_input(command, json, arguments.into()),
        }
    }

    pub(crate) fn accepted(command: &Command, accepted: Accepted) -> Self {
        Self {
            unshared_input: Mutex::new(Some(accepted.input)),
            ..Self::without_input(command, accepted.json, OnceLock::new())
        }
    }

    fn without_input(command: &Command, json: String, arguments: OnceLock<Value>) -> Self {
        Self {
            command: command.clone(),
            json,
            arguments,
            unshared_input: Mutex::new(None),
            shared_input: OnceLock::new(),
        }
    }

    /// The command's name.
    pub fn name(&self) -> &str {
        self.command.name()
    }

    /// The command.
    pub fn command(&self) -> &Command {
        &self.command
    }

    /// The arguments as JSON, after any repair. For a typed input, each field that was left out
    /// shows its default, if that is a constant.
    pub fn arguments(&self) -> &Value {
        self.arguments
            .get_or_init(|| self.command.reader().with_defaults(self.json()))
    }

    /// The very value that the handler will get, or `None` if the command's input is not a `T`.
    ///
    /// The input of [`Command::from_schema`] and of an MCP tool is a `serde_json::Value`. That of a
    /// command with `#[arg]` parameters has no type to name: read its [`arguments`](Self::arguments).
    /// A clone of an invocation decodes a value of its own.
    pub fn input<T: Any + Send + Sync>(&self) -> Option<&T> {
        let mut unshared = lock(&self.unshared_input);
        if self.shared_input.get().is_none() {
            let input = match unshared.take() {
                Some(input) => input,
                None => self.command.reader().read(self.json()).ok()?.input,
            };
            match input.downcast::<T>() {
                Ok(input) => return self.shared_input.get_or_init(|| input).downcast_ref(),
                Err(other) => *unshared = Some(other),
            }
        }
        self.shared_input.get()?.downcast_ref()
    }

    /// The valid JSON that the input was decoded from.
    pub(crate) fn json(&self) -> &str {
        &self.json
    }

    /// The handler's input, of a call that was [accepted](Self::accepted).
    pub(crate) fn into_input(self) -> Box<dyn Any + Send> {
        if let Some(shared) = self.shared_input.into_inner() {
            return shared;
        }
        let unshared = self.unshared_input.into_inner();
        let unshared = unshared.unwrap_or_else(PoisonError::into_inner);
        unshared.unwrap_or_else(|| Box::new(()))
    }
}

impl Clone for Invocation {
    fn clone(&self) -> Self {
        Self::without_input(&self.command, self.json.clone(), self.arguments.clone())
    }
}

impl fmt::Debug for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invocation")
            .field("command", &self.command)
            .field("arguments", self.arguments())
            .finish()
    }
}
