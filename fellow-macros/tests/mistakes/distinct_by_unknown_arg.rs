/// Refunds.
#[renamed::command(distinct_by = "order, lines")]
fn refund(#[arg] order: u32, #[arg] line: u32) -> u32 {
    order + line
}

fn main() {}
