use renamed::{
    Context, Registry,
    policy::{Decision, Invocation},
};

async fn allow(_: &Invocation, _: &Context) -> Decision {
    Decision::Allow
}

fn main() {
    Registry::new().policy(allow);
}
