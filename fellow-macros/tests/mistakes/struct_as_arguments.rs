struct Refund;

async fn settle(context: &renamed::Context) {
    context.call("refund", Refund).await;
}

fn main() {}
