use renamed::command;

/// Acts.
#[command(description = "Acts.")]
fn act() {}

fn main() {}
