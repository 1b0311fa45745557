use renamed::{command, commands};

/// Acts.
#[command(readonly)]
fn act() {}

fn main() {
    commands![act];
}
