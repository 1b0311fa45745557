use renamed::command;

#[command]
pub struct Input {}

fn main() {}
