pub(crate) fn sentence(word: &str, name: &str) -> String {
    format!("{word}, {name}.")
}
