use renamed::{command, commands};

/// Acts.
#[command]
fn act() -> Result<Vec<u32>, String> {
    Ok(vec![7])
}

fn main() {
    commands![act];
}
