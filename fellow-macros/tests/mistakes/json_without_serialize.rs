use renamed::{Json, command};

struct Order;

/// Acts.
#[command]
fn act() -> Json<Order> {
    Json(Order)
}

fn main() {}
