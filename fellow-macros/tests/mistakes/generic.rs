use renamed::{command, commands};

/// Acts.
#[command]
fn act<T: ToString>(args: T) -> String {
    args.to_string()
}

fn main() {
    commands![act];
}
