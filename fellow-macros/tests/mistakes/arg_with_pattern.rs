use renamed::command;

/// Acts.
#[command]
fn act(#[arg] (_x, _y): (u32, u32)) {}

fn main() {}
