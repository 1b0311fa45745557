use renamed::command;

/// Acts.
#[command]
fn act() {}

fn main() {
    renamed::commands![act()];
}
