use renamed::{command, commands};

/// Acts.
#[command(name = "files.read")]
fn act() {}

fn main() {
    commands![act];
}
