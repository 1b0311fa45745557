/// Refunds.
#[renamed::command(distinct_by = order)]
fn refund(#[arg] order: u32) -> u32 {
    order
}

fn main() {}
