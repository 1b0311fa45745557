use renamed::command;

/// Acts.
#[command(timeout = 30)]
fn act() {}

fn main() {}
