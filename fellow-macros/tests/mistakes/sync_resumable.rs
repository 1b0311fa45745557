use renamed::command;

/// Acts.
#[command(resumable)]
fn act() {}

fn main() {}
