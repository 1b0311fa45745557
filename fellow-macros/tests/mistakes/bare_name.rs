use renamed::command;

/// Acts.
#[command("do_it")]
fn act() {}

fn main() {}
