use renamed::command;

/// Acts.
#[command(read_only = true)]
fn act() {}

fn main() {}
