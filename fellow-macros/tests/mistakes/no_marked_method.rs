use renamed::command;

struct Shop;

#[command]
impl Shop {
    /// Acts.
    pub fn act(&self) {}
}

fn main() {}
