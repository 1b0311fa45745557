use renamed::command;

/// Acts.
#[command]
fn act(#[arg] _amount: rust_decimal::Decimal) {}

fn main() {}
