use renamed::{command, commands};

/// Acts.
#[command]
fn act() -> Result<u32, String> {
    Ok(7)
}

fn main() {
    commands![act];
}
