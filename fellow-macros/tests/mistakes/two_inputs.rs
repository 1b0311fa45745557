use renamed::{command, commands};

#[renamed::input]
struct Input {
    text: String,
}

/// Acts.
#[command]
fn act(first: Input, second: Input) -> String {
    first.text + &second.text
}

fn main() {
    commands![act];
}
