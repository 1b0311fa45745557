#[renamed::input]
pub fn act() {}

fn main() {}
