use renamed::command;

/// Acts.
#[command]
fn act(#[arg(default = 5)] _count: u32) {}

fn main() {}
