use renamed::{command, commands};

/// Acts.
#[command]
fn act(ctx: renamed::Context) -> String {
    ctx.task()
}

fn main() {
    commands![act];
}
