//! Lets a sync handler wait for what is async.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use tokio::runtime;

use super::frame::Context;
use crate::{error::Error, host_code::must_not_block};

impl Context {
    /// Blocks this thread on the future of the async method `method`.
    pub(in crate::call) fn block_on<T: Send>(
        &self,
        method: &str,
        future: impl Future<Output = T> + Send,
    ) -> Result<T, Error> {
        let would_hang = || {
            Error::setup(format!(
                "`{method}_blocking` is for a sync handler: in async code, use `{method}(..).await`, \
                 and for a policy implement the async `Policy` trait"
            ))
        };
        if must_not_block() {
            return Err(would_hang());
        }
        if let Some(runtime) = &self.frame.runtime {
            // Tokio has no way to ask whether a thread may block. It panics on one that may not.
            let blocking = AssertUnwindSafe(|| runtime.block_on(future));
            return catch_unwind(blocking).map_err(|_| would_hang());
        }
        // A unit test calls the fn directly, perhaps on a runtime's thread, where nothing may block.
        let on_own_runtime = || {
            let own = runtime::Builder::new_current_thread().enable_all().build();
            own.map(|own| own.block_on(future))
        };
        std::thread::scope(|scope| scope.spawn(on_own_runtime).join())
            .unwrap_or_else(|panic| resume_unwind(panic))
            .map_err(|error| Error::setup("cannot start a runtime").with_source(error))
    }
}
