use renamed::command;

/// Acts.
#[command]
fn act(#[arg] _text: &mut String) {}

fn main() {}
