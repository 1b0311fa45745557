/// Acts.
pub fn act() {}

fn main() {
    renamed::commands![act];
}
