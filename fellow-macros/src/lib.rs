//! The procedural macros of `fellow`.
