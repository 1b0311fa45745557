use renamed::command;

/// Acts.
#[command(reconcile = "find")]
async fn act() {}

fn main() {}
