#[renamed::input]
pub struct Input<'a> {
    pub text: &'a str,
}

fn main() {}
