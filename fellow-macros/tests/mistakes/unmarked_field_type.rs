struct Line;

#[renamed::input]
struct Input {
    line: Line,
}

fn main() {}
