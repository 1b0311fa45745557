use renamed::{command, commands};

/// Acts.
#[command]
fn act(text: String) -> String {
    text
}

fn main() {
    commands![act];
}
