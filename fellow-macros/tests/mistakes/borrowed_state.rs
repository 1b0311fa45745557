use renamed::command;

struct Db;

/// Acts.
#[command]
fn act(_db: &Db) {}

fn main() {}
