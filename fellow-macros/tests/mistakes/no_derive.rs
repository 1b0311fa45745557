use renamed::{command, commands};

struct Input {
    text: String,
}

/// Acts.
#[command]
fn act(args: Input) -> String {
    args.text
}

fn main() {
    commands![act];
}
