pub(crate) struct Counter(std::sync::atomic::AtomicU32);

#[fellow::command]
impl Counter {
    pub(crate) fn new() -> Self {
        Self(7.into())
    }

    /// Gives the next number.
    #[fellow::command(timeout = "5s", name = "next-number")]
    fn next(&self) -> String {
        self.0
            .fetch_add(1, std::sync::atomic::Ordering::Relaxed)
            .to_string()
    }
}
