//! Has cargo notice a new file in the folder that `configured` compiles.

fn main() {
    println!("cargo::rerun-if-changed=commands");
}
