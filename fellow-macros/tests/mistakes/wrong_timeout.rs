use renamed::{command, commands};

/// Acts.
#[command(timeout = "soon")]
fn act() {}

fn main() {
    commands![act];
}
