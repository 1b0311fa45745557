use renamed::{command, commands};

#[command]
fn act() {}

fn main() {
    commands![act];
}
