use renamed::command;

/// Acts.
#[command]
fn act() {}

fn main() {
    renamed::Context::builder().commands(act);
}
