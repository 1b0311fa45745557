use renamed::command;

#[renamed::input]
struct Input {
    text: String,
}

/// Acts.
#[command]
fn act(_args: Input, #[arg] _count: u32) {}

fn main() {}
