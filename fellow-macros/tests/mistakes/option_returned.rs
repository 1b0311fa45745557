use renamed::command;

/// Acts.
#[command]
fn act() -> Option<String> {
    None
}

fn main() {}
