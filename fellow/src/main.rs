//! The `fellow` binary.

fn main() {}
