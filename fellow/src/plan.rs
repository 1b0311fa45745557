//! `make_plan`, which is a built-in command and also serves a config with `planning` on.

use crate::{Context, command};

#[fellow::input]
pub(crate) struct MakePlanInput {
    /// The steps, in order
    #[schemars(length(min = 1))]
    plan: String,
}

/// Sets the plan for the task, in place of any earlier one. It stays in view from then on.
#[command(read_only)]
pub(crate) async fn make_plan(args: MakePlanInput, ctx: &Context) -> &'static str {
    ctx.set_plan(args.plan);
    "[OK] The plan is set."
}
