//! Scripts: a model writes one JavaScript program that calls its commands.
//!
//! `run_script` is a resumable handler, and a script's calls are its nested calls. [`pass`] makes
//! those calls. [`engine`] has the thread on which [`interpreter`] runs the script's code.

mod allocator;
mod engine;
mod interpreter;
mod limits;
mod pass;
mod record;
mod report;

use std::time::Duration;

pub use limits::Scripts;

use crate::{AgentBuilder, Command, Context, command::Purpose};

const DESCRIPTION: &str = "\
Runs a JavaScript program that calls your other tools. Always use it for work on more than a few \
items, and to filter, count or join long lists. Fetch the list inside the program too: you then read \
only what it returns or gives to console.log.

Write plain JavaScript, not TypeScript, as the body of an async function. `commands` is a global, so \
do not require or import anything. For example:
const rows = await commands.one_command({});
const late = rows.filter(row => row.late);
const results = await Promise.allSettled(late.map(row => commands.another_command({id: row.id})));
return {tried: results.length, failures: results.flatMap(result => result.reason ?? [])};

Each call gives a promise, which you must await. A JSON result arrives as a value, and a failure is \
thrown. Make calls that do not depend on each other side by side, as above, so that a person can \
approve them together. An integer past 2^53 is a BigInt. There are no files, network or timers, and \
no variable outlasts its script. If a script fails, correct it and run all of it again: a call that \
has taken effect gets its earlier result, and does not run twice.";

#[crate::input]
struct Program {
    /// JavaScript: the body of an async function, which ends with `return`
    code: String,
}

impl AgentBuilder {
    /// Gives the model `run_script`, with which it calls the other commands from a JavaScript program.
    /// Only what that returns or logs enters the context.
    ///
    /// Each call of a script is validated, passes the policies, is recorded and can wait, as a
    /// handler's is. The policies for every command judge those calls, and not `run_script` itself.
    ///
    /// A run's [`only`](crate::Run::only) limits what a script can call, and keeps `run_script`.
    ///
    /// # What a script gets
    ///
    /// The description of `run_script` declares the commands in TypeScript, and `find_commands`
    /// does so for those [on demand](Self::commands_on_demand).
    ///
    /// | The command | Its result in a script |
    /// | --- | --- |
    /// | returns `Json<T>`, a number or a `bool` | A value, whose type is declared if the command has an [output schema](Command::output_schema). |
    /// | returns text | A string. |
    /// | returns a `CommandOutput` | A value if the text is a JSON object or array, and otherwise a string. Images and documents are left out. |
    /// | is an MCP tool | Its structured result, declared by its output schema. Without one, as for a `CommandOutput`. |
    /// | fails | An exception, with `message`, `denied` and `outcomeUnknown`. |
    ///
    /// A script has no files, network, modules, timers, `WeakRef` or environment. It takes the same
    /// course each time: promises settle in the order in which the results were recorded, `Date` is
    /// in UTC and gives the time of the latest result, and `Math.random` is seeded by the call.
    ///
    /// An integer past 2^53 arrives as a `BigInt`. A decimal with more digits than a float holds
    /// can be passed on and shown, but arithmetic on it throws. So does a call whose arguments hold
    /// `NaN`, or a number that may have been rounded.
    ///
    /// # How a script ends
    ///
    /// A script fails if it returns without having awaited a call. Only the loser of a
    /// `Promise.race` or `Promise.any` needs no result.
    ///
    /// If a script throws, the calls that it has made still run, as in any JavaScript program. Those
    /// that would wait for a person end with it, unless an earlier run has already shown them to the
    /// host as pending. So one denial does not withdraw the rest of a batch.
    ///
    /// A script has [limits](Scripts) but no timeout, though each of its calls has one. It computes
    /// on a thread of its own, so it never blocks the runtime, and on a busy machine each of its
    /// turns also waits for a core. QuickJS cannot interrupt some operations, such as a sort. The
    /// call then ends at its limit all the same, and the thread ends after that operation.
    pub fn scripts(mut self, scripts: Scripts) -> Self {
        let run =
            move |program: Program, context: Context| pass::run(program.code, scripts, context);
        let runner = Command::new("run_script", DESCRIPTION, run)
            .resumable()
            .repeatable()
            // Its own time and the number of its calls are limited, and each call has a timeout.
            .timeout(Duration::MAX)
            .with_purpose(Purpose::Scripts);
        self.0.script_runner = Some(runner);
        self
    }
}
