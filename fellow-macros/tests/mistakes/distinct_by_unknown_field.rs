#[renamed::input]
#[serde(rename_all = "camelCase")]
struct Refund {
    order_id: u32,
}

/// Refunds.
#[renamed::command(distinct_by = "order_id")]
fn refund(args: Refund) -> u32 {
    args.order_id
}

fn main() {}
