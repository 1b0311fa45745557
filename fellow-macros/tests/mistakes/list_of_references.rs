use renamed::command;

/// Acts.
#[command]
fn act(#[arg] _names: Vec<&str>) {}

fn main() {}
