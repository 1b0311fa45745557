use renamed::command;

struct Db;

/// Acts.
#[command]
fn act(_db: std::sync::Arc<Db>) {}

fn main() {}
