//! What one script may use.

use std::time::Duration;

use tokio::sync::Semaphore;

/// The limits of a model's scripts, for [`AgentBuilder::scripts`](crate::AgentBuilder::scripts).
///
/// A script that passes one fails, and the model is told which. They stop a mistake. They are no
/// boundary against a hostile script, since the interpreter is C code in your process.
///
/// ```
/// use fellow::{Agent, Scripts, command, commands, serde_json::json, testing::ScriptedClient};
///
/// /// Squares a number.
/// #[command(read_only)]
/// fn square(#[arg] n: i16) -> i32 {
///     i32::from(n).pow(2)
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let code = "return await Promise.all([1, 2, 3].map(n => commands.square({n})));";
/// let client = ScriptedClient::new().call("run_script", json!({"code": code})).text("Done.");
/// let agent = Agent::builder(client.clone())
///     .commands(commands![square])
///     .scripts(Scripts::new().max_calls(100))
///     .build()?;
/// agent.run("Square 1, 2 and 3.").await?;
/// assert_eq!(client.requests()[1].last_text(), "[1,4,9]");
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Scripts {
    pub(super) max_cpu_time: Duration,
    pub(super) max_memory: usize,
    pub(super) max_stack: usize,
    pub(super) max_output: usize,
    pub(super) max_calls: usize,
    pub(super) max_recorded: usize,
    pub(super) max_parallel_calls: usize,
}

impl Scripts {
    /// The default limits.
    pub fn new() -> Self {
        Self {
            max_cpu_time: Duration::from_secs(10),
            max_memory: 128 << 20,
            max_stack: 4 << 20,
            max_output: 1 << 20,
            max_calls: 20_000,
            max_recorded: 64 << 20,
            max_parallel_calls: 16,
        }
    }

    /// Sets for how long a script may compute, by the clock. The time of its calls does not count.
    /// The default is 10 seconds.
    pub fn max_cpu_time(mut self, time: Duration) -> Self {
        self.max_cpu_time = time;
        self
    }

    /// Sets how many bytes its values may take. The default is 128 MiB, and the least is 1 MiB.
    pub fn max_memory(mut self, bytes: usize) -> Self {
        self.max_memory = bytes.max(1 << 20);
        self
    }

    /// Sets how many bytes of stack it may use, from 256 KiB to 16 MiB. The default is 4 MiB.
    pub fn max_stack(mut self, bytes: usize) -> Self {
        self.max_stack = bytes.clamp(256 << 10, 16 << 20);
        self
    }

    /// Sets how many bytes it may log and return. The default is 1 MiB. The model gets as many of them
    /// as [of any result](crate::AgentBuilder::max_output).
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.max_output = bytes;
        self
    }

    /// Sets how many calls it may make. The default is 20,000.
    pub fn max_calls(mut self, calls: usize) -> Self {
        self.max_calls = calls;
        self
    }

    /// Sets how many bytes the arguments and the results of its calls may have together, all of which
    /// are stored with the conversation. The default is 64 MiB.
    pub fn max_recorded(mut self, bytes: usize) -> Self {
        self.max_recorded = bytes;
        self
    }

    /// Sets how many of its calls run at once. The default is 16. A command with a
    /// [`concurrency`](crate::Command::concurrency) has that limit instead.
    pub fn max_parallel_calls(mut self, calls: usize) -> Self {
        self.max_parallel_calls = calls.clamp(1, Semaphore::MAX_PERMITS);
        self
    }
}

impl Default for Scripts {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Limit {
    CpuTime,
    Memory,
    Output,
    Calls,
    Recorded,
}

impl Limit {
    /// What the model is told of a script that has passed it.
    pub(super) fn explain(self, limits: &Scripts) -> String {
        match self {
            Self::CpuTime => format!(
                "it has passed its limit of {:?} of CPU time. Look for an endless loop or a slow \
                 regular expression",
                limits.max_cpu_time
            ),
            Self::Memory => format!(
                "it has passed its limit of {} bytes of memory. Keep less at a time",
                limits.max_memory
            ),
            Self::Output => format!(
                "it has passed its limit of {} bytes of output. Log and return only what you need",
                limits.max_output
            ),
            Self::Calls => format!(
                "it has passed its limit of {} calls. Give each script a smaller part of the work",
                limits.max_calls
            ),
            Self::Recorded => format!(
                "its calls have passed the limit of {} recorded bytes of arguments and results. Ask \
                 for less, or give each script a smaller part of the work",
                limits.max_recorded
            ),
        }
    }
}
