//! What the fuzz targets share.

mod mutate;

use std::sync::{Arc, LazyLock, Mutex};

use fellow::{
    Command, Context, Registry,
    policy::{Decision, Invocation},
};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

pub use mutate::mutate;

/// Runs a future to its end.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(future)
}

/// A command named `it` with this schema, which does nothing.
pub fn with_schema(schema: Value) -> Command {
    Command::from_schema("it", "Does it.", schema, |_, _| async {})
}

/// Calls a command, and gives the repaired arguments that its policies saw, or the failure's text.
pub fn repair(command: &Command, arguments: &str) -> Result<Value, String> {
    let seen = Arc::new(Mutex::new(None));
    let mut registry = Registry::from(command.clone());
    let witness = seen.clone();
    registry.policy(move |call: &Invocation, _: &Context| {
        *witness.lock().unwrap() = Some(call.arguments().clone());
        Decision::Allow
    });
    let output = block_on(registry.call(command.name(), arguments, &Context::default()));
    let seen = seen.lock().unwrap().take();
    assert_eq!(output.is_error(), seen.is_none(), "{output}");
    assert!(output.text().len() <= 32 << 10);
    seen.ok_or_else(|| output.text().to_owned())
}
