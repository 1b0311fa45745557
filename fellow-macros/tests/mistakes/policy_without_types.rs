use renamed::policy::Decision;

fn main() {
    renamed::Registry::new().policy(|_, _| Decision::Allow);
}
