//! An expense service on SQLite.

fn main() {}
