use renamed::command;

/// Acts.
#[command]
fn act(#[arg] _ctx: &renamed::Context) {}

fn main() {}
