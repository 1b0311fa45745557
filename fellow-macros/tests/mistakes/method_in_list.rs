use renamed::command;

struct Shop;

#[command]
impl Shop {
    /// Acts.
    #[command]
    fn act(&self) {}
}

fn main() {
    renamed::commands![Shop::act];
}
